"""The output folder: whose it is, and where things lie in it."""

import errno
import json
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from search.storage.files import mend, read_json, write, write_json
from trainables.errors import InputError, SearchError

_LOCK = ".lock"


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of_search(cls, path: Path | str) -> Self:
        folder = cls(Path(path).expanduser())
        if not folder.about.is_file():
            raise InputError(f"{path} is not the output folder of a search: it has no search.json")
        return folder

    @property
    def about(self) -> Path:
        return self.path / "search.json"

    @property
    def journal(self) -> Path:
        return self.path / "journal.log"

    @property
    def summary(self) -> Path:
        """Written last, so an export is whole if it is there."""
        return self.path / "summary.json"

    @property
    def staging(self) -> Path:
        """Where an export is put together, so that the last one stands until it is whole."""
        return self.path / ".export"

    @property
    def tune_logs(self) -> Path:
        """What a user's Tune callbacks wrote, in a folder for each trial."""
        return self.path / "tune"

    def has_files(self) -> bool:
        entries = self.path.iterdir() if self.path.is_dir() else ()
        return any(not entry.name.startswith(".") for entry in entries)

    def owns(self, file: Path) -> bool:
        """Whether to write this file would spoil the search."""
        inside = file.exists() and file.resolve().is_relative_to(self.path.resolve())
        return inside and (file.name == "trials.csv" or file.suffix != ".csv")

    def weights(self, name: str, rerun: int = 0) -> Path:
        return self.path / "state" / f"{name}.{rerun}.safetensors"

    def reruns(self, name: str) -> int:
        """How many are stored, with none missing between."""
        return next(done for done in count() if not self.weights(name, done + 1).exists())

    def checkpoint(self, name: str) -> Path:
        return self.path / "state" / f"{name}.checkpoint.safetensors"

    def keep_weights(self, names: Collection[str]) -> None:
        self._keep("[0-9]*", names)

    def keep_checkpoints(self, names: Collection[str]) -> None:
        self._keep("checkpoint", names)

    def _keep(self, kind: str, names: Collection[str]) -> None:
        for file in self.path.glob(f"state/*.{kind}.safetensors"):
            if file.name.split(".")[0] not in names:
                file.unlink()


@contextmanager
def claim(
    path: Path,
    identity: dict[str, Any],
    notes: Mapping[str, Any],
    attachments: Mapping[str, bytes],
    defaults: Mapping[str, dict[str, Any]],
) -> Iterator[Folder]:
    """Hold the folder for this search. It must be new, empty, or this same search's.

    `defaults` stand for the parameters that its models have gained since it was written.
    """
    folder = Folder(path)
    _check(folder, identity, defaults)
    with locked(path, "another search is running in"), _with_room(folder):
        _check(folder, identity, defaults)  # again, since another search may have come and gone
        shutil.rmtree(folder.staging, ignore_errors=True)
        write_json(folder.about, {**identity, **notes})
        (path / "state").mkdir(exist_ok=True)
        for partial in path.glob("**/.*.partial"):
            partial.unlink(missing_ok=True)
        for name, content in attachments.items():
            write(path / name, content)
        yield folder


@contextmanager
def locked(path: Path, busy: str) -> Iterator[None]:
    """Makes the folder, and holds it. `busy` begins the error if another process does."""
    lock = FileLock(path / _LOCK, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{busy} {path}") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _with_room(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with suppress(OSError):
            mend(folder.journal)
        raise SearchError(
            f"no room to write in {folder.path}: {error.strerror}. Finished trials are safe; "
            "free some space and run the same command again."
        ) from None


def _check(
    folder: Folder, identity: dict[str, Any], defaults: Mapping[str, dict[str, Any]]
) -> None:
    path = folder.path
    if not folder.about.exists():
        if folder.has_files():
            raise InputError(f"{path} holds other files; choose a new or empty folder with --out")
        return
    stored = read_json(folder.about)
    stored.setdefault("details", identity.get("details"))  # an older folder made no use of them
    spaces = stored.get("space", {}).items()
    stored["space"] = {model: defaults.get(model, {}) | space for model, space in spaces}
    if difference := _difference(stored, json.loads(json.dumps(identity))):
        raise InputError(f"{path} holds another search: {difference}. Choose another with --out.")


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    for key, new in wanted.items():
        if (old := stored.get(key)) == new:
            continue
        if key == "data":
            return "its data, or the way that was read or split, differs"
        if key == "details":
            return "the times or weights of its data differ"
        if key == "grid":
            return "it is a grid" if old else "it was not begun with --grid"
        if key == "code":
            return "its model file has changed"
        if key == "space":
            model = next(model for model in new if (old or {}).get(model) != new[model])
            old = (old or {}).get(model, {})
            return f"{_difference(old, dict.fromkeys(old) | new[model])}, for {model}"
        return f"its {key} is {old}, not {new}"
    return None
