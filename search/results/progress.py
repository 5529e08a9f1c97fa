"""The progress log: a line for each trial and, on a terminal, a status line below them."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.results.text import params_text
from search.storage.trial import Trial
from search.tuning.callbacks import Callback
from search.tuning.leaderboard import Leaderboard
from trainables.log import is_on_terminal, log

_ENDINGS = {"time": ", cut short by the time limit", "interrupt": ", interrupted"}
_HEARTBEAT_SECONDS = 15.0


class ProgressLog(Callback):
    def __init__(self, config: SearchConfig, finished: Iterable[Trial]) -> None:
        self.config, self.leaderboard = config, Leaderboard(finished)
        self.running: dict[int, Trial] = {}

    def on_trial_start(self, trial: Trial) -> None:
        self.running[trial.number] = trial

    def on_trial_end(self, trial: Trial) -> None:
        del self.running[trial.number]
        self.leaderboard.add(trial)
        log.info(self._trial_line(trial))

    @contextmanager
    def status(self, budget: Budget) -> Iterator[None]:
        if not is_on_terminal():
            with self._heartbeat(budget):
                yield
            return
        with Live(
            get_renderable=lambda: Text(self._status_line(budget), style="bold"),
            console=Console(stderr=True),
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        ):
            yield

    @contextmanager
    def _heartbeat(self, budget: Budget) -> Iterator[None]:
        """A log that is not a terminal gets the status line when no trial has ended for a while."""

        def beat() -> None:
            seen = len(self.leaderboard.finished)
            while not over.wait(_HEARTBEAT_SECONDS):
                if seen == (seen := len(self.leaderboard.finished)):
                    log.info(self._status_line(budget))

        over = threading.Event()
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _trial_line(self, trial: Trial) -> str:
        varied = self.config.models[trial.model].space.varied
        head = f"trial {trial.number:>3} {trial.state:<8}"
        if len(self.config.models) > 1:
            head += f" {trial.model:<8}"
        searched = params_text({k: v for k, v in trial.params.items() if k in varied})
        if trial.continues is not None:
            searched = f"(from trial {trial.continues}) {searched}"
        if trial.score is None:
            return f"{head} {trial.reason}  {searched}"
        mark = "*" if trial is self.leaderboard.leader else "~" if trial.is_sampled else " "
        run = f"{trial.epochs:>4} epochs {trial.seconds:5.1f}s{_ENDINGS.get(trial.reason, '')}"
        return f"{head} {self.config.metric} {trial.score:.4f}{mark} {run}  {searched}"

    def _status_line(self, budget: Budget) -> str:
        leader, running = self.leaderboard.leader, [*self.running.values()]
        total = f" of {budget.trials}" if math.isfinite(budget.trials) else ""
        done = len(self.leaderboard.configurations)
        parts = [f"{done}{total} trials done", *[f"{len(running)} running"] * bool(running)]
        parts += [f"trial {r.number} at epoch {r.epochs}" for r in running[:2] if r.curve]
        scores = (r.score for r in (leader, *running) if r and not r.is_sampled)
        best = max(filter(None, scores), default=-math.inf)
        if math.isfinite(best):
            parts.append(f"best {self.config.metric} {best:.4f}")
        if budget.timed:
            minutes, seconds = divmod(max(0, round(budget.seconds - budget.spent)), 60)
            parts.append(f"{minutes}:{seconds:02} left")
        return ", ".join(parts)
