import gc
import json
import pickle
import time
import weakref
from dataclasses import replace

import pytest
import torch

from search import api, train
from tests.helpers import make_trainer, tiny_interactions
from trainables import reuse, runtime
from trainables.ops.spectrum import top_vectors
from trainables.reuse import reused

# In each row, every trial but the first could be tempted by what the one before it left.
TRIALS = {
    "filter": [
        {"rank": 16},
        {"rank": 16, "order": 3, "power": 0.2, "low_power": 0.1},
        {"rank": 12},
        {"rank": 12, "candidates": 50},
        {"rank": 30, "candidates": 50, "order": 4, "flatness": 2, "power": 0.3},
        {"rank": 30, "candidates": 40},
    ],
    "ease": [
        {"l2": 20},
        {"l2": 200, "item_power": 0.2},
        {"user_power": 0.5},
        {"user_power": 0.5, "l2_power": 0.5},
        {"block": 200},
        {"block": 200, "l2": 30, "user_power": 0.5},
        {"block": 100},
    ],
}


def all_scores(name, data, params):
    return make_trainer(name, data, **params).model.scorer().columns(torch.arange(data.users))


@pytest.mark.parametrize("name", TRIALS)
def test_a_trial_scores_the_same_whatever_ran_before_it(name, samples):
    data = replace(samples["recommend"].training)
    for params in TRIALS[name]:
        alone = all_scores(name, replace(data), params)
        for _ in range(2):
            assert torch.equal(all_scores(name, data, params), alone)


@pytest.mark.parametrize(
    ("name", "first", "work"),
    [
        ("filter", 0, "filter.top_vectors"),
        ("filter", 3, "filter.top_vectors"),
        ("filter", 3, "filter.Walks.of"),
        ("ease", 0, "ease._gram"),
        ("ease", 4, "ease.item_blocks"),
    ],
)
def test_a_second_trial_finds_the_shared_work_done(name, first, work, samples, monkeypatch):
    data = replace(samples["recommend"].training)
    make_trainer(name, data, **TRIALS[name][first]).advance()
    monkeypatch.setattr(f"trainables.models.{work}", None)
    make_trainer(name, data, **TRIALS[name][first + 1]).advance()
    with pytest.raises(TypeError):
        make_trainer(name, replace(data), **TRIALS[name][first + 1]).advance()


def test_a_trial_that_found_work_done_reports_the_cost_of_doing_it(samples, monkeypatch):
    now = [0.0]

    def slow(*args):
        now[0] += 100
        return top_vectors(*args)

    real = time.perf_counter
    monkeypatch.setattr("trainables.models.filter.top_vectors", slow)
    monkeypatch.setattr(time, "perf_counter", lambda: real() + now[0])
    data = replace(samples["recommend"].training)
    for spent in (100, 0, 0):
        trainer = make_trainer("filter", data, rank=8)
        trainer.clock = trainer.validator.clock = time.perf_counter
        trainer.advance()
        assert trainer.curve[-1][2] == pytest.approx(spent, abs=30)
        assert 100 < trainer.validation_seconds(None) <= trainer.closing_seconds() < 130


@pytest.mark.parametrize("name", TRIALS)
def test_what_is_kept_goes_with_the_data_and_is_not_sent_with_it(name):
    gc.collect()
    gc.disable()
    try:
        data, before = tiny_interactions(), set(reuse._kept)
        pickled = pickle.dumps(data)
        for params in TRIALS[name]:
            make_trainer(name, data, **params).advance()
        assert set(reuse._kept) > before
        assert pickle.dumps(data) == pickled
        del data
        assert set(reuse._kept) == before
    finally:
        gc.enable()


def test_a_name_holds_one_value_and_drops_it_before_building_the_next():
    data = tiny_interactions()
    first = weakref.ref(reused(data, "name", 1, lambda: torch.ones(3)))
    assert first() is not None
    assert reused(data, "name", 2, lambda: first() is None)


def test_another_number_of_threads_builds_anew():
    data = tiny_interactions()
    assert reused(data, "name", 1, torch.get_num_threads) == 1
    with runtime.borrowed(1):
        torch.set_num_threads(2)
        assert reused(data, "name", 1, torch.get_num_threads) == 2


@pytest.mark.parametrize(
    ("name", "settings"), [("filter", {"candidates": 60, "rank": 16}), ("ease", {"block": 400})]
)
def test_a_searchs_winner_retrains_to_its_scores_and_is_served(name, settings, command):
    found = api.search(name, "sample", trials=4, set=settings, baselines=False)
    code, out, _ = command(train, f"{found.folder} --json")
    again = json.loads(out)
    assert (code, again["valid"], again["test"]) == (0, found.valid, found.test)
    lists = found.load().recommend(k=80)
    assert set(lists.groupby("user")["item"].nunique()) == {80}
