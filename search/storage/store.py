"""What earlier commands on this folder have left, so that none of it is done twice."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from search.storage.export_files import whole_export
from search.storage.files import DAMAGE, write, write_arrays
from search.storage.folder import Folder
from search.storage.study import Study
from search.storage.trial import NO_TRIAL, Trial
from trainables.models import digest
from trainables.training.final import Final


class Store:
    """Weights, reruns, test results, the latest blend and the winner that was last exported."""

    def __init__(
        self,
        folder: Folder,
        study: Study,
        unwanted_digest: str,
        test_users: int | None = None,
        metrics: Sequence[str] = (),
        keeps_all: bool = False,
    ) -> None:
        """With `keeps_all`, no trial's weights or tests are dropped."""
        self.keeps_all = keeps_all
        # A test at other metrics is made again, so that all its scores are of one model.
        self._metrics = [digest(",".join(sorted(metrics)))[:8]] if metrics else []
        # Tests of another sample of users do not compare with today's.
        self._sample = [f"{test_users}-users"] if test_users else []
        self.folder, self.study, self._unwanted_digest = folder, study, unwanted_digest
        self._lost: set[str] = set()
        # The folder's summary, if its export is whole.
        self.exported: dict[str, Any] | None = whole_export(folder)
        for file in folder.path.glob("state/*.safetensors"):
            try:
                safetensors.safe_open(file, "pt")
            except safetensors.SafetensorError:
                file.unlink()

    def look_for_weights(self, trials: Iterable[Trial]) -> None:
        """Note which of these, the last winner and the last blend have lost their weights."""
        needed = filter(None, (*trials, self.winner, self._blend))
        self._lost = {one.name for one in needed if one.seeded and not self.has_weights(one)}

    def is_lost(self, trial: Trial) -> bool:
        return trial.name in self._lost

    def save_weights(self, trial: Trial, weights: bytes, rerun: int = 0) -> None:
        write(self.folder.weights(trial.name, rerun), weights)
        if not rerun:
            self._lost.discard(trial.name)

    def has_weights(self, trial: Trial, rerun: int = 0) -> bool:
        return self.folder.weights(trial.name, rerun).exists()

    def reruns(self, trial: Trial) -> int:
        return self.folder.reruns(trial.name)

    def weights(self, trial: Trial, rerun: int = 0) -> bytes | None:
        file = self.folder.weights(trial.name, rerun)
        return file.read_bytes() if trial.seeded and file.exists() else None

    def weight_bytes(self, trial: Trial) -> int:
        """The size of what `weights` would give, without reading it."""
        file = self.folder.weights(trial.name)
        return file.stat().st_size if trial.seeded and file.exists() else 0

    def keep_weights(self, names: Collection[str]) -> None:
        if not self.keeps_all:
            self.folder.keep_weights({*names, *(r.name for r in (self.winner, self._blend) if r)})

    @property
    def winner(self) -> Trial | None:
        if not (stored := self.study.notes.get("winner")):
            return None
        number = stored["number"]
        return Trial.restore(stored) if number == NO_TRIAL else self.study.trials[number]

    def is_exported(self, trial: Trial, refit: bool) -> bool:
        """Whether the folder's export is this very model, tested and served from these rows."""
        exported = self.exported and self.exported["basis"].get("export")
        return exported == self.export_basis(trial, refit)

    def export_basis(self, trial: Trial, refitted: bool) -> list[Any]:
        """All that the exported files follow from, beside the data's fingerprint."""
        return [trial.name, refitted, self._unwanted_digest, *self._sample]

    @property
    def was_folded(self) -> bool:
        """The export took in the held-out rows without training on them."""
        return self._served == "fold-in"

    @property
    def was_retrained(self) -> bool:
        return self._served == "refit"

    @property
    def _served(self) -> str | None:
        return (self.exported or {}).get("served", {}).get("method")

    def was_finalist(self, trial: Trial) -> bool:
        return trial.name in self.study.notes.get("finalists", ())

    @property
    def winners_tested(self) -> int:
        """Each was a look at the test part."""
        return len(self.study.notes.get("looks", ()))

    def note_winner(self, trial: Trial, finalists: Sequence[Trial]) -> None:
        self.study.note("winner", _plain(trial))
        self.study.note("finalists", [one.name for one in finalists])

    def note_look(self, trial: Trial, refit: bool) -> None:
        looks = [*self.study.notes.get("looks", ()), trial.name + ", refitted" * refit]
        self.study.note("looks", list(dict.fromkeys(looks)))

    @property
    def blended(self) -> list[str]:
        """The trials that the latest blend was tried with."""
        return self.study.notes.get("blend", {}).get("of", [])

    def has_blended(self, members: Sequence[Trial]) -> bool:
        return self.blended == [trial.name for trial in members]

    def blend_of(self, members: Sequence[Trial]) -> Trial | None:
        """None too if the first of them did best alone."""
        return self._blend if self.has_blended(members) else None

    def note_blend(self, members: Sequence[Trial], blend: Trial | None) -> None:
        self.study.note("blend", {"of": [r.name for r in members], "is": blend and _plain(blend)})

    @property
    def _blend(self) -> Trial | None:
        stored = self.study.notes.get("blend", {}).get("is")
        return stored and Trial.restore(stored)

    def is_tested(self, trial: Trial, rerun: int, refit: bool) -> bool:
        return self._test_file(trial, rerun, refit).exists()

    def test(self, trial: Trial, rerun: int, refit: bool) -> Final | None:
        try:
            with np.load(self._test_file(trial, rerun, refit), allow_pickle=False) as saved:
                scores = json.loads(saved["scores"].item())
                further = {name: saved[name] for name in scores if name in saved}
                parts = json.loads(saved["breakdown"].item()) if "breakdown" in saved else None
                lists = saved.get("lists")
                return Final(scores, saved["samples"], refit, None, lists, further, parts)
        except DAMAGE:
            return None

    def note_test(self, trial: Trial, rerun: int, final: Final) -> None:
        arrays = {"scores": json.dumps(final.test), "samples": final.samples, "lists": final.lists}
        arrays |= final.further | {"breakdown": json.dumps(final.breakdown)}
        file = self._test_file(trial, rerun, final.refitted)
        file.parent.mkdir(exist_ok=True)
        write_arrays(file, {name: array for name, array in arrays.items() if array is not None})

    def keep_tests(self, names: Collection[str]) -> None:
        for file in self.folder.path.glob("state/tests/*.npz"):
            if not self.keeps_all and file.name.split(".")[0] not in names:
                file.unlink()

    def _test_file(self, trial: Trial, rerun: int, refit: bool) -> Path:
        kind = *["refit"] * refit, *self._sample, *self._metrics
        name = ".".join([trial.name, str(rerun), *kind, "npz"])
        return self.folder.path / "state" / "tests" / name


def _plain(trial: Trial) -> dict[str, object]:
    """As the journal gives it back. A long curve is in the trial's own entry already."""
    return json.loads(json.dumps(asdict(replace(trial, curve=trial.curve[-1:]))))
