"""What the age and the amount of a pair do in the models, and how cold users are scored."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests import made_up
from tests.helpers import make_trainer, random_pairs
from tests.reading import named, read
from trainables.data.times import DAY
from trainables.evaluation.metrics import Metric
from trainables.models import find_model
from trainables.sampling import TripleSampler
from trainables.trends import fallback_order, trend_half_life

QUICK = {"embedding_dim": 16, "epochs": 30, "lr": 0.05, "batch_size": 512}
MODELS = {"mf": QUICK, "lightgcn": QUICK, "ease": {}, "itemknn": {}, "filter": {"rank": 8}}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    table = made_up.fashions()
    table = table.assign(plays=np.random.default_rng(0).integers(1, 99, len(table)))
    return read(tmp_path_factory.mktemp("log"), table.to_csv(index=False), holdout="4d,7d")


def trained(name, data, **params):
    trainer = make_trainer(name, data, **MODELS.get(name, {}) | params)
    trainer.train(trainer.last_step)
    return trainer


def all_scores(trainer):
    return trainer.model.scorer().columns(torch.arange(trainer.model.data.users))


def test_recent_popularity_halves_with_each_half_life(log):
    data = log.training
    weights = 0.5 ** ((data.details.times.max() - data.details.times) / DAY / 3)
    scores = all_scores(trained("recent_popularity", data, half_life_days=3))[:, 0]
    assert scores.tolist() == pytest.approx(np.bincount(data.train[:, 1], weights, data.items))


@pytest.mark.parametrize("name", MODELS)
def test_a_half_life_finds_what_is_in_fashion(name, log):
    def share_in_fashion(days):
        """Of the hits in everybody's top 20."""
        top = all_scores(trained(name, log.training, half_life_days=days)).topk(20, 0).indices
        items = pd.Series(log.ids["items"])[top.flatten().numpy()]
        return items.str.startswith(("hit7", "hit8")).sum() / items.str.startswith("hit").sum()

    assert share_in_fashion(7) > 1.5 * share_in_fashion(0)


@pytest.mark.parametrize("name", MODELS)
def test_times_and_amounts_change_nothing_unless_a_parameter_asks(name, log):
    short = {"epochs": 2} if MODELS[name] is QUICK else {}
    bare = replace(log.training, details=None)
    asking = {"half_life_days": 7, "confidence_power": 1}
    plain = all_scores(trained(name, bare, **short))
    assert torch.equal(all_scores(trained(name, log.training, **short)), plain)
    assert torch.equal(all_scores(trained(name, bare, **short, **asking)), plain)
    assert not torch.equal(
        all_scores(trained(name, log.training, **short, confidence_power=1)), plain
    )
    assert find_model(name).idle_on(bare) >= {*asking}
    assert not find_model(name).idle_on(log.training)


def test_a_history_counts_by_its_amounts_and_ages(log):
    data = log.training
    user, times = data.train[:, 0], pd.Series(data.details.times)
    age = (times.groupby(user).transform("max") - times) / DAY
    weights = np.log2(1 + data.details.amounts) ** 2 * (1 + age / 5) ** -0.5
    model = trained("ease", data, confidence_power=2, half_life_days=5, history_decay=0.5).model
    assert model.histories(model.held())[user, data.train[:, 1]] == pytest.approx(
        weights / weights.groupby(user).transform("mean"), rel=1e-5
    )


@pytest.mark.parametrize("by", ["pairs", "users"])
def test_pairs_are_drawn_as_often_as_their_weights_say(by, device):
    pairs = random_pairs(20, 30, 200)
    weights = np.random.default_rng(0).exponential(size=len(pairs))
    sampler = TripleSampler(pairs, 20, 30, torch.Generator(device).manual_seed(0), weights)
    user, item = torch.cat(list(sampler.epoch(64, by)), 1)[:2].cpu().numpy()
    drawn = np.bincount(user * 30 + item - 20, minlength=600)[pairs @ [30, 1]]
    odds = weights / (np.bincount(pairs[:, 0])[pairs[:, 0]] if by == "users" else 1)
    assert abs(drawn - odds / odds.sum() * len(pairs)).max() < 1.001


def test_the_fallback_list_follows_fashion_only_where_there_is_one(log, tmp_path):
    leading = [log.ids["items"][item] for item in fallback_order(log.training)[:5]]
    assert {item[:4] for item in leading} == {"hit8"}
    table = made_up.fashions()
    timeless = table.assign(timestamp=np.random.default_rng(0).permutation(table.timestamp))
    data = read(tmp_path, timeless.to_csv(index=False)).training
    assert trend_half_life(data) > 4 * trend_half_life(log.training)


def test_cold_users_are_misses_or_get_the_fallback_list(tmp_path):
    table = made_up.fashions()
    table.loc[table.index[-400::2], "user"] = [f"new{n // 2}" for n in range(200)]
    found = {}
    for way in ("miss", "fallback"):
        dataset = read(tmp_path, table.to_csv(index=False), holdout="4d", cold_users=way)
        trainer = trained("itemknn", dataset.training)
        test = trainer.model.test(dataset.test, Metric.parse("recommend", "recall@20"))
        assert test.samples().mean() == pytest.approx(test.scores["recall@20"])
        found[way] = np.array([trainer.validate().score, test.scores["recall@20"]])

    data = dataset.training
    offered = [dataset.ids["items"][item] for item in fallback_order(data)[:20]]
    known, gains = {user for user, _ in named(dataset, data.train)}, []
    for pairs in (data.valid.pairs, dataset.test_pairs):
        user, item = pd.DataFrame(sorted(named(dataset, pairs))).T.to_numpy()
        hits = pd.Series(np.isin(item, offered) & ~np.isin(user, [*known]))
        gains.append(hits.groupby(user).mean().mean())
    assert min(gains) > 0.02
    assert found["fallback"] - found["miss"] == pytest.approx(gains, abs=1e-6)
