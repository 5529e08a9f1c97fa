"""The search's decisions, with made-up progress and no Ray."""

from collections import Counter
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from search.config.space import Space
from search.tuning.messages import TrialReport
from search.tuning.pruner import Pruner
from search.tuning.result import StopReason
from tests.tuning.progress import costs, curve_of, progress, run, stored
from trainables.models.lightgcn import LightGCNParams


def test_the_defaults_come_first_and_the_rest_lie_in_the_space(open_search):
    scheduler = open_search({"epochs": "7", "l2": {"low": 0.5, "high": 2}})
    first, *rest = (run(scheduler, [0.1], "epochs").params for _ in range(60))
    assert first == LightGCNParams(epochs=7, l2=0.5).model_dump(
        exclude={name for name, only in LightGCNParams.conditions().items() if only.name == "loss"}
        | scheduler.spaces["lightgcn"].idle
    )
    for params in rest:
        assert params["epochs"] == 7
        assert scheduler.config.models["lightgcn"].space.contains(params)
        assert ("temperature" in params) == (params["loss"] == "softmax")
    assert len({params["l2"] for params in rest}) > 2
    assert len({params["lr"] for params in rest}) > 2


def test_draws_move_a_few_parameters_of_the_leader(open_search):
    scheduler = open_search()
    count = len(scheduler.spaces["lightgcn"].first_points)
    best = [run(scheduler, [0.3 if n == 1 else 0.1], "epochs") for n in range(count)][1]
    drawn = [run(scheduler, [0.2], "epochs").params for _ in range(30)]
    moved = [sum(one.get(name, v) != v for name, v in best.params.items()) for one in drawn]
    assert min(moved) == 1
    assert sum(count <= 3 for count in moved) > 20
    assert len(set(map(repr, drawn))) == 30


@pytest.mark.parametrize(
    ("sizes", "wider"), [([64], 64), ([200, 16, 64, 96], 96), ({"low": 8, "high": 100}, 100)]
)
def test_widening_stays_in_the_users_space(sizes, wider):
    space = Space.build(LightGCNParams, {"embedding_dim": sizes})
    point = space.first_points[0]
    assert space.resized(point, 2.5) == point | {"embedding_dim": wider}


def test_a_trial_stops_when_it_is_level_and_behind_but_not_while_it_climbs():
    pruner = Pruner(score=0.3, validations=40)
    assert pruner.why_stop(curve_of([0.2] * 20)) == "behind"
    assert pruner.why_stop(curve_of([0.2] * 19)) is None
    assert pruner.why_stop(curve_of([0.1] * 30 + [0.25] * 10)) is None


def test_under_a_time_limit_a_trial_that_is_behind_has_its_levels_time(open_search):
    scheduler = open_search(seconds=1000)
    run(scheduler, [0.4], "epochs")
    assert run(scheduler, [0.1] * 80).state == "running"


def test_a_leading_trial_stops_once_it_has_converged():
    pruner, level = Pruner(score=0.3), curve_of([0.1, 0.2] + [0.4] * 30)
    assert pruner.why_stop(level) == "converged"
    assert replace(pruner, patient=True).why_stop(level) is None
    assert pruner.why_stop(curve_of([0.31 + step / 100 for step in range(40)])) is None
    assert Pruner().why_stop(curve_of([0.1] * 40)) is None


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


def test_a_models_presets_run_before_its_draws(open_search):
    scheduler = open_search(models=("ease", "mf", "lightgcn"))
    for number in range(40):
        trial, job = scheduler.start(1)
        score = {"ease": 0.4, "lightgcn": 0.3, "mf": 0.2}[job.recipe.model] - number / 1000
        scheduler.report(trial, progress([score], "epochs"))
    origins = [one.origin for one in scheduler.leaderboard.finished if one.model == "lightgcn"]
    assert origins[: origins.index("drawn")] == ["start"] * len(LightGCNParams.presets)


def test_time_is_kept_back_for_the_refit(open_search):
    scheduler = open_search(seconds=100, refit_ratio=1.1)
    _, first = scheduler.start(1)
    scheduler.report(0, progress([0.1], "epochs", train_seconds=1))
    run(scheduler, [0.15], "epochs", train_seconds=40)
    number, third = scheduler.start(1)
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
    scheduler = open_search(seconds=180, trials=20)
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


def test_what_tune_logs_of_a_report_does_not_grow_with_the_weights():
    large = TrialReport(seconds=1, weights=bytes(10**5), checkpoint=bytes(10**5))
    assert repr(large) == repr(TrialReport(seconds=1))


def test_a_long_run_does_not_crowd_the_blend_out_of_the_reserve(open_search):
    scheduler = open_search(models=("lightgcn", "filter"), seconds=900, refit_ratio=1.1)
    scheduler.config = replace(scheduler.config, blend=True)
    run(scheduler, [0.3], "epochs", train_seconds=250, closing_seconds=10, step_seconds=0.1)
    run(scheduler, [0.29], "epochs", closing_seconds=25)
    model = costs(scheduler.config, scheduler.store, scheduler.budget)
    assert len(model.members(scheduler.leaderboard, model.reserve(scheduler.leaderboard))) == 2


def test_a_blend_with_room_for_two_has_a_trained_and_a_training_free_model(open_search):
    scheduler = open_search(models=("ease", "filter", "lightgcn"), seconds=600, refit_ratio=1)
    run(scheduler, [0.3], "epochs", closing_seconds=20)
    run(scheduler, [0.2], "epochs", closing_seconds=20)
    run(scheduler, [0.1], "epochs", train_seconds=90, closing_seconds=5)
    model = costs(replace(scheduler.config, blend=True), scheduler.store, scheduler.budget)

    def members(seconds):
        return [trial.model for trial in model.members(scheduler.leaderboard, seconds)]

    assert members(160) == ["ease", "lightgcn"]
    assert members(200) == ["ease", "filter", "lightgcn"]
    assert members(100) == ["ease", "filter"]
