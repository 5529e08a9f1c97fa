"""Histories, unknown users, similar items, a given stock and repeats."""

import io
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from search import api, recommend
from tests import made_up
from tests.exports import trained
from tests.helpers import random_pairs
from trainables.errors import InputError

INPUTS = Path(__file__).parents[1] / "inputs"
TABLE = made_up.dislikes().set_axis(["user", "item", "rating"], axis=1)
ITEMS_OF = TABLE.groupby("user")["item"].agg(list).to_dict()
PERSONAL = ["lightgcn", "ngcf", "mf", "xsimgcl", "ease", "itemknn", "filter", "blend"]
KINDS = ["lightgcn", "itemknn", "blend"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return cache(lambda model: trained(model, TABLE, tmp_path_factory.mktemp(model) / "out"))


def tastes(items):
    return items.str[1:].astype(int) // 30


def table_of(text):
    return pd.read_csv(io.StringIO(text), dtype={"user": str, "item": str})


@pytest.mark.parametrize("model", PERSONAL)
def test_a_history_and_an_item_lead_to_their_own_taste(model, export):
    fitted = api.load(export(model))
    history = {taste: [f"i{30 * taste + n}" for n in range(4)] for taste in range(4)}
    lists = fitted.recommend(history=history)
    assert lists.user.tolist() == [*np.repeat([*"0123"], 10)]
    assert (tastes(lists["item"]) == lists.user.astype(int)).mean() > 0.9
    assert not lists["item"].isin(np.ravel([*history.values()])).any()
    assert fitted.recommend(history=history[3])["item"].tolist() == lists["item"][30:].tolist()

    alike = fitted.similar(["i95", "i5"], 5)
    assert alike.user.tolist() == ["i95"] * 5 + ["i5"] * 5
    assert tastes(alike["item"]).equals(tastes(alike.user))
    assert (alike.user != alike["item"]).all()


@pytest.mark.parametrize(
    ("model", "params"),
    [("itemknn", {}), ("filter", {}), ("ease", {"item_power": 0.2}), ("ease", {"block": 32})],
)
@pytest.mark.parametrize("users", [50, 200])
def test_without_training_a_users_history_gets_their_own_scores(model, params, users, tmp_path):
    log = made_up.fashions()
    log = log[log.user.str[1:].astype(int) < users]
    fitted = api.load(trained(model, log, tmp_path / "out", half_life_days=9, **params))
    by_history = fitted.recommend(history=log["item"][log.user == "u7"])
    assert by_history.score.tolist() == pytest.approx(fitted.recommend("u7").score, abs=1e-4)


@pytest.mark.parametrize("model", ["popularity", "recent_popularity"])
def test_popularity_gives_a_history_what_it_gives_its_user(model, tmp_path):
    log = made_up.fashions()
    fitted = api.load(trained(model, log, tmp_path / "out"))
    by_history = fitted.recommend(history=log["item"][log.user == "u7"])
    assert by_history["item"].equals(fitted.recommend("u7")["item"])


def test_an_unknown_user_gets_the_fallback_list_and_is_counted(export, command):
    code, out, err = command(recommend, f"{export('lightgcn')} --k 3 --users u1 nobody u2 007")
    lists = table_of(out)
    assert (code, "2 of 4 users unknown" in err) == (0, True)
    assert lists.user.unique().tolist() == ["u1", "nobody", "u2", "007"]
    assert [line.endswith(",") for line in out.splitlines()[1::3]] == [False, True, False, True]
    counts = TABLE["item"].value_counts()
    assert counts[lists["item"][3:6]].tolist() == counts[:3].tolist()


def test_unknown_items_are_left_out_of_a_history(export, command):
    line = f"{export('lightgcn')} --history"
    _, out, err = command(recommend, f"{line} i3 new i4")
    assert (out, "1 of 3 items unknown" in err) == (command(recommend, f"{line} i3 i4")[1], True)
    lists = table_of(command(recommend, f"{line} new")[1])
    assert (len(lists), lists.score.isna().all()) == (10, True)


@pytest.mark.parametrize(
    ("file", "scored", "note"),
    [
        ("pairs_newcomer.csv", [True, False, True], "1 of 3 users unknown"),
        ("pairs_labelled.csv", [True] * 4, ""),
    ],
)
def test_every_pair_gets_a_row(file, scored, note, export, command):
    code, out, err = command(recommend, f"{export('itemknn')} --pairs {INPUTS / file}")
    assert (code, table_of(out).score.notna().tolist(), note in err) == (0, scored, True)


@pytest.mark.parametrize("model", KINDS)
@pytest.mark.parametrize("keep_seen", [False, True])
def test_lists_are_the_best_of_what_may_be_offered(model, keep_seen, export):
    fitted, stock = api.load(export(model)), [f"i{n}" for n in range(0, 120, 2)]
    options = {"k": 3, "among": [*stock, "new"], "keep_seen": keep_seen}
    lists = fitted.recommend(**options)
    scores = fitted.score((user, item) for user in fitted.users for item in stock)
    if not keep_seen:
        scores = scores[scores.merge(TABLE, how="left").rating.isna()]
    best = scores.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(3)
    assert lists.sort_values(["user", "rank"]).score.tolist() == pytest.approx(best.score, abs=1e-4)
    assert lists.merge(TABLE).empty != keep_seen
    assert fitted.recommend("u9", **options)["item"].tolist() == [
        *lists["item"][lists.user == "u9"]
    ]
    others = [
        fitted.recommend("nobody", **options),
        fitted.recommend(history=ITEMS_OF["u9"], **options),
        fitted.similar("i1", 3, among=stock),
    ]
    assert pd.concat([lists, *others])["item"].isin(stock).all()
    assert others[1]["item"].isin(ITEMS_OF["u9"]).any() == keep_seen


def test_a_filter_with_candidates_scores_the_whole_stock(tmp_path):
    fitted = api.load(trained("filter", TABLE, tmp_path / "out", candidates=2))
    lists = fitted.recommend("u0", 5, among=[f"i{n}" for n in range(120)])
    assert (lists.score > 0).all() and (tastes(lists["item"]) == 0).all()


def test_a_repeat_is_never_of_what_was_disliked(tmp_path):
    fitted = api.load(trained("itemknn", TABLE, tmp_path / "out", "--all --min-rating 4"))
    assert set(fitted.recommend(keep_seen=True).merge(TABLE).rating) == {5}


@pytest.mark.parametrize(
    "content",
    [
        b"i1\ni2\n",
        b'\xef\xbb\xbf"i1"\r\n\r\n"i2"',
        b"item\ni1\ni2\ni2\n",
        b"Stock\nname;item_id;count\n'a, b';i1;3\nc;i2;4\n",
        "i1\ni2\n".encode("utf-16"),
    ],
)
def test_a_stock_file_as_people_save_it(content, export, command):
    Path("stock.csv").write_bytes(content)
    _, out, err = command(recommend, f"{export('itemknn')} --among stock.csv --keep-seen")
    assert (set(table_of(out)["item"]), err) == ({"i1", "i2"}, "")


def test_similar_nodes_but_no_history_for_a_graph(tmp_path):
    edges = pd.DataFrame(random_pairs(30, 30, 90), columns=["source", "target"])
    twins = pd.DataFrame({"source": [*"aaabbb"], "target": [1, 2, 3] * 2})
    fitted = api.load(trained("adamic_adar", pd.concat([edges, twins]), tmp_path / "out"))
    assert fitted.similar("a", 1)["item"].tolist() == ["b"]
    with pytest.raises(InputError, match="no lists for a history"):
        fitted.recommend(history=["a"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--similar i1 nothing", "unknown item 'nothing'"),
        ("--strict --history i1 nothing", "unknown item 'nothing'"),
        ("--users ' '", "an id is blank"),
        ("--users u1 --history i1", "not allowed with"),
        ("--among empty.txt", "lists no items"),
        ("--among users.txt", "no item that the model knows"),
        ("--among missing.txt", "cannot read missing.txt"),
        ("--pairs users.txt --keep-seen", "--pairs scores every row"),
    ],
)
def test_bad_flags_get_a_clear_error(flags, message, export, command):
    Path("empty.txt").write_text("item\n\n")
    Path("users.txt").write_text("u1\nu2\n")
    code, out, err = command(recommend, f"{export('itemknn')} {flags}")
    assert (code, out, message in err) == (2, "", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"among": []}, "among is empty"),
        ({"users": ["u1", None]}, "None is not an id"),
        ({"history": [["i1"], ["i2"]]}, "is not an id"),
        ({"users": TABLE}, "as one column"),
        ({"users": ["u1"], "history": ["i1"]}, "not both"),
    ],
)
def test_bad_arguments_get_a_clear_error(options, message, export):
    with pytest.raises(InputError, match=message):
        api.load(export("itemknn")).recommend(**options)


@pytest.mark.parametrize("name", ["summary.json", "best.yaml", "ids.json", "embeddings.npz"])
def test_a_damaged_file_of_a_training_is_named(name, export, command):
    file = Path(shutil.copytree(export("lightgcn"), "copy"), name)
    file.write_bytes(file.read_bytes()[:99])
    code, _, err = command(recommend, "copy")
    assert (code, name in err, "the command that made the folder" in err) == (2, True, True)


def test_retraining_and_serving_import_neither_ray_nor_optuna(export, tmp_path):
    code = (
        "import sys; from search import recommend, train;"
        f"codes = train.main([{str(export('blend'))!r}, '--all', '--out', {str(tmp_path)!r}]),"
        f"recommend.main([{str(tmp_path)!r}, '--history', 'i1']);"
        "print(codes, sorted({'ray', 'optuna'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("(0, 0) []\n")
