"""Non-edges that come with the data, and the scores that the benchmarks publish for them."""

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import as_set
from trainables.data.load import load
from trainables.data.source import Source
from trainables.errors import InputError
from trainables.evaluation.chance import chance
from trainables.evaluation.metrics import Metric
from trainables.training.final import finalise
from trainables.training.trainer import Recipe

NODES = 40
PAIRS = np.random.default_rng(0).permutation(np.stack(np.triu_indices(NODES, 1), 1))
EDGES = {"train": PAIRS[:150], "valid": PAIRS[150:170], "test": PAIRS[170:200]}
NON_EDGES = {"valid": PAIRS[200:210], "test": PAIRS[210:260]}


def table(pairs, **columns):
    return pd.DataFrame(pairs, columns=["source", "target"]).assign(**columns)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "negatives").mkdir()
    for part, edges in EDGES.items():
        table(edges).to_csv(tmp_path / f"{part}.csv", index=False)
    return tmp_path


def read(path, **reading):
    return load(Source(location=str(path), **reading), "link")


def as_given(dataset, pairs):
    return np.sort(np.array(dataset.ids["nodes"], int)[pairs])


def final_of(dataset, metric, model="common_neighbours"):
    recipe = Recipe(model=model, params={}, metric=metric, seed=0)
    return finalise(recipe, dataset, weights={}, steps=1, refit=False, device="cpu")


@pytest.mark.parametrize("form", ["labels", "text", "array"])
def test_a_split_brings_its_own_non_edges(form, folder):
    for part, pairs in NON_EDGES.items():
        if form == "labels":
            both = pd.concat([table(EDGES[part], label=1), table(pairs[:, ::-1], label=0)])
            both.to_csv(folder / f"{part}.csv", index=False)
        elif form == "text":
            np.savetxt(folder / "negatives" / f"{part}.txt.gz", pairs, "%d")
        else:
            np.save(folder / "negatives" / f"{part}.npy", pairs)
    dataset = read(folder)
    for part, held in {"valid": dataset.training.valid, "test": dataset.test}.items():
        assert as_set(as_given(dataset, held.negatives)) == as_set(NON_EDGES[part])
    assert load(dataset.source, "link").fingerprint == dataset.fingerprint
    drawn = read(folder, non_edges="uniform")
    assert len(drawn.test.negatives) == 30 and drawn.fingerprint != dataset.fingerprint


def test_one_files_rows_labelled_0_are_dealt_out_only_on_request(tmp_path):
    both = pd.concat([table(PAIRS[:200], label=1), table(PAIRS[200:600], label=0)])
    both.to_csv(file := tmp_path / "pairs.csv", index=False)
    dataset = read(file, non_edges="given")
    parts = dataset.training.valid, dataset.test
    valid, test = (as_set(as_given(dataset, held.negatives)) for held in parts)
    assert len(valid) == len(test) == 40 and not valid & test
    assert valid | test <= as_set(PAIRS[200:600])
    assert read(file).source.non_edges == "uniform"


def test_a_part_without_any_draws_its_own_and_an_edge_is_no_non_edge(folder):
    listed = np.concatenate([NON_EDGES["test"], EDGES["train"][:3], [[5, 5], [0, 99]]])
    np.savetxt(folder / "negatives" / "test.txt", listed, "%d")
    dataset = read(folder)
    assert as_set(as_given(dataset, dataset.test.negatives)) == {
        *as_set(NON_EDGES["test"]),
        (0, 99),
    }
    assert len(dataset.training.valid.negatives) == 20
    assert any(note.startswith("4 given non-edges") for note in dataset.survey.notes)


@pytest.mark.parametrize("valid_edges", [True, False])
def test_each_edge_is_ranked_among_its_own_non_edges(valid_edges, folder):
    own = PAIRS[np.random.default_rng(1).integers(200, len(PAIRS), (30, 9))]
    np.save(folder / "negatives" / "test.npy", own)
    dataset = read(folder, valid_edges=valid_edges)
    links = np.zeros((NODES, NODES))
    links[tuple(PAIRS[: 170 if valid_edges else 150].T)] = 1
    shared = (links + links.T) @ (links + links.T)
    edges, others = shared[tuple(EDGES["test"].T)][:, None], shared[own[..., 0], own[..., 1]]
    ranks = 1 + ((others > edges).sum(1) + (others >= edges).sum(1)) / 2
    final = final_of(dataset, "hits@3")
    assert final.test["mrr"] == pytest.approx((1 / ranks).mean())
    assert final.test["hits@3"] == pytest.approx((ranks <= 3).mean()) == final.samples.mean()
    guessing = chance(dataset.training, dataset.test, Metric.parse("link", "mrr"))
    assert guessing.test["mrr"] == pytest.approx((1 / torch.arange(1, 11)).mean().item())
    assert guessing.samples.shape == final.samples.shape


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((29, 5, 2), int), r"\(30, non-edges, 2\)"),
        (np.zeros((30, 3), int), "shape"),
        (np.zeros((30, 2)), "float64"),
        (np.array([[{}, {}]]), "plain values"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(array, words, folder):
    np.save(folder / "negatives" / "test.npy", array)
    with pytest.raises(InputError, match=words):
        read(folder)


def test_ids_that_a_spreadsheet_reformatted_are_not_taken_for_new_nodes(folder):
    table(NON_EDGES["test"].astype(float)).to_csv(folder / "negatives" / "test.csv", index=False)
    with pytest.raises(InputError, match="is written"):
        read(folder)


def test_flags_that_have_nothing_to_act_on_are_refused(folder):
    with pytest.raises(InputError, match="no held-out rows labelled 0"):
        read(folder, non_edges="given")
    (folder / "valid.csv").unlink()
    with pytest.raises(InputError, match="--valid-edges does not apply"):
        read(folder, valid_edges=False)


@pytest.mark.parametrize(
    ("name", "metric", "published"),
    [("heart-citeseer", "mrr", 0.0842), ("ogbl-ddi", "hits@20", 0.1773)],
)
def test_common_neighbours_has_its_published_score(name, metric, published, real_data):
    found = final_of(read(real_data / name, valid_edges=False), metric).test[metric]
    assert found == pytest.approx(published, abs=5e-5)
