"""The file in which Optuna keeps its journal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalFileOpenLock

Entry = dict[str, Any]


class JournalFile(BaseJournalBackend):
    """Optuna's own file format. Optuna waits for the disk after each entry; this can batch them."""

    def __init__(self, path: Path) -> None:
        # Optuna's default lock is a symbolic link, which Windows, exFAT and SMB mounts refuse.
        self._file = JournalFileBackend(str(path), JournalFileOpenLock(str(path)))
        self._held: list[Entry] | None = None

    def read_logs(self, log_number_from: int) -> Iterable[Entry]:
        return self._file.read_logs(log_number_from) if self._held is None else ()

    def append_logs(self, logs: list[Entry]) -> None:
        if self._held is None:
            self._file.append_logs(logs)
        else:
            self._held += logs

    @contextmanager
    def one_write(self) -> Iterator[None]:
        """The storage sees these entries only afterwards, so none may depend on another."""
        held: list[Entry] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
        self._file.append_logs(held)
