"""Reading, numbering and splitting large files, in each format."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.io
from scipy.sparse import csr_array, save_npz

from benchmarks.inputs import GENERATED, generate
from benchmarks.race import ROOT, Bench

_TIMED = """
import sys, time, pandas
from benchmarks import peak_memory
from trainables.data.load import load
from trainables.data.source import Source
before, started = peak_memory(), time.process_time()
{}
print([time.process_time() - started, peak_memory(), peak_memory() - before])
"""
_READERS = {
    "pandas": "pandas.read_csv(sys.argv[1], dtype={'userId': str, 'movieId': str})",
    "graphtune": "load(Source(location=sys.argv[1], min_rating=1), 'recommend').fingerprint",
}
_SIZES = ("sparse-1m", "sparse-10m")
_MATRIX_WIDTH = 100


def _timed(code: str, file: Path) -> list[float]:
    """CPU seconds, peak bytes, and peak bytes less those of the imports."""
    command = [sys.executable, "-c", _TIMED.format(code), file]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def reading(bench: Bench) -> None:
    """A ratings file of 1 and of 10 million rows, and the same pairs in other formats."""
    for name in _SIZES:
        pairs, rng = generate(*GENERATED[name]), np.random.default_rng(0)
        columns = {
            "userId": pairs[:, 0],
            "movieId": pairs[:, 1],
            "rating": rng.integers(1, 11, len(pairs)) / 2,
            "timestamp": rng.integers(10**9, 17 * 10**8, len(pairs)),
        }
        file = bench.scratch / f"{name}.csv"
        pyarrow.csv.write_csv(pa.table(columns), file)
        (theirs, *_), (ours, peak, _) = (_timed(code, file) for code in _READERS.values())
        print(
            f"reading {len(pairs):,} rows: graphtune {ours:.1f} s and {peak / 1e6:,.0f} MB, "
            f"pandas.read_csv {theirs:.1f} s; {ours / theirs:.1f} times as long",
            flush=True,
        )
    formats(bench.scratch, [name for name in _FORMATS if name not in _GRAPHS])


def _lines(file: Path, frame: pd.DataFrame, form: str, start: str = "", end: str = "") -> None:
    with file.open("w") as text:
        text.write(start)
        text.writelines(form % row + "\n" for row in frame.itertuples(index=False))
        text.write(end)


def _lists(frame: pd.DataFrame) -> dict[int, list[int]]:
    return frame.groupby("user")["item"].agg(list).to_dict()


def _write_lists(file: Path, frame: pd.DataFrame) -> None:
    rows = ([user, *items] for user, items in _lists(frame).items())
    file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


def _write_parts(folder: Path, frame: pd.DataFrame, suffix: str) -> None:
    folder.mkdir()
    for start in range(0, len(frame), 250_000):
        part = frame[start : start + 250_000]
        getattr(part, f"to_{suffix}")(folder / f"part-{start:09}.{suffix}", index=False)


def _sparse(frame: pd.DataFrame) -> csr_array:
    return csr_array((np.ones(len(frame)), (frame["user"], frame["item"])))


def _write_wide(file: Path, frame: pd.DataFrame) -> None:
    """As many cells as the others have pairs, a fifth of them filled."""
    filled = np.random.default_rng(0).random((len(frame) // _MATRIX_WIDTH, _MATRIX_WIDTH)) < 0.2
    pd.DataFrame(filled.astype(int)).add_prefix("i").to_csv(file, index_label="user")


def _write_features(file: Path, frame: pd.DataFrame) -> None:
    file.write_text(json.dumps(lists := _lists(frame)))
    nodes = np.array(list(lists))
    np.savetxt(f"{file}.edges", np.random.default_rng(0).choice(nodes, (len(nodes), 2)), "%d")


def _write_graph(file: Path, frame: pd.DataFrame) -> None:
    start, node, middle, edge, end = _GRAPHS[file.name]
    count = int(frame.max(axis=None)) + 1
    nodes = "".join(node.format(number) + "\n" for number in range(1, count + 1))
    _lines(file, frame + 1, edge, start.format(count) + nodes + middle, end)


# The text before the nodes, a node, the text before the edges, an edge, and the end.
_GRAPHS = {
    "graphml": (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="undirected">\n',
        '<node id="{}"/>',
        "",
        '<edge source="%d" target="%d"/>',
        "</graph></graphml>",
    ),
    "gml": ("graph [\n", "node [ id {} ]", "", "edge [ source %d target %d ]", "]"),
    "pajek": ("*Vertices {}\n", '{0} "n{0}"', "*Edges\n", "%d %d", ""),
}
_PAIRS, _EDGES = "location=sys.argv[1]), 'recommend'", "location=sys.argv[1]), 'link'"
# How each is written, and the end of the call that reads it.
_FORMATS = {
    "csv": (lambda file, frame: frame.to_csv(file, index=False), _PAIRS),
    "lists": (_write_lists, _PAIRS),
    "baskets": (_write_lists, f"layout='baskets', {_PAIRS}"),
    "jsonl": (lambda file, frame: _lines(file, frame, '{"user": %d, "item": %d}'), _PAIRS),
    "csv-parts": (lambda file, frame: _write_parts(file, frame, "csv"), _PAIRS),
    "parquet-parts": (lambda file, frame: _write_parts(file, frame, "parquet"), _PAIRS),
    "sparse.npz": (lambda file, frame: save_npz(file, _sparse(frame)), _PAIRS),
    "sparse.mat": (lambda file, frame: scipy.io.savemat(file, {"R": _sparse(frame)}), _PAIRS),
    "wide": (_write_wide, f"layout='matrix', {_PAIRS}"),
    "features": (_write_features, "features=sys.argv[1], location=sys.argv[1] + '.edges'), 'link'"),
    **dict.fromkeys(_GRAPHS, (_write_graph, _EDGES)),
}


def formats(scratch: Path, names: list[str], sizes: tuple[str, ...] = _SIZES) -> None:
    for size in sizes:
        frame = pd.DataFrame(generate(*GENERATED[size]), columns=["user", "item"])
        for name in names:
            (folder := scratch / "format").mkdir()
            write, call = _FORMATS[name]
            write(folder / name, frame)
            seconds, _, added = _timed(f"load(Source({call}).fingerprint", folder / name)
            print(f"{name}, {len(frame):,}: {seconds:.2f} s, {added / 1e6:,.0f} MB", flush=True)
            shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.reading", description=__doc__)
    parser.add_argument("formats", nargs="+", choices=list(_FORMATS))
    parser.add_argument("--sizes", nargs="+", choices=_SIZES, default=_SIZES)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        formats(Path(scratch), args.formats, args.sizes)
