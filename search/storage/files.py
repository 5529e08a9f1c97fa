"""Reading settings files, and writing files so that a crash leaves the old or the new one."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Buffer, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np
import yaml
from safetensors import SafetensorError

from trainables.errors import InputError

FORMAT_VERSION = 2
# What NumPy and safetensors raise for a file that is missing, cut short or overwritten.
DAMAGE = (OSError, ValueError, KeyError, EOFError, BadZipFile, SafetensorError)
# What a spreadsheet would run, and what looks like that once escaped. A negative number is safe.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*[-=+@\t\r]")


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `name: value` lines")
    return content


def check_version(content: dict[Any, Any], path: Path) -> None:
    found = content.get("format_version")
    if found is None:
        raise InputError(f"{path} was not written by graphtune: it has no format_version")
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format {found}; this graphtune reads 1 to {FORMAT_VERSION}")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    # Named for this process, since a report may be written by two at once.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: Buffer | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def as_cell(text: str) -> str:
    """Text for a CSV file, with an apostrophe before what a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def csv_line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    safe = (as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    csv.writer(text, lineterminator="\n").writerow(safe)
    return text.getvalue()


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged") from None
    check_version(content, path)
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def mend(journal: Path) -> None:
    """Undo what a kill or a full disk leaves: Optuna's lock, good for 30 s, and half a line."""
    Path(f"{journal}.lock").unlink(missing_ok=True)
    if (
        journal.exists()
        and (whole := journal.read_bytes().rfind(b"\n") + 1) < journal.stat().st_size
    ):
        os.truncate(journal, whole)
