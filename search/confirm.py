"""The closing stage: finalists are rerun, the winner is chosen, and only then is test scored."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

import numpy as np
import safetensors
import safetensors.torch

from search import jobs
from search.baselines import Baselines
from search.budget import MARGIN
from search.cli import say
from search.director import Director
from search.files import write
from search.pool import Failure, Here, Job, Pool
from search.record import Record
from trainables import runtime
from trainables.errors import SearchError
from trainables.final import Final
from trainables.trainer import never

# An interrupted search does not wait longer than this for its test.
_HURRIED_SECONDS = 8.0
_OVERDUE_SECONDS = 10.0


@dataclass
class Contender:
    """A configuration, with its scores on the search's seed and then on the others."""

    record: Record
    valid: list[float]
    finals: list[Final] = field(default_factory=list)
    # Why a rerun has no score.
    failure: str | None = None
    # Why a test has none.
    untested: str = "the time ran out"

    @classmethod
    def of(cls, record: Record) -> "Contender":
        return cls(record, [record.result.score])


@dataclass(frozen=True)
class Findings:
    winner: Contender
    finalists: list[Contender]
    default: Contender | None = None
    baselines: dict[str, Contender] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    curtailed: bool = False


class Closing:
    def __init__(self, director: Director, baselines: Baselines) -> None:
        self.plan, self.folder, self.budget = director.plan, director.folder, director.budget
        self.standings, self.timetable = director.standings, director.timetable
        self.baselines, self.interrupted = baselines, director.interrupted.is_set
        self.leader = director.leader

    def hurried(self) -> Findings:
        """The leader as it is, for a search that was interrupted."""
        winner = Contender.of(self.leader)
        if self.leader.closing_seconds <= _HURRIED_SECONDS:
            winner.finals.append(self._test_here(self.leader, refit=False))
        else:
            weights = safetensors.torch.load_file(self.folder.weights(self.leader.name))
            winner.finals.append(Final({}, np.empty(0), False, weights, None))
        return Findings(winner, [winner])

    def run(self, tasks: Pool, *, remote: bool) -> Findings | None:
        """None if interrupted. With `remote`, this process may lack what trials had, as a GPU."""
        blend = self._blend(tasks)
        finalists = sorted([*blend, *self.standings.finalists], key=lambda record: record.rank)
        default = self.standings.defaults.get(self.leader.model)
        self.timetable.stored = {
            r.name: self.folder.reruns(r.name) for r in (*finalists, default) if r
        }
        design = self.timetable.design(finalists, default, self._left())
        contenders = {r.name: Contender.of(r) for r in (*design.finalists, default) if r}
        longest = max(map(self.timetable.final, design.finalists))
        self._rerun(list(contenders.values()), design.reruns, tasks, self._within(longest))
        if self.interrupted():
            return None

        chosen = [contenders[record.name] for record in design.finalists]
        winner = _best_on_average(chosen)
        rival = self.standings.defaults.get(winner.record.model, default)
        rivals = [contenders.get(rival.name) or Contender.of(rival)] if rival else []
        baselines = {name: Contender.of(record) for name, record in self.baselines.best.items()}
        # With little to do, it is not worth waiting for workers to start.
        idle = not (remote or blend or design.reruns or self.plan.refit)
        self._test(winner, [*baselines.values(), *rivals], self._here() if idle else tasks)
        if not winner.finals and not self.interrupted():
            refit = self.plan.refit and self._left() > 0
            winner.finals.append(self._test_here(winner.record, refit))
        if self.interrupted():
            return None
        others = [one for one in (*baselines.values(), *rivals) if one is not winner]
        for one in others:  # one that was refitted is no fair rival of a winner that was not
            one.finals = [f for f in one.finals if f.refitted == winner.finals[0].refitted]
        untested = {name: one.untested for name, one in baselines.items() if not one.finals}
        short = (len(one.finals) <= design.reruns * one.record.seeded for one in (winner, *others))
        return Findings(
            winner,
            chosen,
            next((rival for rival in rivals if rival.finals), None),
            {name: baseline for name, baseline in baselines.items() if baseline.finals},
            self.baselines.skipped | untested,
            curtailed=design.curtailed or any(short),
        )

    def _blend(self, pool: Pool) -> list[Record]:
        members = self.timetable.members(self.standings, self._left())
        if not members:
            return []
        say(f"Blending {', '.join(record.model for record in members)} on validation")
        self.folder.keep_weights(self.standings.kept)  # not an earlier blend's reruns
        parts = [
            (r, self.plan.recipe(r), self.folder.weights(r.name).read_bytes()) for r in members
        ]
        job = Job(partial(jobs.blend, parts), self.leader.threads)
        stop = self._within(self.timetable.final(self.leader))
        for _, result in pool.run({0: job}, self.plan.dataset.training, stop):
            if isinstance(result, Failure):
                say(f"The blend failed: {result.reason}")
            elif result:
                record, weights = result
                write(self.folder.weights(record.name), weights)
                say(f"The blend scores {self.plan.metric} {record.result.score:.4f}")
                # One that could not be refitted in time must not win.
                return [record] if self.timetable.final(record) < self._left() else []
        return []

    def _rerun(
        self, contenders: list[Contender], reruns: int, pool: Pool, stop: Callable[[], bool]
    ) -> None:
        """Each trains for the steps that were best on the first seed. The folder keeps them."""
        seeded = {one.record.name: one for one in contenders if one.record.seeded}
        wanted = {
            (name, seed): Job(
                partial(jobs.rerun, self.plan.recipe(one.record, seed), one.record.result.step),
                one.record.threads,
            )
            for name, one in sorted(seeded.items(), key=lambda x: -x[1].record.result.train_seconds)
            for seed in range(1, reruns + 1)
            if not self.folder.weights(name, seed).exists()
        }
        if wanted:
            names = ", ".join(name.replace("-", " ") for name in seeded)
            say(f"Confirming {names} on {reruns} more seed{'s' * (reruns > 1)}")
        for (name, seed), result in pool.run(wanted, self.plan.dataset.training, stop):
            if isinstance(result, Failure):
                seeded[name].failure = result.reason
            else:
                write(self.folder.weights(name, seed), result)
        for name, one in seeded.items():
            for seed in range(1, 1 + min(reruns, self.folder.reruns(name))):
                with safetensors.safe_open(self.folder.weights(name, seed), "pt") as file:
                    one.valid.append(float(file.metadata()[jobs.SCORE]))

    def _test(self, winner: Contender, rivals: list[Contender], pool: Pool) -> None:
        """The export's own test is waited for; the others get the time that there is."""
        everyone = [winner, *(rival for rival in rivals if rival is not winner)]
        turns = sorted(
            (seed, at) for at, one in enumerate(everyone) for seed in range(len(one.valid))
        )
        wanted = {
            (seed, at): self._final(everyone[at].record, seed, self.plan.refit, not seed + at, pool)
            for seed, at in turns
        }
        say("Refitting on train and validation, then testing" if self.plan.refit else "Testing")
        done: dict[tuple[int, int], Final | Failure] = {}

        # If it is this late, the cluster has no room for it.
        overdue = min(0, self._left()) - _OVERDUE_SECONDS - self.timetable.final(winner.record)

        def stop() -> bool:
            return self.interrupted() or self._left() < (0 if (0, 0) in done else overdue)

        for turn, result in pool.run(wanted, self.plan.dataset, stop):
            done[turn] = result
        for seed, at in turns:
            if isinstance(outcome := done.get((seed, at)), Failure):
                everyone[at].untested = outcome.reason
            elif outcome and len(everyone[at].finals) == seed:
                everyone[at].finals.append(outcome)

    def _final(
        self, record: Record, seed: int, refit: bool, exported: bool, pool: Pool
    ) -> Job[Final]:
        stored = self.folder.weights(record.name, seed)
        weights = stored.read_bytes() if record.seeded and (exported or not refit) else None
        cut = self.interrupted if isinstance(pool, Here) else never
        recipe, steps = self.plan.recipe(record, seed), record.result.step
        return Job(
            partial(jobs.final, recipe, weights, steps, refit, exported, cut), record.threads
        )

    def _test_here(self, record: Record, refit: bool) -> Final:
        here = self._here()
        job = self._final(record, 0, refit, True, here)
        ((_, result),) = here.run({0: job}, self.plan.dataset, never)
        if isinstance(result, Failure):
            raise SearchError(f"the winner could not be tested: {result.reason}")
        return result

    def _here(self) -> Here:
        return Here(runtime.device_like(self.leader.device))

    def _left(self) -> float:
        return self.budget.end - time.time()

    def _within(self, seconds: float) -> Callable[[], bool]:
        """Says to stop when no more is left than work of so many seconds needs."""
        return lambda: self.interrupted() or self._left() < MARGIN * seconds


def _best_on_average(finalists: list[Contender]) -> Contender:
    """Over the seeds that all of them have. One that fails on some seed gives way."""
    sound = [one for one in finalists if not one.failure] or finalists
    seeds = min((len(one.valid) for one in sound if one.record.seeded), default=1)
    return max(sound, key=lambda one: fmean(one.valid[:seeds]))
