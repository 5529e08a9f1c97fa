import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric import metrics as pyg

from tests.helpers import all_known, as_set, make_trainer, random_pairs, to_dense
from trainables.data.dataset import HeldOut, no_pairs
from trainables.errors import InputError
from trainables.evaluation import ranking
from trainables.evaluation.evaluator import LinkEvaluator, RankingEvaluator
from trainables.evaluation.metrics import Metric
from trainables.evaluation.ranking import Ranker
from trainables.scoring import Computed, Dot

CPU = torch.device("cpu")


def vectors(users, items, seed=0):
    rng = torch.Generator().manual_seed(seed)
    return torch.randn(users, 8, generator=rng), torch.randn(items, 8, generator=rng)


def plain_top(users, items, seen, k):
    scores = users @ items.T
    scores[seen[:, 0], seen[:, 1]] = -torch.inf
    values, lists = scores.topk(min(k, len(items)))
    lists[values == -torch.inf] = -1
    return torch.nn.functional.pad(lists, (0, k - lists.shape[1]), value=-1)


@pytest.mark.parametrize(
    ("items", "k"), [(5, 20), (21, 20), (97, 1), (500, 20), (1013, 7), (3001, 3)]
)
@pytest.mark.parametrize("tile", [(64, 16), (64, 100), (512, 2048)])
def test_lists_are_those_of_a_plain_topk(items, k, tile, device, monkeypatch):
    monkeypatch.setitem(ranking._TILE, device.type, tile)
    users, table = vectors(300, items)
    seen, asked = random_pairs(300, items, 1500), np.arange(1, 300, 2)
    dot = Dot(users.to(device), table.to(device))
    for scorer in (dot, Computed(dot.columns)):
        lists, scores = Ranker(asked, items, seen, k, device).top(scorer)
        assert torch.equal(lists.cpu(), plain_top(users, table, seen, k)[asked])
        row, place = (lists >= 0).nonzero().T
        again = scorer.pairs(torch.tensor(asked, device=device)[row], lists[row, place])
        torch.testing.assert_close(scores[row, place], again)


@pytest.mark.parametrize("k", [1, 5, 20])
def test_ranking_metrics_are_pygs(k, device, monkeypatch):
    monkeypatch.setitem(ranking._TILE, device.type, (32, 32))
    users, items = vectors(80, 60)
    pairs = random_pairs(80, 60, 1500)
    seen, held = pairs[::2], pairs[1::2]
    held = held[held[:, 0] % 7 != 0]
    evaluate = RankingEvaluator(
        seen, held, all_known(80, 60), Metric.parse("recommend", f"ndcg@{k}"), device
    )
    scores = evaluate(Dot(users.to(device), items.to(device))).scores
    oracles = {
        "recall": pyg.LinkPredRecall(k),
        "ndcg": pyg.LinkPredNDCG(k),
        "precision": pyg.LinkPredPrecision(k),
        "hit": pyg.LinkPredHitRatio(k),
        "map": pyg.LinkPredMAP(k),
        "mrr": pyg.LinkPredMRR(k),
    }
    lists = plain_top(users, items, seen, k)
    assert scores.pop(f"coverage@{k}") == len(lists[np.unique(held[:, 0])].unique()) / 60
    assert len(scores) == len(oracles)
    for name, oracle in oracles.items():
        oracle.update(lists, torch.tensor(held.T).long())
        assert scores[f"{name}@{k}"] == pytest.approx(oracle.compute().item(), abs=1e-6)


def test_unknown_users_and_items_count_as_misses():
    # User 0 has one item to be found and one unknown; user 1 is unknown.
    held = np.array([[0, 0], [0, 2], [1, 0]], np.int32)
    evaluate = RankingEvaluator(no_pairs(), held, all_known(1, 2), Metric.parse("recommend"), CPU)
    outcome = evaluate(Dot(torch.ones(1, 1), torch.tensor([[2.0], [1.0]])))
    scores = outcome.scores
    assert outcome.samples().tolist() == [0.5, 0]
    assert scores["recall@20"] == 0.25
    assert scores["ndcg@20"] == pytest.approx(1 / (1 + 1 / np.log2(3)) / 2)


def test_only_unknown_users_score_zero():
    held = np.array([[1, 0]], np.int32)
    evaluate = RankingEvaluator(no_pairs(), held, all_known(1, 2), Metric.parse("recommend"), CPU)
    assert set(evaluate(Dot(torch.ones(1, 1), torch.ones(2, 1))).scores.values()) == {0}


def test_a_constant_scorer_gets_chance_even_if_the_first_ids_are_the_popular_ones():
    held = random_pairs(200, 200, 4000)
    evaluate = RankingEvaluator(
        no_pairs(), held, all_known(200, 2000), Metric.parse("recommend"), CPU
    )
    assert (
        evaluate(Dot(torch.ones(200, 1), torch.ones(2000, 1))).scores["recall@20"] < 3 * 20 / 2000
    )


def test_test_hides_training_and_validation_items(samples):
    dataset = samples["recommend"]
    data, trainer = dataset.training, make_trainer("lightgcn", dataset.training, lr=0.05)
    trainer.train(40)
    users, items = trainer.model.vectors().split([data.users, data.items])
    lists = plain_top(users, items, np.concatenate([data.train, data.valid.pairs]), 20)
    recalls = []
    for user in np.unique(dataset.test.pairs[:, 0]):
        held = dataset.test.pairs[dataset.test.pairs[:, 0] == user, 1]
        recalls.append(np.isin(held, lists[user]).mean())
    scores = trainer.model.test(dataset.test, trainer.metric).scores
    assert scores["recall@20"] == pytest.approx(np.mean(recalls))


def test_link_test_propagates_over_train_and_validation(samples):
    dataset = samples["link"]
    trainer = make_trainer("gcn", dataset.training, layers=1)
    trainer.train(10)
    merged = make_trainer("gcn", dataset.training.merged(), layers=1).model
    assert not as_set(to_dense(merged.graph).nonzero()) & as_set(dataset.test.pairs)
    z = to_dense(merged.graph) @ to_dense(merged.features) @ trainer.model.weights[0].detach()
    z += trainer.model.biases[0].detach()
    a, b = np.concatenate([dataset.test.pairs, dataset.test.negatives]).T
    expected = roc_auc_score(np.arange(len(a)) < len(a) / 2, (z[a] * z[b]).sum(1))
    assert trainer.model.test(dataset.test, trainer.metric).scores["auc"] == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_link_metrics_with_ties_and_huge_scores(seed):
    rng = np.random.default_rng(seed)
    positive, negative = rng.integers(95, 110, 50), rng.integers(90, 105, 70)
    labelled = [1] * 50 + [0] * 70, [*positive, *negative]
    ranks = [1 + (negative > score).sum() + (negative == score).sum() / 2 for score in positive]
    expected = {
        "auc": roc_auc_score(*labelled),
        "ap": average_precision_score(*labelled),
        "hits@10": (positive > np.sort(negative)[-10]).mean(),
        "mrr": np.mean(1 / np.array(ranks)),
    }
    scores = [torch.tensor(np.sort(part)).float() for part in (positive, negative)]
    formulas = Metric.parse("link", "hits@10").formulas()
    found = {name: formula(*scores, 10).mean().item() for name, formula in formulas.items()}
    assert found == pytest.approx(expected)


def test_link_samples_give_the_true_noise_of_auc():
    rng, metric, found = np.random.default_rng(0), Metric.parse("link"), []
    pairs = np.stack([np.arange(600), np.zeros(600, int)], 1)
    evaluate = LinkEvaluator(HeldOut(pairs[:300], pairs[300:]), metric, CPU)
    for _ in range(150):
        scores = torch.tensor(rng.normal(size=(600, 1)) + (pairs[:, :1] < 300))
        outcome = evaluate(Dot(scores, torch.ones(1, 1).double()))
        found.append((outcome.scores["auc"], outcome.samples().std(ddof=1) / 50**0.5))
    aucs, errors = np.array(found).T
    assert errors.mean() == pytest.approx(aucs.std(), rel=0.15)


def test_metric_names():
    assert Metric.parse("recommend", "NDCG@05").name == "ndcg@5"
    assert Metric.parse("recommend", "hit_rate@5").name == "hit@5"
    for text in ("recall", "recall@0", "recall@x", "recall@²", "auc", ""):
        with pytest.raises(InputError):
            Metric.parse("recommend", text)
