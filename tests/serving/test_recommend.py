"""Using an export, and searching on data that is in memory."""

import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

from search import api, recommend, run, train
from search.storage.files import as_cell
from tests.helpers import SLOW_MODEL, write_split
from tests.without_ray import without_ray
from trainables.data.datasets.synthetic import sample_interactions, sample_network
from trainables.errors import InputError

QUICK = {"trials": 2, "confirm_seeds": 0, "baselines": False}
SMALL = {"embedding_dim": 8, "epochs": 16}
ODD_IDS = ["=1+1", "+x", "-y", "@z", "'=q", "'plain", "-5", "007", "NA", 'a,"b', "é"]


def read_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"user": str, "item": str}, na_filter=False)


@pytest.fixture(scope="module")
def likes():
    table = sample_interactions(120, 150)
    return table.replace({f"{s}{n}": odd for s in "ui" for n, odd in enumerate(ODD_IDS)})


@pytest.fixture(scope="module")
def result(likes, tmp_path_factory):
    with without_ray():
        return api.search("lightgcn", likes, out=tmp_path_factory.mktemp("out"), set=SMALL, **QUICK)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    edges, features = sample_network()
    data = Data(x=torch.tensor(features.toarray()), edge_index=torch.tensor(edges.T))
    with without_ray():
        return data, api.search("gcn", data, out=tmp_path_factory.mktemp("g"), set=SMALL, **QUICK)


@pytest.mark.parametrize("model", ["lightgcn", "ease", "filter", "itemknn", "auto"])
def test_the_exported_model_alone_gives_the_test_score(model, no_ray, tmp_path):
    """By plain sets and sorts, from the user's own files and the model's scores of all pairs."""
    data = write_split(tmp_path / "data")
    seen, test = (pd.read_csv(data / f"{part}.csv") for part in ("train", "test"))
    fixed = SMALL if model in ("lightgcn", "auto") else {}
    found = api.search(model, data, set=fixed, **QUICK | {"trials": 7})
    shutil.rmtree(data)
    fitted = api.load(shutil.move(found.folder, tmp_path / "moved"))
    scores = fitted.score((user, item) for user in fitted.users for item in fitted.items)
    recalls = []
    for user, held in test.groupby("user")["item"]:
        own = scores[(scores.user == user) & ~scores["item"].isin(seen["item"][seen.user == user])]
        recalls.append(held.isin(own.nlargest(20, "score")["item"]).mean())
    assert found.test["recall@20"] == pytest.approx(np.mean(recalls))


def test_the_tested_link_model_gives_the_test_auc(graph):
    _, found = graph
    vectors, data = (np.load(found.folder / name) for name in ("embeddings.npz", "data.npz"))
    pairs = vectors["node_ids"][np.concatenate([data["test"], data["test_negatives"]])]
    scores = api.load(found.folder, tested=True).score(pairs).score
    is_edge = np.arange(len(pairs)) < len(pairs) / 2
    assert found.test["auc"] == pytest.approx(roc_auc_score(is_edge, scores))
    assert vectors["node_ids"].tolist() == found.load().users.tolist()


def test_lists_are_the_best_items_that_a_user_lacks(result, likes):
    lists, saved = result.load().recommend(k=5), np.load(result.folder / "embeddings.npz")
    scores = pd.DataFrame(saved["users"] @ saved["items"].T, saved["user_ids"], saved["item_ids"])
    assert set(lists.user) == set(scores.index)
    for user, rows in lists.groupby("user"):
        best = scores.loc[user].drop(likes["item"][likes.user == user], errors="ignore").nlargest(5)
        assert (rows["item"].tolist(), rows["rank"].tolist()) == ([*best.index], [1, 2, 3, 4, 5])
        assert rows.score.tolist() == pytest.approx(best.tolist(), abs=1e-5)


def test_chosen_users_come_in_their_order_and_lists_end_when_items_do(result, likes):
    fitted = result.load()
    lists = fitted.recommend(["u30", "007", "u30"], k=10_000)
    assert lists.user.unique().tolist() == ["u30", "007"]
    assert (lists.user == "007").sum() == len(
        set(fitted.items) - {*likes["item"][likes.user == "007"]}
    )
    assert fitted.recommend([]).empty


def test_the_command_keeps_ids_as_text_that_no_spreadsheet_runs(result, command, tmp_path):
    code, out, _ = command(recommend, f"{result.folder} --k 3")
    assert (code, out.splitlines()[0]) == (0, "user,item,rank,score")
    table, expected = read_csv(out), result.load().recommend(k=3)
    assert {"'=1+1", "''=q", "'plain", "-5", "007", "NA", 'a,"b', "é"} <= set(table.user)
    for side in ("user", "item"):
        # The way back that the docs give.
        assert table[side].str.replace(r"^'(?='*[-=+@\t\r])", "", regex=True).equals(expected[side])
    assert command(recommend, f"{result.folder} --k 3 --output top.csv")[:2] == (0, "")
    assert (tmp_path / "top.csv").read_text(encoding="utf-8") == out


def test_no_two_texts_share_a_cell():
    rng = np.random.default_rng(0)
    texts = {"".join(rng.choice([*"'=-+@1.a"], rng.integers(1, 5))) for _ in range(3000)}
    assert len(set(map(as_cell, texts))) == len(texts)
    assert not any(re.match(r"[=+@]|-.*[^\d.]", as_cell(text)) for text in texts)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{} --strict --users u20 7 nobody", "unknown user '7', 'nobody'"),
        ("{} --k 0", "--k"),
        ("{} --k 99999", "k must be"),
        ("{} --pairs missing.csv", "cannot read missing.csv"),
        ("{} --output nowhere/top.csv", "no such folder"),
        ("{0} --output {0}/trials.csv", "belongs to the search"),
        (".", "holds no whole export"),
        ("", "name the output folder"),
    ],
)
def test_bad_requests_get_a_clear_message(line, message, result, command):
    code, out, err = command(recommend, line.format(result.folder))
    assert (code, out, message in err) == (2, "", True)


def test_new_links_are_new_and_pairs_are_scored_in_order(graph, command, tmp_path):
    data, found = graph
    links = read_csv(command(recommend, f"{found.folder} --k 4")[1])
    pairs = set(zip(links.user.map(int), links["item"].map(int), strict=True))
    edges = data.edge_index.T.tolist()
    assert len(pairs) == 4 * data.num_nodes
    assert not pairs & {*map(tuple, edges), *((b, a) for a, b in edges)}
    assert all(a != b for a, b in pairs)
    asked = links.iloc[[9, 2, 9, 30]]
    asked[["user", "item"]].set_axis(["from", "to"], axis=1).to_csv("ask.csv", sep=";", index=False)
    scored = read_csv(command(recommend, f"{found.folder} --pairs ask.csv")[1])
    assert scored.score.tolist() == pytest.approx(asked.score.tolist(), abs=1e-5)


def test_a_frame_gives_what_its_file_would_and_its_export_retrains(result, likes, command):
    likes.to_csv("likes.csv", index=False)
    assert api.search("lightgcn", "likes.csv", set=SMALL, **QUICK).test == result.test
    assert json.loads(command(train, f"{result.folder} --json")[1])["test"] == result.test


def test_frames_as_people_have_them(no_ray):
    table = sample_interactions(60, 80).apply(lambda ids: ids.str[1:].astype(int))
    frames = [
        table,
        table.astype(float),
        table.astype("category"),
        table.set_index("user"),
        table.set_axis([0, 1], axis=1).sample(frac=1, random_state=0),
        table.assign(item=[str(x) if x % 2 else x for x in table["item"]], note=None),
        table.astype(float).astype({"item": "category"}),
    ]
    found = (api.search("popularity", f, out=str(n), **QUICK) for n, f in enumerate(frames))
    assert len({one.summary["data"]["fingerprint"] for one in found}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"time": -1}, "such as 90s"),
        ({"reading": {"min_ratings": 4}}, "Did you mean 'min_rating'"),
        ({"data": [(1, 2)]}, "not a list"),
        ({"model": []}, "name a model"),
    ],
)
def test_the_api_refuses_bad_input(options, message, no_ray):
    with pytest.raises(InputError, match=message):
        api.search(**{"model": "mf", "data": "sample"} | options)


def test_the_stated_command_asks_for_the_same_search(command, likes, tmp_path):
    (tmp_path / "my model.py").write_text(SLOW_MODEL.replace("0.02", "0"))
    space, reading = {"lr": {"low": 0.01, "high": 0.02}}, {"ratios": "7/2/1", "split": "user"}
    first = api.search(
        "my model.py", likes, space=space, reading=reading, set=SMALL, seed=4, out="a b", **QUICK
    )
    (tmp_path / "my model.py").unlink()
    line = json.loads((first.folder / "search.json").read_text())["command"]
    code, out, err = command(run, f"{line.removeprefix('python -m search.run')} --json")
    assert code == 0, err
    assert json.loads(out)["test"] == first.test

    (first.folder / "my model.py").write_text(SLOW_MODEL)
    assert "is not the model that this export" in command(train, "'a b'")[2]
    assert "model file has changed" in command(run, f"{line.split(' ', 3)[3]} --out 'a b'")[2]


LOOSE_MODEL = """
from trainables.models.mf import *

class MODEL(MF):
    class Params(MFParams):
        l2: Annotated[float, Range(1e-6, 1e-2, log=True)] = 0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unused, self.tied = nn.Linear(2, 2, bias=False), self.embedding
"""


def test_an_own_model_may_have_unused_and_tied_weights(no_ray, tmp_path):
    (tmp_path / "loose.py").write_text(LOOSE_MODEL)
    found = api.search("loose.py", "sample", set=SMALL, checkpoint_every=0.01, **QUICK)
    assert found.summary["trials"]["failed"] == 0


def test_an_output_that_is_a_link_is_written_through(result, command, tmp_path):
    (tmp_path / "link.csv").symlink_to("real.csv")
    assert command(recommend, f"{result.folder} --output link.csv")[0] == 0
    assert (tmp_path / "real.csv").read_bytes().startswith(b"user,item")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\n1 / 0", "own.py, line 2: ZeroDivisionError"),
        ("def broken(", "SyntaxError"),
        ("MODEL = 3", "must set MODEL"),
        (
            "from trainables.models.mf import *\nclass MODEL(MF):\n"
            " class Params(MFParams): hidden: tuple = (4, 2)",
            "hidden needs a default that is a number",
        ),
        ("from trainables.recommender import Recommender as MODEL", "must define blocks"),
    ],
)
def test_a_broken_model_file_is_refused(code, message, command, tmp_path):
    (tmp_path / "own.py").write_text(code)
    status, _, err = command(run, "--model own.py --data sample")
    assert (status, message in err) == (2, True)
