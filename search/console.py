"""What the user sees. Progress goes to standard error, results to standard output."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from search.budget import Budget
from search.plan import Plan
from search.record import Record
from search.study import Study
from trainables.params import show

_ENDINGS = {"time": ", cut short by the time limit", "interrupt": ", interrupted"}


def scores_text(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items())


def params_text(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in params.items())


def trial_line(plan: Plan, study: Study, record: Record) -> str:
    head = f"trial {record.number:>3} {record.state:<8}"
    searched = params_text({name: record.params[name] for name in plan.space.domains})
    if record.score is None:
        return f"{head} {record.reason}  {searched}"
    mark = "*" if record is study.leader else " "
    run = f"{record.epochs:>4} epochs {record.seconds:5.1f}s{_ENDINGS.get(record.reason, '')}"
    return f"{head} {plan.metric} {record.score:.4f}{mark} {run}  {searched}"


def status_line(plan: Plan, study: Study, running: list[Record], budget: Budget) -> str:
    total = f" of {budget.trials}" if math.isfinite(budget.trials) else ""
    parts = [f"{len(study.finished)}{total} trials done", f"{len(running)} running"]
    if scores := [r.score for r in (study.leader, *running) if r and r.score is not None]:
        parts.append(f"best {plan.metric} {max(scores):.4f}")
    if math.isfinite(budget.seconds):
        minutes, seconds = divmod(max(0, round(budget.seconds - budget.spent)), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return ", ".join(parts)


@contextmanager
def live_status(status: Callable[[], str]) -> Iterator[None]:
    """On a terminal, keep one line up to date below all that is said."""
    if not sys.stderr.isatty():
        yield
        return
    with Live(
        get_renderable=lambda: Text(status(), style="bold"),
        console=Console(stderr=True),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
    ):
        yield


def print_winner(summary: Mapping[str, Any], folder: Path) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in summary["trials"].items())
    data = summary["data"]["name"] + (" (synthetic data)" if summary["data"]["synthetic"] else "")
    refit = "  (refitted on train and validation)" if summary["refit"] else ""
    print(f"Best {summary['model']} on {data}: trial {summary['trial']} ({counts})")
    print(f"  parameters  {params_text(summary['params'])}")
    print(f"  validation  {scores_text(summary['valid'])}  (epoch {summary['best_epoch']})")
    print(f"  test        {scores_text(summary['test'])}{refit}")
    print(f"  written to  {folder / 'best.yaml'}")
