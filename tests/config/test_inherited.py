"""A parameter that a model file inherits is either applied or refused."""

import json
from pathlib import Path

import pytest

from search import run, train
from search.config.build import build_config
from search.config.inherited import ignored
from tests.own_models import documented_model
from trainables.models import find_model, model_names

PLAIN = """
import torch
from trainables.graph import adjacency
from trainables.params import GraphParams
from trainables.recommender import Recommender, RecommenderParams
from trainables.sparse import pick

class Params(RecommenderParams, GraphParams):
    pass

class MODEL(Recommender):
    Params = Params

    def __init__(self, params, data, rng):
        super().__init__(params, data, rng)
        self.graph = adjacency(self.edges, self.nodes, params, self.device)
        torch.nn.init.normal_(self.embedding, std=0.1, generator=rng)

    def blocks(self, rows):
        return [pick(self.graph @ self.embedding, rows)]
"""
DERIVED = """
from trainables.models.mf import MF
from trainables.sparse import pick

def rate(params):
    return params.dropout

class MODEL(MF):
    def blocks(self, rows):
        return {}
"""
QUICK = "--data sample --set epochs=2"


@pytest.mark.parametrize("name", model_names())
def test_every_parameter_of_a_built_in_model_is_read(name):
    assert not ignored(find_model(name))


@pytest.mark.parametrize(
    ("code", "unread"),
    [
        (documented_model(), set()),
        (PLAIN, {"dropout", "edge_dropout", "layers"}),
        (PLAIN.replace("    pass", "    layers: int = 2"), {"dropout", "edge_dropout"}),
        (DERIVED.format("[pick(self.embedding, rows)]"), {"dropout"}),
        (DERIVED.format("super().blocks(rows)"), set()),
        (DERIVED.format("MF.blocks(self, rows)"), set()),
        (
            DERIVED.format("[self.with_dropout(pick(self.embedding, rows), rate(self.params))]"),
            set(),
        ),
        (DERIVED.format("[self.embedding * getattr(self.params, 'drop' + 'out')]"), set()),
    ],
    ids=["documented", "plain", "declared", "override", "super", "base", "function", "getattr"],
)
def test_what_a_file_never_reads_is_found(code, unread):
    assert ignored(find_model("own", code)) == unread


@pytest.mark.parametrize("module", [run, train])
def test_an_ignored_parameter_is_refused(module, command):
    Path("own.py").write_text(PLAIN)
    code, _, err = command(module, f"--model own.py {QUICK} dropout=0.9")
    assert code == 2 and "inherits the parameter dropout and never reads it" in err
    assert command(train, f"--model own.py {QUICK} dropout=0")[0] == 0


def test_only_what_is_read_is_searched(no_ray):
    Path("plain.py").write_text(PLAIN)
    Path("documented.py").write_text(documented_model())
    models = build_config("plain.py,documented.py", "sample", {})[0].models
    usual = {"embedding_dim", "layers", "l2", "dropout"}
    assert usual <= models["documented"].space.varied.keys()
    assert usual & models["plain"].space.varied.keys() == {"embedding_dim", "l2"}


def test_the_documented_file_applies_what_it_inherits(command):
    Path("own.py").write_text(documented_model())
    changes = "", "dropout=0.9", "edge_dropout=0.9", "layers=4", "l2=1", "embedding_dim=8"
    runs = (command(train, f"--model own.py --json {QUICK} {one}")[1] for one in changes)
    assert len({json.loads(out)["valid"]["ndcg@20"] for out in runs}) == len(changes)


def test_a_folder_that_was_given_an_ignored_value_goes_on(command, monkeypatch):
    Path("own.py").write_text(PLAIN)
    with monkeypatch.context() as earlier:
        earlier.setattr("search.config.inherited.ignored", lambda kind: frozenset())
        line = f"--model own.py --out out --trials 1 --no-baselines {QUICK} dropout=0.9"
        assert command(run, line)[0] == 0
    assert command(run, "--out out --trials 2")[0] == 0
    assert command(train, "out/best.yaml")[0] == 0
