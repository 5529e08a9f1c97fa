"""A whole search, from a checked plan to its export."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import safetensors.torch

from search import cluster, console, export
from search.budget import Budget
from search.cli import say
from search.cluster import Machines
from search.director import Director
from search.final import finalise
from search.folder import Folder, claim
from search.plan import Plan
from search.record import Record
from search.study import Study
from trainables import runtime
from trainables.errors import SearchError
from trainables.memory import require_memory, total_memory

# With a winner in hand, Ray is not started for less time than it takes to start.
_START_SECONDS = 10.0


def search(
    plan: Plan, out: Path, budget: Budget, machines: Machines
) -> tuple[dict[str, Any], bool]:
    """Run what remains of the search in `out`. Returns its summary, and if it was interrupted."""
    if not machines.address:
        cluster.check_local(machines)
        advice = "narrow embedding_dim or layers with --set or --space"
        require_memory(plan.trial_memory, "the largest trial in this space", advice)
    with claim(out, plan.identity()) as folder, _catching_signals() as interrupted:
        study = Study(folder.journal, plan.space, plan.seed)
        budget = replace(budget, start=budget.start - study.spent)
        if study.finished:
            say(f"Resuming {out}: {len(study.finished)} trials done in {study.spent:.0f}s")

        def on_finish(record: Record) -> None:
            export.write_trials(out, plan, study)
            say(console.trial_line(plan, study, record))

        director = Director(plan, study, folder, budget, interrupted, on_finish)
        reason = director.why_not_more(_START_SECONDS if study.leader else 0)
        if not reason:
            _run_trials(director, machines)
            study.spent = budget.spent
            reason = director.why_not_more()
        export.write_trials(out, plan, study)
        if len(study.finished) < budget.trials < math.inf:
            say(f"Stopped after {len(study.finished)} of {budget.trials} trials: {reason}")
        if study.leader is None:
            raise KeyboardInterrupt if interrupted.is_set() else SearchError(_why_no_winner(study))
        return _export(plan, study, folder, interrupted), interrupted.is_set()


def _run_trials(director: Director, machines: Machines) -> None:
    plan, study = director.plan, director.study

    def status() -> str:
        return console.status_line(plan, study, list(director.running.values()), director.budget)

    with console.live_status(status), cluster.running_ray(machines.address) as scratch:
        from search.tuning import tune_trials  # only now may Ray be imported

        nodes = cluster.live_nodes()
        slot = machines.slot(nodes, small=plan.small)
        # On this machine, no more trials than its memory holds.
        most = math.inf if machines.address or slot.gpus else total_memory() // plan.trial_memory
        count = min(slot.count(nodes), most)
        room = f"{count} at a time" if count else "waiting for a node that can run one"
        say(f"Searching {plan.model} on validation {plan.metric}: {slot} a trial, {room}")
        tune_trials(director, slot, scratch, most=most, elastic=bool(machines.address))


def _export(plan: Plan, study: Study, folder: Folder, interrupted: Event) -> dict[str, Any]:
    winner = study.leader
    assert winner is not None and winner.best is not None
    if (test := export.exported_test(folder.path, winner, plan.refit)) is not None:
        return export.write_summary(folder.path, plan, study, test, plan.refit)
    if refit := plan.refit and not interrupted.is_set():
        say("Refitting the winner on train and validation")
    runtime.configure(winner.threads)
    final = finalise(
        plan.recipe(winner.params),
        plan.dataset,
        weights=safetensors.torch.load_file(folder.trial_weights(winner.number)),
        steps=winner.best.step,
        refit=refit,
        device=runtime.device_like(winner.device),
        cut=interrupted.is_set,
    )
    export.write_winner(folder.path, plan, winner, final)
    return export.write_summary(folder.path, plan, study, final.test, final.refitted)


def _why_no_winner(study: Study) -> str:
    if study.finished:
        return f"every trial failed; the first error was: {study.finished[0].reason}"
    return "the time ran out before any trial was validated; give it more with --time"


@contextmanager
def _catching_signals() -> Iterator[Event]:
    interrupted = Event()
    kinds = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(kind, lambda *_: interrupted.set()) for kind in kinds]
    try:
        yield interrupted
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)
