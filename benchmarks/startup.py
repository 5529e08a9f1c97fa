"""How soon the first trial trains, and what each of the embedded Ray's patches is worth."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.race import ROOT, Bench

_ROUNDS = 3
# Prints when the first trial began to train, and then interrupts itself.
_PROGRAM = """
import contextlib, signal, sys, time
from search import api
from search.execution import embedded_ray

if sys.argv[1]:
    setattr(embedded_ray, sys.argv[1], contextlib.nullcontext)

class First(api.Callback):
    def on_trial_end(self, trial):
        print(time.time() - trial.seconds, flush=True)
        signal.raise_signal(signal.SIGINT)

api.search("lightgcn", "sample", out=sys.argv[2], trials=2, set={"epochs": 1}, callbacks=[First()])
"""


def _first_trial(bench: Bench, without: str) -> float:
    line = [sys.executable, "-c", _PROGRAM, without, tempfile.mkdtemp(dir=bench.scratch)]
    started = time.time()
    out = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return float(out.split()[0]) - started


def patches(bench: Bench) -> None:
    """Seconds from the command to the first trial, with each speed patch and without it."""
    names = ["", "ready_workers", "no_monitors"]
    rounds = [[_first_trial(bench, name) for name in names] for _ in range(_ROUNDS)]
    for name, times in zip(names, zip(*rounds, strict=True), strict=True):
        label = f"without '{name}'" if name else "as it is"
        print(f"{label}: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})", flush=True)
