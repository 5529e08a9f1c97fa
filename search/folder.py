"""The output folder: whose it is, and where things lie in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from search.files import check_version, write, write_json
from trainables.errors import InputError

_IDENTITY = "search.json"
_LOCK = ".lock"


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "journal.log"

    def trial_weights(self, number: int) -> Path:
        return self.path / f"trial-{number}.safetensors"

    def keep_weights(self, number: int, weights: bytes) -> None:
        write(self.trial_weights(number), weights)

    def drop_weights_except(self, number: int) -> None:
        for file in self.path.glob("trial-*.safetensors"):
            if file != self.trial_weights(number):
                file.unlink()


@contextmanager
def claim(path: Path, identity: dict[str, Any]) -> Iterator[Folder]:
    """Hold the folder for this search. It must be new, empty, or this same search's."""
    _check(path, identity)
    lock = FileLock(path / _LOCK, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another search is running in {path}") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        _check(path, identity)  # again, since another search may have come and gone
        write_json(path / _IDENTITY, identity)
        yield Folder(path)
    finally:
        lock.release()


def _check(path: Path, identity: dict[str, Any]) -> None:
    file = path / _IDENTITY
    if not file.exists():
        if path.is_dir() and any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise InputError(f"{path} holds other files; choose a new or empty folder with --out")
        return
    try:
        stored = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{file} is damaged; choose another folder with --out") from None
    check_version(stored, file)
    if difference := _difference({key: stored.get(key) for key in identity}, identity):
        raise InputError(f"{path} holds another search: {difference}. Choose another with --out.")


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    for key in {**stored, **wanted}:
        old, new = stored.get(key), wanted.get(key)
        if old == new:
            continue
        if key == "space":
            return _difference(old or {}, new or {})
        if key == "data":
            return "its data, or the way that was read or split, differs"
        return f"its {key} is {old}, not {new}"
    return None
