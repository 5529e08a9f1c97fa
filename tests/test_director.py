"""The search's decisions, with made-up progress and no Ray."""

import math
import time
from dataclasses import replace
from threading import Event

import pytest

from search.budget import Budget
from search.cluster import Machines
from search.director import Director
from search.folder import Folder
from search.messages import Progress
from search.plan import Plan
from search.space import Space
from search.study import Study
from trainables.data.source import Source
from trainables.models.lightgcn import LightGCNParams
from trainables.trainer import Validation


@pytest.fixture
def open_search(tmp_path, samples):
    def open_search(settings=(), folder=tmp_path, **limits):
        folder.mkdir(exist_ok=True)
        space = Space.build(LightGCNParams, dict(settings))
        plan = Plan(
            model="lightgcn",
            metric="recall@20",
            seed=3,
            space=space,
            source=Source(location="sample"),
            dataset=samples["recommend"],
            refit=False,
        )
        study = Study(Folder(folder).journal, space, plan.seed)
        budget = Budget(start=time.time(), **limits)
        return Director(plan, study, Folder(folder), budget, Event(), lambda record: None)

    return open_search


def progress(scores, ended=None, train_seconds=0.0):
    epoch = scores.index(max(scores)) + 1
    best = Validation(
        epoch=epoch, step=epoch, score=max(scores), scores={}, train_seconds=train_seconds
    )
    curve = list(enumerate(scores, start=1))
    return Progress(curve=curve, best=best, weights=b"w", seconds=1, device="cpu", ended=ended)


def run(director, scores, ended=None, **fields):
    number, _ = director.start(1, 1)
    record = director.running[number]
    director.report(number, progress(scores, ended, **fields))
    return record


def test_the_defaults_come_first_and_the_rest_lie_in_the_space(open_search):
    director = open_search({"epochs": "7", "l2": {"low": 0.5, "high": 2}})
    first, *rest = (run(director, [0.1], "epochs").params for _ in range(9))
    assert first == LightGCNParams(epochs=7, l2=0.5).model_dump()
    for params in rest:
        assert params["epochs"] == 7
        for name, domain in director.plan.space.domains.items():
            assert domain.nearest(params[name]) == params[name]
    assert len({params["l2"] for params in rest}) > 5


def test_the_worse_half_stops_at_a_rung_and_only_there(open_search):
    director = open_search()
    for score in (0.2, 0.3, 0.4):
        run(director, [score] * 16)
    director.report(2, progress([0.4], "patience"))
    assert run(director, [0.1] * 15).state == "running"
    assert run(director, [0.35] + [0.0] * 15).state == "running"
    behind = run(director, [0.25] * 16)
    assert (behind.state, behind.reason, behind.score) == ("pruned", "halving", 0.25)


def test_a_trial_that_outlasts_the_others_meets_their_final_scores(open_search):
    director = open_search()
    run(director, [0.3] * 5, "patience"), run(director, [0.4] * 5, "epochs")
    assert run(director, [0.2] * 64).state == "pruned"


def test_a_leader_that_then_fails_never_wins(open_search, tmp_path):
    director = open_search()
    modest, leading = run(director, [0.2], "epochs"), run(director, [0.9])
    director.report(leading.number, Progress(curve=[], seconds=2, device="cpu", error="diverged"))
    assert (leading.state, leading.score) == ("failed", None)
    assert director.study.leader is modest
    assert [file.name for file in tmp_path.glob("trial-*")] == ["trial-0.safetensors"]


def test_only_the_leaders_weights_are_kept(open_search, tmp_path):
    director = open_search()
    for score in (0.1, 0.3, 0.3, 0.2):
        run(director, [score], "epochs")
    assert [file.name for file in tmp_path.glob("trial-*")] == ["trial-1.safetensors"]


def test_a_killed_search_goes_on_as_if_nothing_had_happened(open_search, tmp_path):
    def advance(director, count):
        for _ in range(count):
            number, job = director.start(1, 1)
            director.report(number, progress([job.recipe.params["lr"]], "epochs"))
        return [record.params for record in director.study.finished]

    expected = advance(open_search(folder=tmp_path / "whole"), 9)
    for done in (0, 1, 5):
        killed = open_search()
        advance(killed, done)
        killed.start(1, 1)
        journal = killed.folder.journal
        journal.write_bytes(journal.read_bytes() + b'{"op_code":')
        journal.with_name("journal.log.lock").symlink_to(journal)
    assert advance(open_search(), 3) == expected


def test_time_is_kept_back_for_the_refit(open_search):
    director = open_search(seconds=100, refit_ratio=1.1)
    _, first = director.start(1, 2)
    assert first.allowance == pytest.approx(20)
    director.report(0, progress([0.1], "epochs", train_seconds=40))
    _, second = director.start(1, 2)
    assert second.allowance == math.inf
    assert 44 < first.deadline - second.deadline < 55
    assert not director.is_over()
    director.report(1, progress([0.2], train_seconds=90))
    assert director.is_over()
    director.halt()
    assert (director.study.leader.number, director.study.leader.state) == (1, "complete")


def test_small_trials_share_a_gpu(open_search):
    nodes, plan = [{"CPU": 16, "GPU": 2}], open_search().plan
    crowd = replace(plan.dataset, training=replace(plan.dataset.training, users=10**5))
    for one, count in ((plan, 8), (replace(plan, dataset=crowd), 2)):
        assert Machines().slot(nodes, small=one.small).count(nodes) == count


def test_reasons_to_stop(open_search, tmp_path):
    fixed = open_search(LightGCNParams().model_dump(), folder=tmp_path / "fixed", trials=5)
    assert fixed.why_not_more() is None
    run(fixed, [0.1], "epochs")
    assert "every configuration" in fixed.why_not_more()
    failing = open_search()
    while not failing.why_not_more():
        failing.fail(failing.start(1, 1)[0], "broken")
    assert failing.study.counts() == {"complete": 0, "pruned": 0, "failed": 20}
    assert open_search().why_not_more() is None


@pytest.mark.parametrize(
    ("asked", "nodes", "gpus", "count"),
    [
        ({}, [{"CPU": 8}], 0, 8),
        ({}, [{"CPU": 8, "GPU": 2}], 1, 2),
        ({"gpus_per_trial": 0}, [{"CPU": 8, "GPU": 2}], 0, 8),
        ({"gpus_per_trial": 0.4}, [{"CPU": 8, "GPU": 3}, {"CPU": 4}], 0.4, 6),
        ({"cpus_per_trial": 2}, [{"CPU": 3}, {"CPU": 3}], 0, 2),
    ],
)
def test_trials_fill_the_machines(asked, nodes, gpus, count):
    slot = Machines(**asked).slot(nodes)
    assert (slot.gpus, slot.count(nodes)) == (gpus, count)
