"""Validating on a sample of the users, and tuning the scorer on trained weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import as_set, make_trainer, network_with_hubs
from trainables.data.dataset import HeldOut, Interactions
from trainables.evaluation.users import FEWEST_USERS, of_some_users, user_count, users_within
from trainables.models import find_model, model_names
from trainables.params import Range
from trainables.training.scorer_tuning import climb
from trainables.training.trainer import Trainer


def test_a_larger_sample_holds_a_smaller_one_and_every_pair_of_its_users(samples):
    valid = samples["recommend"].training.valid
    small, large = (of_some_users(valid, count) for count in (20, 100))
    assert (user_count(small), user_count(large)) == (20, 100)
    assert as_set(small.pairs) < as_set(large.pairs)
    assert as_set(large.pairs) == as_set(valid.pairs[np.isin(valid.pairs[:, 0], large.pairs[:, 0])])


def test_the_sample_grows_with_the_time_until_it_is_everyone(samples):
    data = replace(samples["recommend"].training, users=10**6, items=10**5)
    held = replace(data.valid, pairs=np.stack([np.arange(10**5)] * 2, 1))
    few, more, everyone = (users_within(seconds, data, held) for seconds in (0, 2, 100))
    assert FEWEST_USERS == few < more < 10**5
    assert everyone is None
    assert users_within(0, samples["link"].training, held) is None


@pytest.mark.parametrize(("pairs_a_user", "users"), [(1, 2000), (20, 500), (100, 256)])
def test_a_rough_score_needs_fewer_users_if_each_has_many_pairs(samples, pairs_a_user, users):
    data = replace(samples["recommend"].training, users=5000, items=10**6)
    pairs = np.stack(np.divmod(np.arange(5000 * pairs_a_user), pairs_a_user), 1)
    held = replace(data.valid, pairs=pairs)
    assert users_within(0, data, held, rough=True) == users
    assert users_within(0, data, held) == FEWEST_USERS


def test_a_sample_scores_as_its_users_do_among_everyone(samples):
    data = samples["recommend"].training
    whole = make_trainer("popularity", replace(data, valid=of_some_users(data.valid, 50)))
    sampled = Trainer(whole.recipe, data, few_users=50).advance()
    assert (sampled.score, sampled.few_users) == (whole.advance().score, 50)
    assert sampled.score != Trainer(whole.recipe, data).advance().score


@pytest.mark.parametrize("peak", [(0, 0), (0.5, 1), (1, 0.5)])
def test_climbing_finds_a_peak_to_within_a_step(peak):
    def score(values):
        return -abs(values["a"] - peak[0]) - abs(values["b"] - peak[1])

    start, ranges = {"a": 0.4, "b": 0.4}, dict.fromkeys("ab", Range(0, 1))
    found = climb(start, score(start), ranges, score, lambda: False)
    assert tuple(found.values()) == pytest.approx(peak, abs=1 / 12)
    assert climb(start, score(start), ranges, score, lambda: True) == start


@pytest.mark.parametrize("name", [n for n in model_names() if find_model(n).Params.in_scorer()])
def test_a_scorers_parameter_changes_the_score_and_not_the_training(name, samples):
    kind = find_model(name)
    # The sample graph has too few nodes without an edge.
    data = network_with_hubs(900) if kind.task == "link" else samples["recommend"].training
    params = kind.Params
    quick = {"loss": "softmax", "embedding_dim": 8, "lr": 0.05, "trees": 5, "examples": 300}
    quick = {key: value for key, value in quick.items() if key in params.model_fields}
    for key in params.in_scorer():
        value = params.domains()[key].high
        plain, other = (
            make_trainer(name, data, **quick, **changed) for changed in ({}, {key: value})
        )
        for trainer in plain, other:
            trainer.train(min(8, trainer.last_step))
            trainer.validate()
        torch.testing.assert_close(plain.best_weights, other.best_weights, rtol=0, atol=0)
        assert plain.best.scores != other.best.scores
        assert plain.rescore({key: value}).scores == other.best.scores


@pytest.mark.parametrize(("held_out", "expected"), [(2, 2000), (40, 1000)])
def test_fewer_users_tune_the_scorer_where_each_has_many_pairs(held_out, expected):
    users = np.arange(3000, dtype=np.int32)
    valid = np.stack([users.repeat(held_out), np.tile(users[:held_out], 3000)], 1)
    train = np.stack([users, 100 + users % 50], 1)
    data = Interactions(users=3000, items=150, train=train, valid=HeldOut(valid))
    assert make_trainer("popularity", data).validator.fewer_than(None) == expected
