"""Timed searches on a simulated clock, with trainings whose scores follow a formula."""

import heapq
import math
from collections import Counter
from dataclasses import replace

import pytest

from search.config import policy
from search.tuning.final_run import Cores
from search.tuning.messages import TrialReport
from search.tuning.result import StopReason
from trainables.training.trainer import Validation


class Simulation:
    """Wider is better and slower, more steps are better, and the best `lr` is 0.02."""

    def __init__(self, open_search, step_seconds=0.02, slots=2, now=0.0, poolable=False, **options):
        self.poolable, self.most_threads = poolable, 0
        self.now, self.step_seconds, self.slots, self.busy = now, step_seconds, slots, 0.0
        self.scheduler = open_search(clock=lambda: self.now, refit_ratio=1.1, **options)
        self.specs = {}

    def run(self):
        scheduler, ends = self.scheduler, []
        while ends or not scheduler.why_not_more():
            while len(ends) < self.slots and not scheduler.why_not_more():
                if scheduler.must_wait():
                    break
                number, self.specs[number] = scheduler.start(1, self.slots, poolable=self.poolable)
                threads = sum(trial.threads for trial in scheduler.running.values())
                self.most_threads = max(self.most_threads, threads)
                seconds, report = self.train(self.specs[number])
                self.busy += seconds
                heapq.heappush(ends, (self.now + seconds, number, report))
            self.now, number, report = heapq.heappop(ends)
            assert not scheduler.report(number, report)
        return scheduler.study.trials

    def train(self, spec):
        params, limit = spec.recipe.params, spec.time_limit
        step = self.step_seconds * (params["embedding_dim"] / 32) ** 0.8 / spec.threads**0.7
        before = float(spec.checkpoint or 0)
        allowed = min(limit.allowance, limit.steps * step)
        total = max(before + step, min(allowed, before + limit.deadline - self.now))
        quality = params["embedding_dim"] ** 0.1 / (4 + math.log(params["lr"] / 0.02) ** 2)
        curve = [
            (n, quality * (1 - 1 / (1 + total * n / 2 / step / 10)), total * n / 2) for n in (1, 2)
        ]
        best = Validation(
            epoch=2, step=round(total / step), score=curve[1][1], scores={}, train_seconds=total
        )
        return total - before, TrialReport(
            curve=curve,
            best=best,
            weights=b"w",
            checkpoint=str(total).encode(),
            seconds=total,
            step_seconds=step,
            ended="paused" if total >= allowed else "time",
        )


class Rivals(Simulation):
    """Each model's scores are multiplied by its factor. A training-free trial takes a second."""

    def __init__(self, open_search, factors, **options):
        super().__init__(open_search, models=tuple(factors), **options)
        self.factors = factors

    def train(self, spec):
        factor = self.factors[spec.recipe.model]
        if "lr" not in spec.recipe.params:
            best = Validation(epoch=1, step=1, score=factor, scores={}, train_seconds=0)
            return 1, TrialReport(
                curve=[(1, factor, 1)], best=best, weights=b"w", seconds=1, ended="epochs"
            )
        seconds, report = super().train(spec)
        curve = [(epoch, factor * score, at) for epoch, score, at in report.curve]
        return seconds, replace(report, curve=curve, best=replace(report.best, score=curve[-1][1]))


def configurations(trials):
    return sum(trial.continues is None for trial in trials)


def test_many_start_cheap_and_several_climb_to_wide_long_runs(open_search):
    simulation = Simulation(open_search, seconds=120)
    trials, plan = simulation.run(), simulation.scheduler.ladder.plan
    runs = Counter(trial.level for trial in trials)
    assert runs[0] > 40
    assert runs[0] > 2 * runs[1] > 4 * runs[2] > 4
    assert {trial.params["embedding_dim"] for trial in trials if trial.level == 0} == {32}
    assert sum(t.continues is not None and t.level == plan.final for t in trials) >= 2
    leader = simulation.scheduler.leaderboard.leader
    assert (leader.level, leader.params["embedding_dim"] > 64) == (plan.final, True)
    assert 0.014 < leader.params["lr"] < 0.028
    assert 1.1 * leader.result.train_seconds < 120 / 4
    assert simulation.now <= simulation.scheduler.budget.end - 1.1 * leader.result.train_seconds


def test_a_paused_run_goes_on_from_its_checkpoint_unless_it_is_widened(open_search):
    simulation = Simulation(open_search, seconds=120)
    trials = simulation.run()
    resumed = Counter(
        (trial.params == trials[trial.continues].params, bool(simulation.specs[n].checkpoint))
        for n, trial in enumerate(trials)
        if trial.continues is not None
    )
    assert resumed[True, True] > 10
    assert resumed[False, False] > resumed[False, True] == 0


def test_the_published_default_has_a_small_share_and_comes_late(open_search):
    trials = Simulation(open_search, seconds=120).run()
    (default,) = (trial for trial in trials if trial.origin == "default")
    assert default.seconds < 0.1 * 120
    assert max(trial.level for trial in trials[: default.number]) > 0


def test_with_little_time_the_published_default_gets_none(open_search):
    assert "default" not in {
        trial.origin for trial in Simulation(open_search, 0.5, seconds=180).run()
    }


def test_more_time_buys_more_search_and_a_better_score(open_search, tmp_path):
    found = []
    for seconds in (15, 40, 100):
        simulation = Simulation(open_search, 0.05, seconds=seconds, folder=tmp_path / str(seconds))
        found.append((len(simulation.run()), simulation.scheduler.leaderboard.leader.score))
    assert all(list(column) == sorted(set(column)) for column in zip(*found, strict=True))


@pytest.mark.parametrize("count", [1, 3, 12])
def test_trials_counts_configurations_however_often_they_run(open_search, count):
    simulation = Simulation(open_search, seconds=120, trials=count)
    assert configurations(simulation.run()) == count
    assert sum(simulation.scheduler.leaderboard.counts.values()) == count


def test_a_learner_far_behind_a_filter_gets_few_new_configurations(open_search, tmp_path):
    def among_the_first_20(factor):
        factors, folder = {"lightgcn": factor, "filter": 0.3}, tmp_path / str(factor)
        trials = Rivals(open_search, factors, step_seconds=0.05, seconds=60, folder=folder).run()
        return sum(trial.model == "lightgcn" for trial in trials[:20])

    assert among_the_first_20(1.3) >= 8 > 3 >= among_the_first_20(0.1) > 0


def test_a_trailing_model_whose_runs_were_short_is_not_given_a_long_one(open_search):
    factors = {"lightgcn": 1, "ngcf": 0.9, "mf": 0.8}
    simulation = Rivals(open_search, factors, step_seconds=0.05, seconds=120)
    new = [trial for trial in simulation.run() if trial.continues is None]
    assert {trial.model for trial in new if (trial.level or 0) >= 2} == {"lightgcn"}


@pytest.mark.parametrize(("slots", "threads", "most"), [(2, 2, 2), (6, 3, 8)])
def test_a_starved_final_run_takes_its_neighbours_cores(
    open_search, tmp_path, slots, threads, most
):
    apart, pooled = (
        Simulation(open_search, 0.2, slots, poolable=on, seconds=180, folder=tmp_path / str(on))
        for on in (False, True)
    )
    assert {trial.threads for trial in apart.run()} == {1}
    shared = [trial for trial in pooled.run() if trial.threads > 1]
    winner = pooled.scheduler.leaderboard.leader
    assert winner.threads == threads and pooled.most_threads <= most
    assert winner.score > apart.scheduler.leaderboard.leader.score
    assert {trial.level for trial in shared} == {pooled.scheduler.ladder.plan.final}
    # Its sums differ from those of the run that it follows, so it does not go on from that one.
    assert not pooled.specs[shared[0].number].checkpoint


def test_a_final_run_takes_at_most_four_cores():
    assert [Cores(slots, 1, True).pooled for slots in (1, 3, 4, 8, 64)] == [1, 3, 4, 4, 4]
    assert [Cores(4, threads, True).pooled for threads in (2, 8)] == [4, 8]


def test_quick_steps_keep_to_one_core(open_search):
    trials = Simulation(open_search, 0.02, poolable=True, seconds=100).run()
    assert {trial.threads for trial in trials} == {1}


def test_a_final_run_stops_in_time_for_all_that_selection_needs(open_search):
    simulation = Simulation(open_search, 0.1, poolable=True, seconds=180)
    winner = max(simulation.run(), key=lambda trial: trial.score)
    scheduler, limit = simulation.scheduler, simulation.specs[winner.number].time_limit
    own = policy.MARGIN * scheduler.budget.export_seconds(winner.result.train_seconds, 0)
    assert limit.beside > 0
    assert scheduler.budget.end - own - limit.beside == pytest.approx(scheduler.deadline)
    assert winner.result.train_seconds == pytest.approx(policy.FINAL_RUN_SHARE * 180)


def test_no_run_starts_that_has_no_time_for_the_fewest_steps(open_search):
    simulation = Simulation(open_search, 0.5, seconds=180)
    simulation.run()
    scheduler = simulation.scheduler
    simulation.now = scheduler.deadline - 0.5 * policy.FEWEST_STEPS - 1
    assert scheduler.why_not_more() is None
    simulation.now += 2
    assert scheduler.why_not_more() is StopReason.TIME


def test_no_slot_waits_for_a_level_to_fill(open_search):
    simulation = Simulation(open_search, 0.5, slots=16, seconds=200)
    simulation.run()
    assert simulation.busy > 0.95 * 16 * simulation.now


def test_the_plan_is_said_once_and_names_the_time_that_a_search_needs(
    open_search, tmp_path, monkeypatch
):
    monkeypatch.setattr("search.tuning.scheduler.log.info", (lines := []).append)
    Simulation(open_search, 2, seconds=180, folder=tmp_path / "short").run()
    (line,) = lines
    assert "too little for a search" in line
    needed = 60 * int(line.rpartition("--time ")[2].removesuffix("m"))
    trials = Simulation(open_search, 2, seconds=needed, folder=tmp_path / "enough").run()
    assert "The time buys up to" in lines[1]
    assert any(trial.origin == "drawn" for trial in trials)


def test_an_extension_keeps_the_levels_and_promotes_further(open_search):
    first = Simulation(open_search, 0.1, seconds=60)
    before = list(first.run())
    first.scheduler.study.note_spent(60, exported=True)
    second = Simulation(open_search, 0.1, now=60, seconds=240)
    trials = second.run()
    plans = first.scheduler.ladder.plan, second.scheduler.ladder.plan
    assert plans[0].shortest == plans[1].shortest == pytest.approx(0.1 * policy.FEWEST_STEPS)
    assert plans[1].final > plans[0].final
    assert configurations(trials) > 2 * configurations(before)
    assert second.scheduler.leaderboard.leader.score > first.scheduler.leaderboard.leader.score
