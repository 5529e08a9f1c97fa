"""The download code, against a server of our own on the loopback address."""

import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from trainables.data.datasets.download import UnavailableError, fetch
from trainables.data.datasets.registry import PUBLIC, Public
from trainables.data.load import load
from trainables.data.source import Source
from trainables.errors import InputError

FILES = {"a.txt": b"first", "b.txt": b"second"}


@pytest.fixture
def site(tmp_path, monkeypatch, no_data):
    root = tmp_path / "site"
    root.mkdir()
    with zipfile.ZipFile(root / "set.zip", "w") as archive:
        for name, content in FILES.items():
            (root / name).write_bytes(content)
            archive.writestr(f"set/{name}", content)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    for name, path in (("loose", ""), ("zipped", "set.zip")):
        url = f"http://127.0.0.1:{server.server_port}/{path}"
        monkeypatch.setitem(PUBLIC, name, Public(task="link", url=url, sha256=hashes))
    monkeypatch.delenv("GRAPHTUNE_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield root
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["loose", "zipped"])
def test_downloads_once(name, site, monkeypatch):
    assert fetch(name) == FILES
    monkeypatch.setenv("GRAPHTUNE_OFFLINE", "1")
    assert fetch(name) == FILES


@pytest.mark.parametrize(
    ("name", "file", "message"), [("loose", "b.txt", "SHA-256"), ("zipped", "set.zip", "zip")]
)
def test_a_changed_download_is_refused_and_not_kept(name, file, message, site, tmp_path):
    (site / file).write_bytes(b"something else")
    with pytest.raises(UnavailableError, match=message):
        fetch(name)
    assert not list((tmp_path / "cache" / name).iterdir())


def test_a_published_split_is_known_by_its_pairs(site, monkeypatch, tmp_path):
    """Whatever the order in a copy of it, and also if that is packed."""
    lists = {
        "train.txt": [[user, *((user + n) % 30 for n in range(3, 15))] for user in range(40)],
        "test.txt": [[user, user % 30, (user + 1) % 30] for user in range(40)],
    }
    hashes = {}
    for file, lines in lists.items():
        words = [list(map(str, line)) for line in lines]
        ordered = sorted(" ".join([line[0], *sorted(line[1:])]) + "\n" for line in words)
        hashes[file] = hashlib.sha256("".join(ordered).encode()).hexdigest()
        (site / file).write_text("".join(" ".join(line) + " \r\n" for line in words[::-1]))
    public = Public(task="recommend", url=PUBLIC["loose"].url, sha256=hashes, lists=True)
    monkeypatch.setitem(PUBLIC, "gowalla", public)
    named = load(Source(location="gowalla"), "recommend")
    assert named.given and named.carved and len(named.test.pairs) == 80
    folder = load(Source(location=str(site), layout="lists"), "recommend")
    assert named.fingerprint == folder.fingerprint
    with pytest.raises(InputError, match="--split does not apply"):
        load(Source(location="gowalla", split="user"), "recommend")

    (copy := tmp_path / "copies" / "gowalla").mkdir(parents=True)
    monkeypatch.setenv("GRAPHTUNE_DATA", str(copy.parent))
    for file in lists:
        (copy / f"{file}.gz").write_bytes(gzip.compress((site / file).read_bytes() + b"7 29\n"))
    with pytest.raises(InputError, match="SHA-256"):
        fetch("gowalla")


@pytest.mark.parametrize(("name", "tested"), [("gowalla", 217_242), ("yelp2018", 324_147)])
def test_the_papers_splits_have_their_names(name, tested, real_data):
    assert len(load(Source(location=name), "recommend").test.pairs) == tested


def test_a_missing_download_is_a_message(site):
    (site / "a.txt").unlink()
    with pytest.raises(UnavailableError, match="404"):
        fetch("loose")


def test_offline_forbids_the_download(site, monkeypatch):
    monkeypatch.setenv("GRAPHTUNE_OFFLINE", "1")
    with pytest.raises(UnavailableError, match="GRAPHTUNE_OFFLINE"):
        fetch("loose")


def test_the_data_folder_comes_first_and_is_checked_too(site, tmp_path, monkeypatch):
    fetch("loose")
    site.rename(tmp_path / "loose")
    (tmp_path / "loose" / "a.txt").write_bytes(b"edited")
    monkeypatch.setenv("GRAPHTUNE_DATA", str(tmp_path))
    with pytest.raises(InputError, match="not the published file") as caught:
        fetch("loose")
    assert not isinstance(caught.value, UnavailableError)


def test_public_sets_come_over_tls():
    assert all(public.url.startswith("https://") for public in PUBLIC.values())
