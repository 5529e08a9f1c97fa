"""A whole search, from a checked plan to its export."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from search import cluster, console, export
from search.baselines import BaselineTask
from search.budget import Budget
from search.cli import say
from search.confirm import Closing, Findings
from search.director import TIME_IS_UP, Director
from search.files import read_json, write_json
from search.folder import claim
from search.machines import Machines
from search.plan import Plan
from search.pool import Tasks
from search.record import Record
from search.reporting.page import write_report
from search.study import Study
from search.summary import summarise
from search.table import TrialTable
from search.verdict import verdict
from trainables.errors import InputError, SearchError
from trainables.memory import require_memory, total_memory
from trainables.model import Learner

# With a winner in hand, no trial is started with less time than Ray takes to start.
_START_SECONDS = 10.0
# Among several models, one that cannot be cut short gets no trial of over this share of the time.
_ONE_TRIAL_SHARE = 0.15
# A command that finds only the closing stage left to do has at least this share of the time for it.
_CLOSING_SHARE = 0.3


def run_search(plan: Plan, out: Path, budget: Budget, machines: Machines) -> dict[str, Any]:
    """Run what remains of the search in `out`, and return its summary."""
    if not machines.address:
        cluster.check_local(machines)
    models = _affordable(plan, budget, machines)
    with (
        claim(out, plan.identity(), plan.notes(), plan.attachments) as folder,
        _catching_signals() as interrupted,
    ):
        study = Study(folder.journal)
        budget = replace(budget, start=budget.start - study.spent)
        director = Director(plan, models, folder, study, budget, interrupted)
        return _Search(director, machines).run()


class _Search:
    def __init__(self, director: Director, machines: Machines) -> None:
        self.director, self.machines, self.standings = director, machines, director.standings
        self.plan, self.folder, self.study = director.plan, director.folder, director.study
        self.interrupted = director.interrupted.is_set
        self.baselines = BaselineTask(self.plan, self.study, director.budget)
        self.table = TrialTable(self.folder.path / "trials.csv", self.plan)
        self.table.add(self.standings.finished)
        director.on_finish = self._on_finish
        self._count_baselines()
        # Why the trials ended.
        self.reason: str | None = None

    def run(self) -> dict[str, Any]:
        director, finished = self.director, self.standings.finished
        if finished:
            done = f"{len(finished)} trials done in {self.study.spent:.0f}s"
            say(f"Resuming {self.folder.path}: {done}")
        self.reason = director.why_not_more(_START_SECONDS if self.standings.leader else 0)
        findings = None
        if not self.reason or (self.standings.leader and not self._standing_export()):
            findings = self._on_ray()
        if len(finished) < director.budget.trials < math.inf:
            say(f"Stopped after {len(finished)} of {director.budget.trials} trials: {self.reason}")
        if not (director.unfinished or self.standings.leader):
            raise KeyboardInterrupt if self.interrupted() else SearchError(self._why_no_winner())
        return self._export(findings)

    def _on_ray(self) -> Findings | None:
        """The trials, then the closing stage, unless the folder's export still stands."""
        director, plan, machines = self.director, self.plan, self.machines
        if self.reason and director.budget.timed:
            director.grant(_CLOSING_SHARE * director.budget.seconds)
        with (
            console.live_status(lambda: console.status_line(director)),
            cluster.running_ray(machines.address) as scratch,
        ):
            from search.capacity import Capacity
            from search.tuning import tune_trials

            memory = max(plan.trial_memory[model] for model in director.agenda.spaces)
            # On this machine, no more trials than its memory holds.
            capacity = Capacity(
                machines, memory, math.inf if machines.address else max(1, total_memory() // memory)
            )
            capacity.await_room(director.is_over if not self.reason else self.interrupted)
            director.timetable.slots = capacity.count()
            self.baselines.start()
            if not self.reason:
                names = ", ".join(director.agenda.spaces)
                room = f"{capacity.slot} a trial, {capacity.count()} at a time"
                say(f"Searching {names} on validation {plan.metric}: {room}")
                tune_trials(director, capacity, scratch, self._between)
                self.reason = director.why_not_more() or TIME_IS_UP
                if capacity.is_stranded():
                    self.reason = capacity.refusal()
                self.study.note("seconds", director.budget.spent)
            if not self.standings.leader or self.interrupted():
                return None
            self.baselines.finish(
                lambda: self.interrupted() or capacity.is_stranded() or self._is_late()
            )
            self._count_baselines()
            if self._standing_export():
                return None
            closing = Closing(director, self.baselines.found)
            return closing.run(Tasks(capacity), remote=bool(machines.address))

    def _is_late(self) -> bool:
        director = self.director
        return time.time() > director.budget.end - director.timetable.final(self._leader()) * 2

    def _export(self, findings: Findings | None) -> dict[str, Any]:
        plan, director, leader = self.plan, self.director, self._leader()
        summary = None if findings else self._standing_export()
        if summary is None:
            findings = findings or Closing(director, self.baselines.found).hurried()
            export.write_winner(
                self.folder, plan, findings.winner.record, findings.winner.finals[0]
            )
            basis = {"leader": leader.name} if self.interrupted() else self._basis()
            summary = summarise(plan, findings) | {
                "interrupted": self.interrupted(),
                "basis": basis,
            }
            summary["seconds"] = self._seconds()
            spent = director.budget.spent
            if self.reason == TIME_IS_UP and not self.interrupted():
                spent = max(spent, director.budget.seconds)  # the same command has nothing left
            if not self.interrupted():
                self.study.note("seconds", spent)
        trial = summary["trial"]
        record = leader if trial in (None, leader.number) else self.study.records[trial]
        summary["trials"] = self.standings.counts
        summary["verdict"] = verdict(summary, record, plan.entrants[record.model])
        export.write_leaders(self.folder, plan, self.standings.leaders.values())
        write_json(self.folder.summary, summary)
        write_report(self.folder, self.standings.finished)
        return read_json(self.folder.summary) | {"interrupted": self.interrupted()}

    def _seconds(self) -> dict[str, float]:
        return {
            "trials": self.study.spent,
            "baselines": self.baselines.found.seconds,
            "closing": self.director.budget.spent - self.study.spent,
        }

    def _basis(self) -> dict[str, Any]:
        """All that the closing stage's findings follow from."""
        plan = self.plan
        return {
            "leader": self._leader().name,
            "trials": sorted(self.standings.kept),
            "baselines": {name: one.params for name, one in self.baselines.found.best.items()},
            "options": [plan.refit, plan.reruns, plan.blend, plan.baselines],
        }

    def _standing_export(self) -> dict[str, Any] | None:
        """The folder's summary, if to export again would give nothing better."""
        if not (self.folder.summary.exists() and (self.folder.path / "best.yaml").exists()):
            return None
        summary, basis = read_json(self.folder.summary), self._basis()
        if self.interrupted() and not self.director.unfinished:
            return summary if summary["basis"]["leader"] == basis["leader"] else None
        return summary if summary["basis"] == basis else None

    def _leader(self) -> Record:
        return self.director.unfinished or self.standings.finalists[0]

    def _on_finish(self, record: Record) -> None:
        self.table.add([record])
        say(console.trial_line(self.plan, self.standings, record))

    def _between(self) -> None:
        if self.baselines.poll():
            self._count_baselines()

    def _count_baselines(self) -> None:
        self.director.timetable.baselines = list(self.baselines.found.best.values())
        self.director.replan()

    def _why_no_winner(self) -> str:
        if finished := self.standings.finished:
            return f"every trial failed; the first error was: {finished[0].reason}"
        if self.reason == TIME_IS_UP:
            return "the time ran out before any trial was validated; give it more with --time"
        return f"no trial was validated: {self.reason}"


def _affordable(plan: Plan, budget: Budget, machines: Machines) -> list[str]:
    """The models that get trials. Closed forms go first: they soon give the others a mark."""
    models = []
    for name, entrant in plan.entrants.items():
        kind, first = entrant.kind, entrant.space.starts[:2][-1]
        seconds = kind.core_seconds(kind.Params.parse(first), plan.dataset.training)
        try:
            if not machines.address:
                what = f"the largest {name} trial in this space"
                require_memory(plan.trial_memory[name], what, "narrow it with --set or --space")
            if len(plan.entrants) > 1 and seconds > _ONE_TRIAL_SHARE * budget.seconds:
                raise InputError(f"one trial needs about {seconds:,.0f} s; give it more --time")
            models.append(name)
        except InputError as error:
            if not models and name == list(plan.entrants)[-1]:
                raise
            say(f"Leaving out {name}: {error}")
    return sorted(models, key=lambda name: issubclass(plan.entrants[name].kind, Learner))


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    interrupted = threading.Event()
    # Only the main thread gets signals, or may ask for them.
    main = threading.current_thread() is threading.main_thread()
    kinds = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = [signal.signal(kind, lambda *_: interrupted.set()) for kind in kinds]
    try:
        yield interrupted
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)
