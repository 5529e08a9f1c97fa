"""A table marks differences that are there, and no more others than its level allows."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from search import api
from search.comparison import outcome
from search.comparison.scores import LEVEL, table_rows
from search.selection.significance import holm, p_value
from trainables.training.final import Final

METRICS = ("recall@5", "ndcg@5")


def final(samples):
    scores = {metric: float(own.mean()) for metric, own in zip(METRICS, samples, strict=True)}
    return Final(scores, samples[0], further=dict(zip(METRICS, samples, strict=True)))


def made_up_table(rng, lead=0.0, seed_luck=0.0, seeds=5):
    """Two data sets of 200 users, who differ far more than the four models do."""
    results = []
    for data in "ab":
        users = rng.random((2, 200))
        for model in "wxyz":
            own = users + rng.normal(lead * (model == "w"), 0.1, users.shape)
            finals = [final(own + rng.normal(0, seed_luck)) for _ in range(seeds)]
            cell = SimpleNamespace(data=data, model=model, config=SimpleNamespace(metrics=METRICS))
            results.append(outcome.Tested(cell, SimpleNamespace(seeded=True), finals, 1, 1.0, None))
    return pd.DataFrame(table_rows(results))


def test_with_one_seed_it_is_the_paired_t_test():
    one, other = np.random.default_rng(0).random((2, 2, 50))
    expected = stats.ttest_rel(one[0], other[0]).pvalue
    assert p_value([final(one)], [final(other)], METRICS[0]) == pytest.approx(expected)
    assert p_value([final(one)], [final(one)], METRICS[0]) == 1


def test_holms_correction():
    found = holm({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.6})
    assert found == pytest.approx({"b": 0.04, "c": 0.09, "a": 0.09, "d": 0.6})


@pytest.mark.parametrize("seed_luck", [0, 0.03], ids=["users' luck", "seeds' luck too"])
def test_equal_models_are_seldom_marked(seed_luck):
    rng = np.random.default_rng(0)
    marked = [made_up_table(rng, seed_luck=seed_luck).significant.any() for _ in range(200)]
    assert np.mean(marked) <= LEVEL


def test_a_real_lead_is_marked_in_every_column():
    found = made_up_table(np.random.default_rng(0), lead=0.06)
    assert found.best.equals(found.model == "w") and found.significant.equals(~found.best)


def test_tables_of_pure_noise(no_ray, monkeypatch):
    monkeypatch.setattr("search.results.publishing.write_report", lambda *_: None)  # for speed
    marked = 0
    for seed in range(20):
        pairs = np.random.default_rng(seed).integers([150, 100], size=(2500, 2))
        result = api.compare(
            ["mf", "itemknn", "popularity"],
            {"noise": pd.DataFrame(pairs, columns=["user", "item"])},
            trials=1,
            seeds=2,
            seed=seed,
            set={"epochs": 2, "embedding_dim": 4},
            out=f"out-{seed}",
        )
        assert result.table.p_value.notna().sum() == 4
        marked += result.table.significant.any()
    assert marked <= LEVEL * 20
