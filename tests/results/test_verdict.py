"""The verdict says what the figures show, and no more."""

import copy
import shlex

import numpy as np
import pandas as pd
import pytest

from search import api, run, train
from search.config.build import build_config
from search.results.verdict import verdict
from search.storage.trial import Trial
from tests import made_up
from tests.helpers import write_split
from tests.without_ray import without_ray
from trainables.models.lightgcn import LightGCNParams
from trainables.training.trainer import Validation

QUICK = {"embedding_dim": 8, "epochs": 16}
AHEAD, LEVEL, BEHIND = (0.01, 0.02), (-0.01, 0.02), (-0.02, -0.01)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdict")
    with without_ray():
        data = write_split(folder / "data")
        found = api.search("lightgcn", data, trials=4, set=QUICK, out=folder / "out")
        return found, build_config("lightgcn", data, {"out": folder / "other"})[0]


def lines(searched, scores=(0.2, 0.1), reason="patience", params=(), change=None, **gaps):
    """The verdict of a sound winner that is ahead of all, but for these gaps."""
    summary = copy.deepcopy(searched[0].summary)
    found = summary["confirmation"]
    found["default"] |= {"moved": {}, "fair": True}
    for name in ("default", "popularity", "itemknn", "ease", "chance"):
        low, high, *each = gaps.get(name, AHEAD)
        gap = {"difference": (low + high) / 2, "low": low, "high": high, "each_seed": sum(each)}
        (found["chance"] if name == "chance" else found["against"][name]).update(gap)
    if change:
        change(summary)
    inside = {"embedding_dim": 64, "layers": 2, "lr": 0.02, "lr_halving": 100, "batch_size": 8192}
    plan = searched[1]
    record = Trial(
        number=3,
        model="lightgcn",
        params=plan.models["lightgcn"].space.point(
            LightGCNParams(**inside | dict(params)).model_dump()
        ),
        seeded=True,
        reason=reason,
        curve=[(epoch, score, 0) for epoch, score in enumerate(scores, start=1)],
        best=Validation(epoch=1, step=1, score=0.2, scores={}, train_seconds=0),
    )
    return verdict(summary, record, plan)


def words(searched, **changes):
    return " ".join(lines(searched, **changes))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"ease": LEVEL}, "within noise of the baseline ease"),
        ({"itemknn": BEHIND}, "loses to the baseline itemknn"),
        ({"ease": (-0.9, 0.1, -1)}, "behind the baseline ease on each seed"),
        ({"default": LEVEL}, "within noise of the lightgcn default"),
        ({"default": BEHIND}, "loses to the lightgcn default"),
        (
            {"params": {"lr": 0.099, "layers": 1}},
            "edge of the space in lr=0.099 (top), layers=1 (b",
        ),
        ({"scores": (0.1, 0.2), "reason": "epochs", "params": {"epochs": 2}}, "limit of 2 epochs"),
        ({"scores": (0.1, 0.2), "reason": "time"}, "still improving when it was stopped"),
    ],
)
def test_the_verdict_follows_the_figures(searched, change, expected):
    assert expected in words(searched, **change)
    assert expected not in words(searched)


def test_every_baseline_has_its_interval(searched):
    found = searched[0].summary["confirmation"]["against"]
    assert all(
        found[name]["low"] < found[name]["high"] for name in ("popularity", "itemknn", "ease")
    )
    assert words(searched).count("The winner beats the baseline") == 3


def test_chance_and_popularity_come_first(searched):
    assert lines(searched, chance=LEVEL)[0].startswith("The winner is no better than chance")
    said = lines(searched, popularity=LEVEL, ease=BEHIND)
    assert said[0].startswith("The winner is no better than popularity")


def test_no_win_is_claimed_at_chance_or_over_an_interval_that_holds_0(searched):
    assert "beats" not in words(searched, chance=LEVEL)
    assert "ahead of" not in words(searched, chance=LEVEL, ease=(-0.1, 0.9, 1))
    assert "beats the baseline ease" not in words(searched, ease=(-0.1, 0.9, 1))


def test_no_win_is_claimed_over_a_rival_that_was_cut_short(searched):
    def cut(summary):
        summary["confirmation"]["default"]["fair"] = False
        summary["baseline_tuning"]["ease"]["cut_short"] = [1, 7]

    said = words(searched, change=cut)
    assert "beats the lightgcn default" not in said and "beats the baseline ease" not in said
    assert "cut short at epoch" in said and "only 1 of its 7 settings" in said
    assert "loses to the lightgcn default" in words(searched, change=cut, default=BEHIND)


def test_a_default_that_had_only_its_allowance_is_no_rival_and_its_command_runs(
    command, monkeypatch
):
    monkeypatch.setattr("search.config.policy.DEFAULT_TRIAL_SHARE", 1e-9)
    made_up.dislikes().to_csv("my ratings.csv", index=False)
    options = {"reading": {"min_rating": 4}, "set": {"embedding_dim": 8}, "confirm_seeds": 0}
    options["set"] |= {"epochs": 100}
    found = api.search("mf", "my ratings.csv", trials=4, time=500, **options)
    (said,) = (line for line in found.verdict if "default" in line)
    assert said.startswith("The winner is not compared with the mf default with your settings")
    code, _, err = command(train, said.partition("python -m search.train")[2] + " epochs=2")
    assert (code, "rated below 4" in err) == (0, True)


def test_validation_and_test_that_disagree_come_first(searched):
    def part(test):
        def change(summary):
            summary["data"]["held_out"] = [500, 500]
            summary["valid"]["recall@20"], summary["test"]["recall@20"] = 0.22, test

        return lines(searched, change=change)[0]

    assert part(0.09).startswith("Validation and test disagree")
    assert "disagree" not in part(0.18)


def test_no_edge_is_named_where_nothing_lies_beyond_or_the_value_has_no_effect(searched):
    params = {"dropout": 0.01, "own_weight": 0.03, "temperature": 0.3, "loss": "bpr"}
    assert "edge" not in words(searched, params=params)


def test_a_default_that_settings_have_moved_says_so(searched):
    assert "the lightgcn default with your settings" in " ".join(searched[0].verdict)
    assert searched[0].summary["confirmation"]["default"]["moved"] == QUICK


def test_a_test_part_of_newcomers_is_named_and_the_advice_mends_it(command):
    made_up.all_new().to_csv("all_new.csv", index=False)
    line = "--model itemknn --data all_new.csv --trials 1 --split"
    said = command(run, f"{line} time")[1].partition("Verdict")[2]
    assert "no test user has a history" in said.splitlines()[1]
    assert "within noise" not in said and "--split latest" in said
    assert "beats the baseline popularity" in command(run, f"{line} latest --out new")[1]


def test_a_link_models_lists_are_judged_as_recommend_gives_them(no_ray):
    """Small cliques: Adamic-Adar finds what one epoch of a narrow model cannot."""
    pairs = [(a, b) for a in range(300) for b in range(a // 6 * 6, a)]
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    fixed = {"embedding_dim": 2, "epochs": 1}
    found = api.search("gcn", edges, trials=1, confirm_seeds=0, set=fixed)
    assert "On top-10 lists, the winner loses to adamic_adar" in " ".join(found.verdict)
    judged = found.summary["confirmation"]["lists"]
    assert judged["against"].keys() == {"adamic_adar", "degree"}

    fitted = api.load(found.folder, tested=True)
    lists = fitted.recommend(k=10).groupby("user")["item"].agg(set)
    test = fitted.users.to_numpy()[np.load(found.folder / "data.npz")["test"]]
    test = pd.DataFrame([*test, *test[:, ::-1]], columns=["node", "other"])
    hits = pd.Series([other in lists[node] for node, other in test.to_numpy()])
    assert judged["test"]["mean"] == pytest.approx(hits.groupby(test.node).mean().mean())


def test_two_sides_read_as_one_come_first(command):
    made_up.noise(90, 30, 600).to_csv("two.csv", index=False)
    out = command(run, shlex.join(["--model", "degree", "--data", "two.csv", "--no-bipartite"]))[1]
    assert "seems to have two sides" in out.partition("Verdict")[2].splitlines()[1]
