"""Validation gives nothing away, whatever the shape of the data."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch

from search import api, train
from tests import made_up
from tests.helpers import all_known, as_set, make_trainer, random_pairs
from tests.reading import ROWS, parts, read, text
from trainables.data.dataset import HeldOut, no_pairs
from trainables.data.scaling import scale_columns
from trainables.errors import InputError
from trainables.evaluation.chance import chance
from trainables.evaluation.evaluator import RankingEvaluator
from trainables.evaluation.metrics import Metric
from trainables.models import find_model, model_names
from trainables.scoring import Dot

CPU = torch.device("cpu")
NOISE = {
    "long-tailed": {"left": 600, "right": 6000, "rows": 6000},
    "two-sided": {"left": 900, "right": 60, "rows": 5000},
    "timed": {"left": 500, "right": 1500, "rows": 5000, "timed": True},
}


def read_table(folder, table, task="recommend", **options):
    return read(folder, table.to_csv(index=False), task=task, **options)


@pytest.mark.parametrize("task", ["recommend", "link"])
@pytest.mark.parametrize("kind", NOISE)
def test_with_nothing_to_learn_no_model_validates_above_chance(kind, task, tmp_path):
    dataset = read_table(tmp_path, made_up.noise(**NOISE[kind], seed=len(kind)), task)
    data, pairs = dataset.training, dataset.training.valid.pairs
    if task == "link":
        ceiling = 0.5 + 3.5 * (1 / (6 * len(pairs))) ** 0.5
    else:
        level = 20 / data.trained()[1].sum()
        ceiling = level + 3.5 * (level * (1 - level) / len(np.unique(pairs[:, 0]))) ** 0.5
    for name in model_names():
        model = find_model(name)
        small = {"embedding_dim": 8, "epochs": 20, "rank": 8}
        small = {key: small[key] for key in small.keys() & model.Params.model_fields.keys()}
        for start in ({}, *model.Params.presets[:1]) if model.task == task else ():
            trainer = make_trainer(name, data, **start | small)
            assert max(result.score for result in trainer.run()) < ceiling, (name, start)


@pytest.mark.parametrize("task", ["recommend", "link"])
@pytest.mark.parametrize("kind", NOISE)
def test_with_nothing_to_learn_no_verdict_claims_a_win(kind, task, no_ray):
    fixed = {"embedding_dim": 8, "epochs": 16} | ({"rank": 8} if task == "recommend" else {})
    table = made_up.noise(**NOISE[kind] | {"rows": 2500}, seed=len(kind))
    found = api.search("auto", table, task=task, trials=7, set=fixed, confirm_seeds=0)
    assert any("no better than chance" in line for line in found.verdict[:2])
    assert not re.search("beats|ahead of", " ".join(found.verdict))


def test_a_liking_for_nodes_without_edges_counts_as_chance(tmp_path):
    edges = text(random_pairs(4000, 4000, 2000).tolist(), header=None)
    levels = {}
    for draw in ("uniform", "matched"):
        dataset = read(tmp_path, edges, task="link", non_edges=draw)
        levels[draw] = chance(dataset.training, dataset.test, Metric.parse("link")).test["auc"]
    assert levels["uniform"] > 0.65
    assert levels["matched"] == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["recall@10", "ndcg@10", "hit@10", "mrr@10"])
def test_chance_is_what_random_scores_get(name, tmp_path):
    dataset = read_table(tmp_path, made_up.noise(400, 150, 3000))
    data, metric = dataset.training, Metric.parse("recommend", name)
    evaluate = RankingEvaluator(
        data.merged().train, dataset.test.pairs, data.trained(), metric, CPU
    )
    rng = torch.Generator().manual_seed(0)
    guesses = (torch.randn(data.users, data.items, generator=rng) for _ in range(60))
    scores = [evaluate(Dot(guess, torch.eye(data.items))).scores[name] for guess in guesses]
    assert chance(data, dataset.test, metric).test[name] == pytest.approx(np.mean(scores), rel=0.1)


def test_a_model_that_likes_untrained_items_finds_nothing(command, tmp_path):
    made_up.noise(150, 6000, 1500).to_csv("long_tail.csv", index=False)
    (tmp_path / "likes.py").write_text(made_up.LIKES_UNTRAINED)
    out = command(train, "--model likes.py --data long_tail.csv --set epochs=1 --json")[1]
    assert json.loads(out)["valid"]["recall@20"] <= 0.015


def test_unknown_users_and_items_are_misses_even_for_a_model_that_guesses_them():
    users, items = all_known(2, 3)
    users[1] = items[0] = False
    held = np.array([[0, 0], [0, 1], [1, 1]], np.int32)
    evaluate = RankingEvaluator(
        no_pairs(), held, (users, items), Metric.parse("recommend", "recall@1"), CPU
    )
    outcome = evaluate(Dot(torch.ones(2, 1), torch.tensor([[3.0], [2.0], [1.0]])))
    assert outcome.samples().tolist() == [0.5, 0]


@pytest.mark.parametrize("name", ["popularity", "ease", "mf"])
def test_validation_and_test_have_one_rule(name, tmp_path):
    """The same pairs score the same as either part, but for what validation lets test hide."""
    data = read_table(tmp_path, made_up.noise(300, 200, 600)).training
    trainer = make_trainer(name, data)
    elsewhere = type(data)(users=data.users, items=data.items, train=data.train, valid=HeldOut())
    tested = make_trainer(name, elsewhere).model.test(data.valid, trainer.metric).scores
    assert trainer.validator() == tested
    assert not all(known.all() for known in data.trained())


def test_a_file_with_times_is_split_by_time(tmp_path):
    table = made_up.noise(300, 200, 4000, timed=True)
    dataset = read_table(tmp_path, table)
    assert dataset.source.split == "time"
    assert dataset.fingerprint == read_table(tmp_path, table, split="time").fingerprint
    for untimed in (table.drop(columns="timestamp"), table.assign(timestamp=10**9)):
        assert read_table(tmp_path, untimed).source.split == "random"


@pytest.mark.parametrize("table", [made_up.newcomers(), made_up.all_new()], ids=["leaving", "new"])
def test_with_too_few_users_on_both_sides_of_the_cut_each_users_latest_are_held_out(
    table, tmp_path
):
    dataset = read_table(tmp_path, table)
    assert dataset.source.split == "latest"
    assert "each user's latest pairs are held out" in dataset.survey.notes[0]
    when, ids = table.set_index(["user_id", "item_id"]).timestamp, dataset.all_ids
    earlier, later = (
        pd.Series({(ids["users"][u], i): when[ids["users"][u], ids["items"][i]] for u, i in part})
        for part in (dataset.training.train, dataset.test_pairs)
    )
    first_tested = later.groupby(level=0).min()
    assert (earlier.groupby(level=0).max()[first_tested.index] <= first_tested).all()


def test_a_growing_graph_keeps_each_new_nodes_first_edges(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(n, old, 10**9 + n) for n in range(5, 400) for old in rng.choice(n, 5, replace=False)]
    dataset = read(tmp_path, text(rows, header=("source", "target", "time")), task="link")
    assert (dataset.source.split, dataset.survey.cold) == ("latest", {"nodes": 0})


def test_rows_without_a_time_are_trained_on_and_unclear_times_name_both_ways_out(tmp_path):
    rows = [(*row[:3], "" if place % 5 == 0 else row[3]) for place, row in enumerate(ROWS)]
    dataset = read(tmp_path, text(rows), split="time")
    trained = {
        (dataset.ids["users"][u], dataset.ids["items"][i]) for u, i in dataset.training.train
    }
    assert {row[:2] for row in rows[::5]} <= trained
    with pytest.raises(InputError, match=r"--date-order.*--split random"):
        read(tmp_path, text([(*row[:3], "01/02/2024") for row in ROWS]))
    assert read(tmp_path, text([(*row[:3], "Monday") for row in ROWS])).source.split == "random"


PAIRS = random_pairs(30, 20, 150).tolist()
APART = [(a, 30 + b) for a, b in PAIRS]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (text(PAIRS, header=("user_id", "item_id")), {}),
        (text(PAIRS, header=("Drug", "Target")), {}),
        (text(PAIRS, header=("authors", "paper_id")), {}),
        ("% bip unweighted\n" + text(PAIRS, " ", None), {}),
        (text(PAIRS, header=None), {"bipartite": True}),
        (text(APART, header=None), {}),
        (text(APART + [pair[::-1] for pair in APART], header=None), {}),
        (text(APART + [pair[::-1] for pair in APART], header=None), {"bipartite": True}),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_two_sides_are_kept_apart_and_every_pair_joins_them(content, flags, tmp_path):
    dataset = read(tmp_path, content, task="link", **flags)
    data = dataset.training
    assert (dataset.survey.totals, data.left) == ({"nodes": 50, "edges": len(PAIRS)}, 30)
    drawn = make_trainer("gcn", data).model.sampler.draw(2000).T.numpy()
    held = data.valid.negatives, dataset.test.negatives
    for pairs in (*parts(dataset), *held, drawn):
        assert (pairs[:, 0] < 30).all() and (pairs[:, 1] >= 30).all()
    assert not as_set(drawn) & as_set(data.train)
    assert not as_set(np.concatenate(held)) & as_set(np.concatenate(parts(dataset)))
    assert list(map(len, held)) == [len(data.valid.pairs), len(dataset.test.pairs)]


@pytest.mark.parametrize(
    "content",
    [
        text(PAIRS, header=("user_id", "friend_id")),
        text(PAIRS, header=("source", "target")),
        text(PAIRS, header=("protein1", "gene")),
        text([(node, node // 2) for node in range(1, 60)], header=None),
    ],
    ids=lambda content: repr(content[:20]),
)
def test_one_side_stays_one(content, tmp_path):
    assert read(tmp_path, content, task="link").training.left == 0


def test_the_sides_of_separate_pieces_are_matched_by_their_ids_or_refused(tmp_path):
    def both_ways(user, item):
        rows = [(user(a + 30 * n), item(b + 20 * n)) for a, b in PAIRS for n in range(3)]
        return text(rows + [row[::-1] for row in rows], header=("source", "target"))

    numbered = read(tmp_path, both_ways(lambda a: a, lambda b: 90 + b), task="link")
    assert set(numbered.ids["nodes"][: numbered.training.left]) == set(map(str, range(90)))
    mixed = both_ways(lambda a: 2 * a, lambda b: 2 * b + 1)
    with pytest.raises(InputError, match="--no-bipartite"):
        read(tmp_path, mixed, task="link")
    assert read(tmp_path, mixed, task="link", bipartite=False).training.left == 0


@pytest.mark.parametrize("name", ["common_neighbours", "adamic_adar"])
def test_across_two_sides_the_baselines_count_paths_of_three(name, tmp_path):
    data = read(tmp_path, text(APART, header=None), task="link").training
    links = np.zeros((50, 50))
    links[tuple(data.train.T)] = links[tuple(data.train.T[::-1])] = 1
    inner = links / np.log(links.sum(0).clip(2)) if name == "adamic_adar" else links
    scores = make_trainer(name, data).model.scorer().columns(torch.arange(50))
    np.testing.assert_allclose(scores, inner @ inner @ links, rtol=1e-5)


def test_one_large_feature_column_drowns_nothing(command):
    edges, nodes = made_up.groups()
    edges.to_csv("edges.csv", index=False)
    income = np.random.default_rng(0).integers(20_000, 90_000, len(nodes))
    nodes.assign(income=income).to_csv("nodes.csv")
    line = "--model gcn --data edges.csv --features nodes.csv --json"
    scaled, raw = (
        json.loads(command(train, line + flag)[1]) for flag in ("", " --no-scale-features")
    )
    assert scaled["test"]["auc"] > 0.87 > 0.65 > raw["test"]["auc"]


def test_columns_are_scaled_without_filling_their_zeros():
    from scipy.sparse import csr_array

    columns = [[0, 1, 1], [0, 50, -200], [2000, 2010, 2020], [-9, -5, -1], [7, 7, 7], [0, 0, 0]]
    expected = [[0, 1, 1], [0, 0.25, -1], [0, 0.5, 1], [-1, -0.5, 0], [1, 1, 1], [0, 0, 0]]
    assert scale_columns(csr_array(np.array(columns, float).T)).toarray().T.tolist() == expected
