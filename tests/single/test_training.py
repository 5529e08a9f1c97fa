"""Training an export's configuration on new data, and saving what `search.train` trains."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from search import api, recommend, run, train
from search.storage.best import Best
from tests import made_up
from tests.exports import trained
from tests.helpers import SLOW_MODEL, random_pairs, write_split

LOG = made_up.fashions()
QUICK = {"trials": 1, "confirm_seeds": 0, "baselines": False}
SMALL = {"embedding_dim": 8, "epochs": 4, "batch_size": 256}


def lists(folder):
    return api.load(folder).recommend()


@pytest.fixture
def shop(command, tmp_path):
    return trained("itemknn", LOG[:1500], tmp_path / "shop", "--holdout 4d", half_life_days=3)


@pytest.mark.parametrize("model", ["lightgcn", "ease", "own.py"])
def test_on_the_same_data_it_gives_what_the_search_serves(model, command):
    Path("own.py").write_text(SLOW_MODEL.replace("0.02", "0"))
    found = api.search(model, LOG, set={} if model == "ease" else SMALL, **QUICK)
    Path("own.py").unlink()
    code, out, _ = command(train, f"{found.folder}/best.yaml --all --out again --json")
    assert (code, json.loads(out)["valid"], json.loads(out)["test"]) == (0, {}, {})
    served = lists(found.folder)
    shutil.rmtree(found.folder)
    pd.testing.assert_frame_equal(lists("again"), served)


def test_the_winner_is_fitted_on_all_rows_once_it_has_been_tested(command):
    (table := made_up.newcomers()).to_csv("newcomers.csv", index=False)
    line = "--model itemknn --data newcomers.csv --split time --trials 1 --out new"
    assert command(run, line)[0] == command(train, "new --all --out all")[0] == 0
    for folder in ("new", "all"):
        model = api.load(folder)
        assert ({*model.users}, {*model.items}) == ({*table.user_id}, {*table.item_id})
        assert command(recommend, f"{folder} --strict --users u199")[0] == 0


def test_a_blend_is_trained_on_new_data_week_after_week(no_ray, tmp_path):
    folder = trained("blend", LOG[:1000], tmp_path / "first")
    for rows in (1500, 2000):
        model = api.retrain(folder, LOG[:rows], out=(folder := f"until{rows}"))
        assert (model.model, set(model.items)) == ("blend", set(LOG["item"][:rows]))
        assert model.recommend().merge(LOG[:rows]).empty


def test_more_data_gets_as_many_epochs_and_so_more_steps(no_ray, tmp_path):
    first = trained("mf", LOG[:1024], tmp_path / "first", **SMALL)
    api.retrain(first, LOG[:2048], out="second")
    found = [Best.read(Path(folder, "best.yaml")) for folder in (first, "second")]
    assert [(best.best_epoch, best.best_step) for best in found] == [(4, 16), (4, 32)]
    # A time limit can end a trial in the middle of an epoch.
    found[0].model_copy(update={"best_epoch": 1, "best_step": 1}).write(Path("cut.yaml"))
    api.retrain("cut.yaml", LOG[:2048], out="third")
    assert Best.read(Path("third/best.yaml")).best_step == 2


def test_a_link_model_takes_new_nodes(no_ray):
    old, new = (
        pd.DataFrame(random_pairs(n, n, 300), columns=["source", "target"]) for n in (40, 60)
    )
    found = api.search("gcn", old, set={"epochs": 3}, **QUICK)
    model = api.retrain(found.folder, new, out="newer")
    assert set(model.recommend().user) == set(map(str, range(60)))


@pytest.mark.parametrize("given_split", [False, True])
def test_new_data_need_not_suit_the_old_split(given_split, shop, command, tmp_path):
    LOG[["user", "item"]].to_csv("bare.csv", index=False)
    data = write_split(tmp_path / "parts") if given_split else "bare.csv"
    code, _, err = command(train, f"{shop} --data {data} --all --out later")
    assert (code, "lacks the times or weights that half_life_days" in err) == (0, True)


def test_a_half_life_that_was_tuned_on_a_split_folder_acts_on_a_log(command, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, rows in {"train": LOG[:1500], "valid": LOG[1500:1600], "test": LOG[1600:]}.items():
        rows.to_csv(f"parts/{name}.csv", index=False)
    assert command(train, "--model recent_popularity --data parts --out old")[0] == 0
    offered = api.retrain("old", LOG, out="new").recommend(["u0"], 5, keep_seen=True)["item"]
    assert offered.str.startswith("hit9").all()


def test_a_training_on_the_split_is_saved_and_repeats(command):
    line = "--model mf --data sample --set epochs=3 --json"
    first = json.loads(command(train, f"{line} --out saved")[1])
    again = json.loads(command(train, "saved --out copy --json")[1])
    assert (again["valid"], again["test"]) == (first["valid"], first["test"])
    assert lists("copy").equals(lists("saved"))


def test_without_epochs_validation_finds_how_long_to_train(command):
    line = "--model mf --data sample --set embedding_dim=8 lr=0.3 patience=1 --json"
    validated = json.loads(command(train, line)[1])
    whole = json.loads(command(train, f"{line} --all --out all")[1])
    assert whole["epochs"] == validated["best_epoch"] < validated["epochs"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shop --all", "needs --out"),
        ("shop --all --refit --out new", "--refit does not apply"),
        ("shop --data log.csv --out new", "pass --all"),
        ("shop --data few.csv --all --out new", "too little data"),
        ("shop --data missing.csv --all --out new", "missing.csv"),
        ("shop --all --out log.csv", "is a file"),
        ("shop --all --out .", "holds other files"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(line, message, shop, command, tmp_path):
    LOG.to_csv("log.csv", index=False)
    LOG[:3].to_csv("few.csv", index=False)
    before = sorted(tmp_path.rglob("*"))
    code, _, err = command(train, line)
    assert (code, message in err, sorted(tmp_path.rglob("*"))) == (2, True, before)


def test_a_search_is_never_overwritten_and_what_was_not_tested_says_so(command):
    folder = api.search("popularity", LOG, **QUICK).folder
    assert "holds a search" in command(train, f"{folder} --all --out {folder}")[2]
    api.retrain(folder, out="all")
    assert "never tested" in command(recommend, "all --tested")[2]
    assert "pass --all" in command(train, "all")[2]


def test_last_weeks_model_stands_until_this_weeks_is_whole(shop, command, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    LOG.to_csv("log.csv", index=False)
    line, before = f"{shop} --data log.csv --all --out {shop}", lists(shop)
    with monkeypatch.context() as patch:
        patch.setattr("search.storage.saving.store_data", full)
        assert command(train, line)[0] == 1
    assert lists(shop).equals(before)
    assert command(train, line)[0] == 0
    assert len(np.load(shop / "data.npz")["train"]) == len(LOG)


@pytest.mark.parametrize("name", ["", "best.yaml"])
def test_a_warm_start_tries_the_earlier_winner_first(name, no_ray, tmp_path):
    first = trained("itemknn", LOG[:1500], tmp_path / "first", neighbours=17, half_life_days=9)
    found = api.search("auto", LOG, warm_start=first / name, **QUICK)
    assert (found.model, found.params["neighbours"]) == ("itemknn", 17)
    assert found.params["half_life_days"] == 9


def test_under_a_time_limit_the_earlier_winner_keeps_its_width(no_ray, clock, tmp_path):
    first = trained("mf", LOG[:1500], tmp_path / "first", embedding_dim=256, epochs=2, lr=0.0123)
    clock.tick = 0.25
    options = {"set": {"epochs": 2}, "time": 120, "confirm_seeds": 0, "baselines": False}
    found = api.search("lightgcn,mf", LOG, warm_start=first, **options)
    trials = pd.read_csv(found.folder / "trials.csv", index_col="number")
    assert trials.loc[0, ["model", "embedding_dim", "lr"]].tolist() == ["mf", 256, 0.0123]
    assert len(trials) > 2


@pytest.mark.parametrize("timed", [False, True])
def test_recent_popularity_and_half_lives_are_searched_only_with_times(timed, no_ray):
    table = LOG if timed else LOG[["user", "item"]]
    found = api.search("auto", table, trials=9, confirm_seeds=0, set={"epochs": 1})
    trials = pd.read_csv(found.folder / "trials.csv")
    assert ("recent_popularity" in found.summary["baselines"]) == timed
    assert ("recent_popularity" in set(trials.model)) == timed
    assert ("half_life_days" in trials and trials.half_life_days.any()) == timed
    assert found.summary["data"]["cold_users"] == "miss"


def test_a_search_refuses_the_same_pairs_with_other_weights(command):
    for plays, code in ((LOG.index % 7 + 1, 0), (LOG.index % 5 + 1, 2)):
        LOG.assign(plays=plays).to_csv("log.csv", index=False)
        found = command(run, "--model popularity --data log.csv --no-baselines --out out")
        assert found[0] == code
    assert "times or weights of its data differ" in found[2]
