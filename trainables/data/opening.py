"""A file's bytes, out of any archive, and its text."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from bs4 import UnicodeDammit

from trainables.errors import InputError, unknown
from trainables.memory import require_memory

# Memory to read, number and split a file, for each byte of its text.
BYTES_PER_BYTE = 8
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MAIN_TABLE = re.compile(r"ratings?|interactions?|edges?|\.inter$", re.IGNORECASE)


@dataclass
class File:
    name: str
    content: bytes

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()


def open_file(path: Path, member: str | None = None) -> File:
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", n)]
                name = choose_table(path.name, names, member)
                _require_room(archive.getinfo(name).file_size, name)
                return File(PurePosixPath(name).name, archive.read(name))
        if suffix in _COMPRESSED:
            with _COMPRESSED[suffix](path) as stream:
                chunks: list[bytes] = []
                while chunk := stream.read(1 << 24):
                    chunks.append(chunk)
                    _require_room(sum(map(len, chunks)), f"even the start of {path.name}")
            return File(path.stem, b"".join(chunks))
        _require_room(path.stat().st_size, path.name)
        return File(path.name, path.read_bytes())
    except (
        OSError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise InputError(f"cannot read {path.name}: {error}") from None


def choose_table(name: str, tables: Sequence[str], wanted: str | None) -> str:
    """Of an archive's files or a workbook's sheets: the one asked for, or the only likely one."""
    if wanted:
        found = [table for table in tables if wanted in (table, PurePosixPath(table).name)]
        if not found:
            raise unknown(f"table in {name}", wanted, tables)
        return found[0]
    likely = [table for table in tables if _MAIN_TABLE.search(PurePosixPath(table).name)] or tables
    if len(likely) != 1:
        listed = f": {', '.join(tables[:10])}; name one with --sheet" if tables else ""
        raise InputError(f"{name} holds {len(tables)} tables{listed}")
    return likely[0]


def as_utf8(file: File, encoding: str | None) -> tuple[bytes, str]:
    """The file's text in UTF-8, and the encoding that it had."""
    if encoding:
        try:
            return file.content.decode(encoding).removeprefix("\ufeff").encode(), encoding
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{file.name} is not {encoding}, as --encoding says: {error}"
            ) from None
    found = UnicodeDammit(file.content, user_encodings=["utf-8", "windows-1252", "latin-1"])
    if found.unicode_markup is None or "\0" in found.unicode_markup:
        raise InputError(f"{file.name} is not text; if it is, name its encoding with --encoding")
    return found.unicode_markup.encode(), found.original_encoding or "utf-8"


def _require_room(size: int, name: str) -> None:
    require_memory(size * BYTES_PER_BYTE, f"reading {name}", "use part of the file")
