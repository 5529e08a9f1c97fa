"""Reading, numbering and splitting a large CSV file, beside `pandas.read_csv` alone."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.inputs import GENERATED, generate
from benchmarks.race import ROOT, Bench

_TIMED = """
import sys, time, pandas
from benchmarks import peak_memory
from trainables.data.load import load
from trainables.data.source import Source
started = time.perf_counter()
{}
print([time.perf_counter() - started, peak_memory()])
"""
_READERS = {
    "pandas": "pandas.read_csv(sys.argv[1], dtype={'userId': str, 'movieId': str})",
    "graphtune": "load(Source(location=sys.argv[1], min_rating=1), 'recommend').fingerprint",
}


def reading(bench: Bench) -> None:
    """A ratings file of 1 and of 10 million rows."""
    for name in ("sparse-1m", "sparse-10m"):
        pairs, rng = generate(*GENERATED[name]), np.random.default_rng(0)
        columns = {
            "userId": pairs[:, 0],
            "movieId": pairs[:, 1],
            "rating": rng.integers(1, 11, len(pairs)) / 2,
            "timestamp": rng.integers(10**9, 17 * 10**8, len(pairs)),
        }
        file = bench.scratch / f"{name}.csv"
        pyarrow.csv.write_csv(pa.table(columns), file)
        (theirs, _), (ours, peak) = (
            json.loads(
                subprocess.check_output([sys.executable, "-c", _TIMED.format(code), file], cwd=ROOT)
            )
            for code in _READERS.values()
        )
        print(
            f"reading {len(pairs):,} rows: graphtune {ours:.1f} s and {peak / 1e6:,.0f} MB, "
            f"pandas.read_csv {theirs:.1f} s; {ours / theirs:.1f} times as long",
            flush=True,
        )
