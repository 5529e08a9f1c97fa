"""What the user sees. TrialReport goes to standard error, results to standard output."""

import math
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from trainables.params import show

if TYPE_CHECKING:
    from search.config.search_config import SearchConfig
    from search.storage.trial import Trial
    from search.tuning.leaderboard import Leaderboard
    from search.tuning.scheduler import Scheduler

_ENDINGS = {"time": ", cut short by the time limit", "interrupt": ", interrupted"}


def scores_text(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items()) or "not scored"


def params_text(params: Mapping[str, Any]) -> str:
    if isinstance(members := params.get("members"), list):
        return " + ".join(f"{one['weight']:g} {one['model']}" for one in members)
    return " ".join(f"{name}={show(value)}" for name, value in params.items())


def spread_text(scores: Mapping[str, Any] | None) -> str:
    """Of `comparison.over_seeds`."""
    if not scores:
        return ""
    spread = "" if scores["spread"] is None else f" ±{scores['spread']:.4f}"
    return f"{scores['mean']:.4f}{spread}"


def trial_line(config: "SearchConfig", leaderboard: "Leaderboard", trial: "Trial") -> str:
    spec = config.models[trial.model]
    head = f"trial {trial.number:>3} {trial.state:<8}"
    if len(config.models) > 1:
        head += f" {trial.model:<8}"
    searched = params_text({k: v for k, v in trial.params.items() if k in spec.space.varied})
    if trial.continues is not None:
        searched = f"(from trial {trial.continues}) {searched}"
    if trial.score is None:
        return f"{head} {trial.reason}  {searched}"
    mark = "*" if trial is leaderboard.leader else " "
    run = f"{trial.epochs:>4} epochs {trial.seconds:5.1f}s{_ENDINGS.get(trial.reason, '')}"
    return f"{head} {config.metric} {trial.score:.4f}{mark} {run}  {searched}"


def status_line(scheduler: "Scheduler") -> str:
    budget, leaderboard, running = (
        scheduler.budget,
        scheduler.leaderboard,
        [*scheduler.running.values()],
    )
    total = f" of {budget.trials}" if math.isfinite(budget.trials) else ""
    parts = [f"{len(leaderboard.finished)}{total} trials done", f"{len(running)} running"]
    if scores := [r.score for r in (leaderboard.leader, *running) if r and r.score is not None]:
        parts.append(f"best {scheduler.config.metric} {max(scores):.4f}")
    if budget.timed:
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
    trial = "" if summary["trial"] is None else f", trial {summary['trial']}"
    metric, found = summary["metric"], summary["confirmation"]
    print(f"Best on {data}: {summary['model']}{trial} ({counts})")
    print(f"  parameters  {params_text(summary['params'])}")
    print(f"  validation  {scores_text(summary['valid'])}  (epoch {summary['best_epoch']})")
    print(f"  test        {scores_text(summary['test'])}{refit}")
    if (seeds := len(found["seeds"])) > 1:
        spreads = f"validation {spread_text(found['valid'])}, test {spread_text(found['test'])}"
        print(f"  {f'{seeds} seeds':<11} {metric} {spreads}")
    if tests := {name: scores[metric] for name, scores in summary["baselines"].items()}:
        print(f"  baselines   test {metric}: {scores_text(tests)}")
    if method := summary.get("served", {}).get("method"):
        how = "trained again on every row" if method == "refit" else "held-out rows folded in"
        print(f"  served      {how}, after the test")
    print(f"  written to  {folder / 'best.yaml'}, with report.html\nVerdict")
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in summary["verdict"]:
        print(textwrap.fill(f"  - {line}", width, subsequent_indent="    ", break_on_hyphens=False))
