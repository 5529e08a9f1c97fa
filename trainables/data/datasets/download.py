"""Public data sets: found on disk or downloaded, and always checked against their hashes."""

import hashlib
import os
import tempfile
import zipfile
from pathlib import Path

import pooch

from trainables.data.datasets.registry import PUBLIC, Public
from trainables.data.readers.archive import open_file
from trainables.errors import InputError


class UnavailableError(InputError):
    """A public data set is not on this machine and cannot be downloaded."""


def fetch(name: str) -> dict[str, bytes]:
    """The set's files: from `$GRAPHTUNE_DATA/NAME`, else the user's cache, else the web."""
    public = PUBLIC[name]
    cache = Path(pooch.os_cache("graphtune"), name)
    folders = [Path(root, name)] if (root := os.environ.get("GRAPHTUNE_DATA")) else []
    for folder in [*folders, cache]:
        paths = {file: _plain_or_packed(folder / file) for file in public.sha256}
        if all(path.is_file() for path in paths.values()):
            files = {file: open_file(path).content for file, path in paths.items()}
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


def _plain_or_packed(path: Path) -> Path:
    return path if path.is_file() else path.with_name(f"{path.name}.gz")


def _download(public: Public, scratch: Path) -> dict[str, bytes]:
    def get(url: str) -> Path:
        pooch.HTTPDownloader(timeout=10)(url, str(scratch / "download"), None)
        return scratch / "download"

    if not public.url.endswith(".zip"):
        return {file: get(public.url + file).read_bytes() for file in public.sha256}
    with zipfile.ZipFile(get(public.url)) as archive:
        return {file: archive.read(f"{Path(public.url).stem}/{file}") for file in public.sha256}


def _checked(files: dict[str, bytes], public: Public, origin: str) -> dict[str, bytes]:
    if public.lists:
        files = {file: _in_order(content) for file, content in files.items()}
    for file, content in files.items():
        if hashlib.sha256(content).hexdigest() != public.sha256[file]:
            raise InputError(f"{file} in {origin} is not the published file: its SHA-256 differs")
    return files


def _in_order(lists: bytes) -> bytes:
    """Copies of such a file differ in their spaces, line ends and order, and not in their pairs."""
    lines = (line.split() for line in lists.splitlines())
    return b"".join(
        sorted(b" ".join([ids[0], *sorted(ids[1:])]) + b"\n" for ids in lines if ids[1:])
    )
