"""Public data sets: found on disk or downloaded, and always checked against their hashes."""

import hashlib
import os
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from trainables.data.parts import Task
from trainables.errors import InputError

_PLANETOID = (
    "https://raw.githubusercontent.com/kimiyoung/planetoid/"
    "af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/"
)


class UnavailableError(InputError):
    """A public data set is not on this machine and cannot be downloaded."""


@dataclass(frozen=True, kw_only=True)
class Public:
    task: Task
    # A folder that holds the files, or a zip archive with them in a folder of its own name.
    url: str
    sha256: dict[str, str]
    min_rating: float | None = None


PUBLIC = {
    "movielens-small": Public(
        task="recommend",
        url="https://files.grouplens.org/datasets/movielens/ml-latest-small.zip",
        sha256={"ratings.csv": "aa289ca83157595d0df6aea1be6a4ded676ddc4385472e8313a8ed9805352646"},
        min_rating=4,
    ),
    "citeseer": Public(
        task="link",
        url=_PLANETOID,
        sha256={
            "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
            "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
            "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
            "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
        },
    ),
    "cora": Public(
        task="link",
        url=_PLANETOID,
        sha256={
            "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
        },
    ),
}


def fetch(name: str) -> dict[str, bytes]:
    """The set's files: from `$GRAPHTUNE_DATA/NAME`, else the user's cache, else the web."""
    public = PUBLIC[name]
    cache = Path(pooch.os_cache("graphtune"), name)
    folders = [Path(root, name)] if (root := os.environ.get("GRAPHTUNE_DATA")) else []
    for folder in [*folders, cache]:
        if all((folder / file).is_file() for file in public.sha256):
            files = {file: (folder / file).read_bytes() for file in public.sha256}
            return _checked(files, public, str(folder))
    if os.environ.get("GRAPHTUNE_OFFLINE", "") not in ("", "0"):
        raise UnavailableError(f"{name} is not on this machine, and GRAPHTUNE_OFFLINE is set")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            files = _checked(_download(public, Path(scratch)), public, public.url)
            for file, content in files.items():
                Path(scratch, file).write_bytes(content)
                Path(scratch, file).replace(cache / file)
    except (OSError, KeyError, zipfile.BadZipFile, InputError) as error:
        raise UnavailableError(f"{name} could not be downloaded: {error}") from None
    return files


def _download(public: Public, scratch: Path) -> dict[str, bytes]:
    def get(url: str) -> Path:
        pooch.HTTPDownloader(timeout=10)(url, str(scratch / "download"), None)
        return scratch / "download"

    if not public.url.endswith(".zip"):
        return {file: get(public.url + file).read_bytes() for file in public.sha256}
    with zipfile.ZipFile(get(public.url)) as archive:
        return {file: archive.read(f"{Path(public.url).stem}/{file}") for file in public.sha256}


def _checked(files: dict[str, bytes], public: Public, origin: str) -> dict[str, bytes]:
    for file, content in files.items():
        if hashlib.sha256(content).hexdigest() != public.sha256[file]:
            raise InputError(f"{file} in {origin} is not the published file: its SHA-256 differs")
    return files
