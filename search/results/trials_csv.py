"""trials.csv."""

from collections.abc import Iterable
from pathlib import Path

from search.config.search_config import SearchConfig
from search.storage.files import FORMAT_VERSION, csv_line, write
from search.storage.trial import Trial
from search.tuning.callbacks import Callback
from search.tuning.leaderboard import Leaderboard


class TrialsCsv(Callback):
    """A row for each configuration. It keeps its lines, since each run replaces the whole file."""

    def __init__(self, path: Path, config: SearchConfig, finished: Iterable[Trial]) -> None:
        self.path = path
        spaces = (spec.space for spec in config.models.values())
        self.names = list(dict.fromkeys(name for space in spaces for name in space.base))
        head = ["number", "model", "state", "score", "epochs", "seconds"]
        tail = ["reason", "continues", "level", "users", "outdated", "format_version"]
        self.lines = {-1: csv_line([*head, *self.names, *tail])}
        self.leaderboard, self.valid_users = Leaderboard(), config.valid_users
        self._add(finished)

    def on_trial_end(self, trial: Trial) -> None:
        self._add([trial])

    def _add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.leaderboard.add(trial)
            r = self.leaderboard.configurations[first := self.leaderboard.first_run(trial)]
            head = [r.number, r.model, r.state, r.score, r.epochs, round(r.seconds, 3)]
            params = map(r.params.get, self.names)
            users = r.best and (r.best.few_users or self.valid_users)
            tail = [r.reason, r.continues, r.level, users, r.outdated or None, FORMAT_VERSION]
            self.lines[first] = csv_line([*head, *params, *tail])
        write(self.path, "".join(line for _, line in sorted(self.lines.items())))
