"""A file's bytes, out of any archive, and its text."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from trainables.errors import InputError, unknown
from trainables.memory import require_memory

# Memory to read, number and split a file: for each byte of its text, or each of its cells.
BYTES_PER_BYTE, BYTES_PER_CELL = 8, 64
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAIN_TABLE = re.compile(r"rating|interaction|edge|\.inter$|^(links|network|adj)$", re.IGNORECASE)


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error("windows-1252", _as_windows_1252)


@dataclass
class File:
    name: str
    content: bytes
    # Columns that have one value for the whole file, which its folders' names give.
    partition: dict[str, str] = field(default_factory=dict)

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
                require_room(archive.getinfo(name).file_size * BYTES_PER_BYTE, name)
                return File(PurePosixPath(name).name, archive.read(name))
        size = path.stat().st_size
        require_room(size * BYTES_PER_BYTE, path.name)
        if suffix not in _COMPRESSED:
            return File(path.name, path.read_bytes())
        with path.open("rb") as packed, _COMPRESSED[suffix](packed) as stream:
            chunks: list[bytes] = []
            while chunk := stream.read(1 << 24):
                chunks.append(chunk)
                # The rest is taken to unpack half as well as the start, to refuse early.
                growth = (1 + size / packed.tell()) / 2 if size else 1
                require_room(sum(map(len, chunks)) * growth * BYTES_PER_BYTE, path.name)
        return File(path.stem, b"".join(chunks))
    except (
        OSError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise InputError(f"cannot read {path.name}: {error}") from None


def choose_table(
    name: str, tables: Sequence[str], wanted: str | None, usual: re.Pattern[str] = MAIN_TABLE
) -> str:
    """Of several files, sheets or matrices: the one asked for, or the only likely one."""
    if wanted:
        found = [t for t in tables if wanted in (t, PurePosixPath(t).name, PurePosixPath(t).stem)]
        if not found:
            raise unknown(f"table in {name}", wanted, tables)
        return wanted if wanted in found else found[0]
    likely = [table for table in tables if usual.search(PurePosixPath(table).name)] or tables
    if len(likely) != 1:
        listed = f": {', '.join(tables[:10])}; name one with --sheet" if tables else ""
        raise InputError(f"{name} holds {len(tables)} tables{listed}")
    return likely[0]


def as_utf8(file: File, encoding: str | None) -> tuple[bytes, bool]:
    """The text, and whether any stray byte in it was read as Windows-1252."""
    codec = encoding or json.detect_encoding(file.content)  # by the byte-order mark
    lenient = not encoding and codec.startswith("utf-8")
    if lenient and 0 in file.content:
        raise InputError(f"{file.name} is not text (it has a NUL); if it is, name its --encoding")
    try:
        text = file.content.decode(codec, "windows-1252" if lenient else "strict")
        utf8 = text.removeprefix("\ufeff").encode()
        return utf8, lenient and not file.content.endswith(utf8)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{file.name} is not {codec}; name its --encoding ({error})") from None


@contextmanager
def reading_as(form: str, name: str) -> Iterator[None]:
    """Around a library's reader, which may raise nearly anything for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error)[:200] or "it ends too soon"
        raise InputError(f"{name} cannot be read as {form}: {cause}") from None


def unzipped_size(file: File) -> int:
    """For formats that may be zip archives inside."""
    if not file.content.startswith(b"PK"):
        return len(file.content)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(file.content)).infolist())


def require_room(size: float, name: str) -> None:
    require_memory(size, f"reading {name}", "use part of the data")
