"""The search's decisions, with made-up progress and no Ray."""

import math
from collections import Counter
from dataclasses import replace
from threading import Event

import pytest
import safetensors.torch
import torch

from search.config.budget import Budget
from search.config.search_config import ModelSpec, SearchConfig
from search.config.space import Space
from search.selection.cost import CostModel
from search.storage.folder import Folder
from search.storage.store import Store
from search.storage.study import Study
from search.tuning.callbacks import Callback
from search.tuning.messages import TrialReport
from search.tuning.pruner import Pruner
from search.tuning.result import StopReason
from search.tuning.scheduler import Scheduler
from trainables.data.source import Source
from trainables.models import find_model
from trainables.models.lightgcn import LightGCNParams
from trainables.training.trainer import Validation


@pytest.fixture
def open_search(tmp_path, samples):
    def open_search(settings=(), folder=tmp_path, models=("lightgcn",), reruns=None, **limits):
        (folder / "state").mkdir(exist_ok=True, parents=True)
        spaces = {name: Space.build(find_model(name).Params, dict(settings)) for name in models}
        config = SearchConfig(
            models={name: ModelSpec(name, space) for name, space in spaces.items()},
            metric="recall@20",
            seed=3,
            source=Source(location="sample"),
            dataset=samples["recommend"],
            reruns=reruns,
        )
        store = Store(Folder(folder), Study(Folder(folder).journal), "")
        return Scheduler(
            config,
            models,
            store,
            Budget(start=0, clock=lambda: 0, **limits),
            interrupted=Event(),
            reserve=lambda leaderboard, budget: costs(config, store, budget).reserve(leaderboard),
            callback=Callback(),
        )

    return open_search


def costs(config, store, budget, slots=1):
    return CostModel(
        config=config, budget=budget, store=store, time_to_share=budget.seconds, slots=slots
    )


def curve_of(scores, pace=1.0):
    return [(epoch, score, pace * epoch) for epoch, score in enumerate(scores, start=1)]


def progress(scores, ended=None, train_seconds=0.0, **fields):
    epoch = scores.index(max(scores)) + 1
    best = Validation(
        epoch=epoch, step=epoch, score=max(scores), scores={}, train_seconds=train_seconds
    )
    return TrialReport(
        curve=curve_of(scores), best=best, weights=b"w", seconds=1, ended=ended, **fields
    )


def run(scheduler, scores, ended=None, **fields):
    number, _ = scheduler.start(1)
    record = scheduler.running[number]
    scheduler.report(number, progress(scores, ended, **fields))
    return record


def stored(folder):
    return sorted(file.name.removesuffix(".safetensors") for file in folder.glob("state/*"))


def test_the_defaults_come_first_and_the_rest_lie_in_the_space(open_search):
    scheduler = open_search({"epochs": "7", "l2": {"low": 0.5, "high": 2}})
    first, *rest = (run(scheduler, [0.1], "epochs").params for _ in range(11))
    assert first == LightGCNParams(epochs=7, l2=0.5).model_dump(
        exclude={"negatives", "negative_groups", "temperature", "norm_power"}
    )
    for params in rest:
        assert params["epochs"] == 7
        assert scheduler.config.models["lightgcn"].space.contains(params)
        assert ("temperature" in params) == (params["loss"] == "softmax")
    assert len({params["l2"] for params in rest}) > 5
    assert any(params["own_weight"] % 1 > 0 for params in rest[5:])


def test_a_leading_preset_is_tried_wider_once(open_search):
    scheduler = open_search()
    _, _, best, _, wider, later = (
        run(scheduler, [score], "epochs") for score in (0.1, 0.2, 0.3, 0.2, 0.2, 0.2)
    )
    assert wider.params == best.params | {"embedding_dim": 256}
    assert later.params["lr"] != best.params["lr"]


@pytest.mark.parametrize(
    ("sizes", "wider"), [([64], 64), ([200, 16, 64, 96], 96), ({"low": 8, "high": 100}, 100)]
)
def test_widening_stays_in_the_users_space(sizes, wider):
    space = Space.build(LightGCNParams, {"embedding_dim": sizes})
    assert space.widened(space.first_points[0]) == space.first_points[0] | {"embedding_dim": wider}


def test_a_trial_stops_when_it_is_level_and_behind_but_not_while_it_climbs():
    mark = Pruner(score=0.3, cost=40, budget=1000)
    assert mark.why_stop(curve_of([0.2] * 40)) == "behind"
    assert mark.why_stop(curve_of([0.2] * 5)) is None
    assert mark.why_stop(curve_of([0.1] * 30 + [0.25] * 10)) is None
    assert replace(mark, budget=100).why_stop(curve_of([0.1] * 30 + [0.25] * 10)) == "behind"
    # At ten times the cost, it has had its chance sooner.
    assert mark.why_stop(curve_of([0.2] * 5, pace=10)) == "behind"
    assert replace(mark, budget=math.inf).why_stop(curve_of([0.2] * 5, pace=10)) is None


def test_a_preset_may_lie_level_for_a_while(open_search):
    scheduler = open_search(seconds=1000)
    run(scheduler, [0.4], "epochs")
    start = run(scheduler, [0.1] * 79)
    assert (start.origin, start.state) == ("start", "running")
    assert not scheduler.report(start.number, progress([0.1] * 80))


def test_a_leading_trial_stops_once_it_has_converged():
    mark, level = Pruner(score=0.3, budget=1000), curve_of([0.1, 0.2] + [0.4] * 30)
    assert mark.why_stop(level) == "converged"
    assert replace(mark, patient=True).why_stop(level) is None
    assert mark.why_stop(curve_of([0.31 + step / 100 for step in range(40)])) is None
    assert Pruner(budget=1000).why_stop(curve_of([0.1] * 40)) is None
    creeping = [0.31 + step / 10000 for step in range(20)]
    assert mark.why_stop(curve_of(creeping)) is None
    assert mark.why_stop(curve_of(creeping, pace=10)) == "converged"


def test_a_running_trial_meets_a_leader_that_finished_after_it_began(open_search):
    scheduler = open_search()
    slow = run(scheduler, [0.1] * 8)
    run(scheduler, [0.2, 0.4], "epochs")
    assert not scheduler.report(slow.number, progress([0.1] * 9))
    assert (slow.state, slow.reason, slow.score) == ("pruned", "behind", 0.1)


def test_a_leader_that_then_fails_never_wins(open_search, tmp_path):
    scheduler = open_search()
    modest, leading = run(scheduler, [0.2], "epochs"), run(scheduler, [0.9])
    scheduler.report(leading.number, TrialReport(seconds=2, error="diverged"))
    assert (leading.state, leading.score) == ("failed", None)
    assert scheduler.leaderboard.leader is modest
    assert stored(tmp_path) == ["trial-0.0"]


def test_weights_are_kept_for_the_finalists_and_the_default(open_search, tmp_path):
    scheduler = open_search()
    for score in (0.1, 0.3, 0.2, 0.3, 0.15, 0.4):
        run(scheduler, [score], "epochs")
    assert stored(tmp_path) == ["trial-0.0", "trial-1.0", "trial-3.0", "trial-5.0"]
    assert scheduler.start(1)[1].to_keep == 0.3


def test_a_lost_trial_goes_on_from_its_checkpoint_but_not_for_ever(open_search, tmp_path):
    scheduler = open_search()
    record = run(scheduler, [0.1], checkpoint=b"first")
    for saved in (b"second", b"third", b"third", None):
        assert scheduler.lose(record.number)
        number, job = scheduler.start(4)
        assert (number, job.threads, bool(job.checkpoint)) == (record.number, 1, True)
        scheduler.report(number, progress([0.1], checkpoint=saved))
    assert scheduler.lose(record.number)
    assert scheduler.start(1)[1].checkpoint == b"third"
    assert not scheduler.lose(record.number)
    assert (record.state, stored(tmp_path)) == ("failed", [])


def test_an_interrupted_long_trial_is_exported_and_stays_open(open_search):
    scheduler = open_search()
    saved = safetensors.torch.save({"step": torch.ones(1)})
    run(scheduler, [0.1], "epochs"), run(scheduler, [0.5], checkpoint=saved)
    scheduler.interrupted.set()
    scheduler.halt()
    assert (scheduler.result().unfinished.number, len(scheduler.leaderboard.finished)) == (1, 1)
    number, job = open_search().start(1)
    assert (number, job.checkpoint) == (1, saved)


@pytest.mark.parametrize("models", [("lightgcn",), ("ease", "mf", "ngcf")])
def test_a_killed_search_goes_on_as_if_nothing_had_happened(open_search, tmp_path, models):
    def advance(scheduler, count):
        for _ in range(count):
            number, job = scheduler.start(1)
            scheduler.report(number, progress([job.recipe.params["l2"] % 1], "epochs"))
        return [record.params for record in scheduler.leaderboard.finished]

    expected = advance(open_search(folder=tmp_path / "whole", models=models), 24)
    for done in (0, 1, 15):
        killed = open_search(models=models)
        advance(killed, done)
        killed.start(1)
        journal = killed.folder.journal
        journal.write_bytes(journal.read_bytes() + b'{"op_code":')
        journal.with_name("journal.log.lock").symlink_to(journal)
    assert advance(open_search(models=models), 8) == expected


def test_the_budget_moves_to_the_model_that_wins(open_search):
    scheduler, levels = open_search(models=("mf", "ngcf", "lightgcn")), {"ngcf": 0.3, "mf": 0.2}
    for _ in range(50):
        number, job = scheduler.start(1)
        score = levels.get(job.recipe.model, 0.1) + number / 1000
        scheduler.report(number, progress([score], "epochs"))
    counts = Counter(record.model for record in scheduler.leaderboard.finished)
    assert counts["ngcf"] > 1.5 * counts["mf"] > 2 * counts["lightgcn"] > 0
    assert list(scheduler.leaderboard.defaults) == ["ngcf"]


def test_the_two_leading_models_run_their_presets_before_any_draw(open_search):
    scheduler = open_search(models=("ease", "mf", "lightgcn"))
    for number in range(14):
        trial, job = scheduler.start(1)
        score = {"ease": 0.4, "lightgcn": 0.3, "mf": 0.2}[job.recipe.model] - number / 1000
        scheduler.report(trial, progress([score], "epochs"))
    origins = [(record.model, record.origin) for record in scheduler.leaderboard.finished]
    first_draw = [origin for _, origin in origins].index("drawn")
    assert origins[:first_draw].count(("lightgcn", "start")) == len(LightGCNParams.presets)
    assert scheduler.leaderboard.finished[first_draw].params["embedding_dim"] == 256


def test_time_is_kept_back_for_the_refit(open_search):
    scheduler = open_search(seconds=100, refit_ratio=1.1)
    _, first = scheduler.start(1)
    assert first.time_limit.allowance < 15
    scheduler.report(0, progress([0.1], "epochs", train_seconds=1))
    run(scheduler, [0.15], "epochs", train_seconds=40)
    number, third = scheduler.start(1)
    assert third.time_limit.allowance == math.inf
    assert 44 < first.time_limit.deadline - third.time_limit.deadline < 60
    assert not scheduler.is_over()
    scheduler.report(number, progress([0.2], train_seconds=90))
    assert scheduler.is_over()
    scheduler.halt()
    assert (scheduler.leaderboard.leader.number, scheduler.leaderboard.leader.state) == (
        2,
        "complete",
    )


@pytest.mark.parametrize("cost", [0.1, 2, 5, 12, 30, 100])
def test_confirming_takes_no_more_than_its_share(open_search, cost):
    scheduler = open_search(seconds=180)
    model = costs(scheduler.config, scheduler.store, scheduler.budget, slots=2)
    for score in (0.1, 0.2, 0.3, 0.4):
        run(scheduler, [score], "epochs", train_seconds=cost)
    leaderboard, reserve = scheduler.leaderboard, model.reserve(scheduler.leaderboard)
    design = model.design(leaderboard.finalists, leaderboard.defaults["lightgcn"], reserve, 0)
    assert reserve < 0.21 * 180
    assert (design.reruns > 0) == (cost < 30)
    assert (len(design.finalists), design.reruns) == (3, 2) or cost > 5


def test_reasons_to_stop(open_search, tmp_path):
    fixed = open_search(LightGCNParams().model_dump(), folder=tmp_path / "fixed", trials=5)
    assert fixed.why_not_more() is None
    run(fixed, [0.1], "epochs")
    assert fixed.why_not_more() is StopReason.SPACE
    failing = open_search()
    while not failing.why_not_more():
        failing.fail(failing.start(1)[0], "broken")
    assert failing.leaderboard.counts == {"complete": 0, "pruned": 0, "failed": 20}
    assert open_search().why_not_more() is None
