"""What a folder holds: a given split, or the parts of one table."""

import re
from collections import defaultdict
from pathlib import Path

from trainables.data.readers.archive import choose_table
from trainables.errors import InputError

_WORDS = {
    "train": ("train", "training", "base"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}
_PART_OF = {word: part for part, words in _WORDS.items() for word in words}
_WORD = re.compile(rf"(?<![a-z])({'|'.join(_PART_OF)})(?![a-z])")
_PLAIN_WORDS = {"train", "valid", "val", "validation", "test"}
# How writers number the parts of a table: train-00000-of-00002, part-00000-<uuid>-c000.
_SHARD = re.compile(r"(?<=\*)[-_.]\d{3,}(-of-\d+)?(-[0-9a-f]{8,})?")
_NUMBERING = re.compile(r"[0-9a-f]{8}[0-9a-f-]*|\d+|(?<=^x)[a-z]{2}$|(?<=[-_.])a[a-z]$")
_NO_DATA = re.compile(r"readme|licen[cs]e|.*\.(md|crc)$", re.IGNORECASE)


def find_split(folder: Path, wanted: str | None) -> tuple[dict[str, list[Path]], bool]:
    """The files of train, validation and test, and whether `wanted` chose among splits."""
    splits: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    # train.csv, train.csv.gz and RecBole's name.train.inter need not be named alike.
    for entry in filter(Path.is_file, entries(folder)):
        for word in _PLAIN_WORDS.intersection(entry.name.lower().split(".")):
            splits[""][_PART_OF[word]].append(entry)
    found = splits.pop("", {})
    if {"train", "test"} <= found.keys() and max(map(len, found.values())) == 1:
        return {part: found[part] for part in _WORDS if part in found}, False

    for entry in entries(folder):
        if words := list(_WORD.finditer(name := entry.name.lower())):
            pattern = _SHARD.sub("", f"{name[: words[-1].start()]}*{name[words[-1].end() :]}")
            splits[pattern][_PART_OF[words[-1][0]]].append(entry)
    whole = {one["train"][0].name: one for one in splits.values() if {"train", "test"} <= {*one}}
    if whole:
        found = whole[choose_table(str(folder), list(whole), wanted if len(whole) > 1 else None)]
        return {
            part: find_parts(found[part][0]) if found[part][0].is_dir() else found[part]
            for part in _WORDS
            if part in found
        }, len(whole) > 1
    if present := {part for parts in splits.values() for part in parts} & {"train", "test"}:
        missing = {"train", "test"} - present
        problem = f"no {min(missing)}.* file" if missing else "no train and test files named alike"
        raise InputError(
            f"{folder} has {problem}: a split folder holds train.* and test.*; "
            "to split one file, give that file's path"
        )
    return {}, False


def part_named(name: str) -> str | None:
    """The part of a split that a file's name ends on."""
    words = _WORD.findall(name.lower())
    return _PART_OF[words[-1]] if words else None


def find_parts(folder: Path) -> list[Path]:
    """The files of one table: their names differ only in their numbers."""
    files = _files(folder)
    if len({_NUMBERING.sub("", file.name.lower()) for file in files}) != 1:
        listed = ", ".join(file.name for file in files[:5]) + ", ..." * (len(files) > 5)
        raise InputError(
            f"{folder} has no train.* and test.* files, nor the numbered parts of one table"
            + (f"; give the path of one of its files: {listed}" if files else "")
        )
    return files


def partition(file: Path, folder: Path) -> dict[str, str]:
    """The columns that Hive, Spark and Arrow keep in folders' names, as in event=view/."""
    names = file.relative_to(folder).parent.parts
    return dict(name.split("=", 1) for name in names if "=" in name)


def _files(folder: Path) -> list[Path]:
    return [
        file
        for entry in entries(folder)
        if entry.is_file() or ("=" in entry.name and entry.is_dir() and not entry.is_symlink())
        for file in ([entry] if entry.is_file() else _files(entry))
    ]


def entries(folder: Path) -> list[Path]:
    """Without hidden files, markers such as _SUCCESS, and notes."""
    return sorted(e for e in folder.iterdir() if e.name[0].isalnum() and not _NO_DATA.match(e.name))
