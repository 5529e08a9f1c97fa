"""trials.csv."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from search.config.search_config import SearchConfig
from search.storage.files import FORMAT_VERSION, as_cell, write
from search.storage.trial import Trial
from search.tuning.callbacks import Callback


class TrialsCsv(Callback):
    """Keeps its lines, since the whole file is replaced after every trial."""

    def __init__(self, path: Path, config: SearchConfig, finished: Iterable[Trial]) -> None:
        self.path = path
        spaces = (spec.space for spec in config.models.values())
        self.names = list(dict.fromkeys(name for space in spaces for name in space.base))
        head = ["number", "model", "state", "score", "epochs", "seconds"]
        self.lines = {
            -1: _line([*head, *self.names, "reason", "continues", "outdated", "format_version"])
        }
        self._add(finished)

    def on_trial_end(self, trial: Trial) -> None:
        self._add([trial])

    def _add(self, trials: Iterable[Trial]) -> None:
        for r in trials:
            head = [r.number, r.model, r.state, r.score, r.epochs, round(r.seconds, 3)]
            params = map(r.params.get, self.names)
            tail = [r.reason, r.continues, r.outdated or None, FORMAT_VERSION]
            self.lines[r.number] = _line([*head, *params, *tail])
        write(self.path, "".join(line for _, line in sorted(self.lines.items())))


def _line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    safe = (as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    csv.writer(text, lineterminator="\n").writerow(safe)
    return text.getvalue()
