"""A folder for the search, with the winner, and inside it a folder for each trial."""

import re
import textwrap
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

from search.results.tracking.writer import Tracked, best_scores, score_name, winners_scores
from search.storage.export_files import BEST
from search.storage.trial import Trial

_ENDED = ".ended"


class TensorBoardWriter:
    def __init__(self, store: Path, search: Tracked) -> None:
        self.search = search
        self.parent = store / re.sub(r"[^\w+]", "-", f"{search.name[:80]}-{search.id[:8]}")
        self.parent.mkdir(parents=True, exist_ok=True)
        # By running trial: its file, and how many points of its curve that has.
        self.running: dict[int, tuple[SummaryWriter, int]] = {}

    def has_ended(self, number: int) -> bool:
        return (self._folder(number) / _ENDED).exists()

    def write_trial(self, trial: Trial) -> None:
        folder = self._folder(trial.number)
        events, points = self.running.get(trial.number) or (_anew(folder), 0)
        for epoch, score, _ in trial.curve[points:]:
            events.add_scalar(score_name("valid", self.search.metric), score, epoch)
        self.running[trial.number] = events, max(points, len(trial.curve))
        if trial.state == "running":
            events.flush()
            return
        scores = best_scores(trial) | {"seconds": trial.seconds}
        settings = {"model": trial.model, "state": trial.state} | trial.params
        for part in hparams(settings, scores):
            events.file_writer.add_summary(part)
        for name, score in scores.items():
            events.add_scalar(name, score, trial.epochs)
        self.running.pop(trial.number)[0].close()
        (folder / _ENDED).touch()

    def write_export(self, summary: Mapping[str, Any]) -> None:
        trials, best = sum(summary["trials"].values()), self.search.folder / BEST
        with closing(_anew(self.parent)) as events:
            for name, score in winners_scores(summary).items():
                events.add_scalar(name, score, trials)
            # TensorBoard reads text as Markdown, unless it is indented.
            text = f"# {best.absolute()}\n{best.read_text(encoding='utf-8')}"
            events.add_text("export", textwrap.indent(text, "    "), trials)

    def close(self) -> None:
        for events, _ in self.running.values():
            events.close()

    def _folder(self, number: int) -> Path:
        return self.parent / f"trial-{number}"


def _anew(folder: Path) -> SummaryWriter:
    """What an earlier command began there would be drawn twice."""
    for file in folder.glob("events.out.tfevents.*"):
        file.unlink()
    return SummaryWriter(str(folder))


WRITER = TensorBoardWriter
