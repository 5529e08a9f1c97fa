"""`--metrics`, and the scores by user and by item, against the exported lists."""

import json
from pathlib import Path

import pandas as pd
import pytest

from search import api, run, train
from tests.helpers import write_split

QUICK = "--model mf --trials 2 --confirm-seeds 0 --set epochs=5 embedding_dim=8 --out out"


@pytest.fixture
def split(no_ray, tmp_path):
    """With a user and an item that only test has."""
    folder = write_split(tmp_path / "split")
    with (folder / "test.csv").open("a") as file:
        file.write("stranger,i3\nu3,novelty\n")
    return folder


def found_within(k, split):
    """The test pairs, and whether each is in its user's list."""
    test, model = pd.read_csv(split / "test.csv"), api.load("out", tested=True)
    lists = model.recommend(sorted(set(test.user) - {"stranger"}), k=k)
    pairs = set(zip(lists.user, lists["item"], strict=True))
    return test.assign(found=[pair in pairs for pair in zip(test.user, test["item"], strict=True)])


def test_further_metrics_are_of_the_exported_model(command, split):
    assert command(run, f"{QUICK} --data {split}")[0] == 0
    plain = json.loads(Path("out/summary.json").read_text())
    summary = json.loads(command(run, "--out out --json --metrics Recall@3,hr@50,coverage@7")[1])
    test = summary["test"]
    assert list(test) == [*plain["test"], "recall@3", "hit@50", "coverage@7"]
    assert test.items() >= plain["test"].items() and summary["test_looks"] == 1
    assert all("recall@3" in scores for scores in summary["baselines"].values())
    assert test["recall@3"] == pytest.approx(
        found_within(3, split).groupby("user").found.mean().mean()
    )
    assert test["hit@50"] == pytest.approx(
        found_within(50, split).groupby("user").found.any().mean()
    )
    again = json.loads(
        command(train, "out/best.yaml --json --metrics recall@3,hit@50,coverage@7")[1]
    )
    assert again["test"] == test and again["breakdown"] == summary["breakdown"]


def test_the_breakdown(command, split):
    summary = json.loads(command(run, f"{QUICK} --data {split} --no-baselines --json")[1])
    test, known = found_within(20, split), pd.read_csv(split / "train.csv")
    for side, groups in zip(("user", "item"), summary["breakdown"].values(), strict=True):
        pairs = test[side].map(known[side].value_counts()).fillna(0)
        assert len(groups) == 5 and (groups[0]["high"], groups[0]["score"]) == (0, 0)
        assert sum(pairs.between(group["low"], group["high"]) for group in groups).eq(1).all()
        for group in groups:
            own = test[pairs.between(group["low"], group["high"])]
            scores = own.groupby("user").found.mean() if side == "user" else own.found
            assert (len(scores), scores.mean()) == pytest.approx((group["count"], group["score"]))
            assert f"{group['score']:.4f}" in Path("out/report.html").read_text()


def test_users_on_the_fallback_list_count_in_both_breakdowns(command, split):
    line = f"--model popularity --data {split} --metric precision@150 --json --cold-users"
    miss, served = (json.loads(command(train, f"{line} {way}")[1]) for way in ("miss", "fallback"))

    def hits(result, side):
        return sum(group["count"] * group["score"] for group in result["breakdown"][side])

    assert hits(served, "items") == pytest.approx(hits(miss, "items") + 1)
    assert hits(served, "items") == pytest.approx(150 * hits(served, "users"))


@pytest.mark.parametrize("module", [run, train])
@pytest.mark.parametrize("metrics", ["auc", "recall@0", ",", "coverage@x"])
def test_a_wrong_metric_is_refused(module, metrics, command):
    code, _, err = command(module, f"--model mf --data sample --metrics {metrics}")
    assert code == 2 and "metric" in err
