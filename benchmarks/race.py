"""Contenders take turns, so that a machine whose speed drifts slows them all alike."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import inputs
from benchmarks.environments import python_for

ROOT = Path(__file__).parents[1]
# Keeps every library to one thread; RecBole cannot load without the last.
_VARIABLES = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "POLARS_MAX_THREADS",
        "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD",
    ],
    "1",
)
ONE_THREAD = os.environ | _VARIABLES


@dataclass(frozen=True)
class Bench:
    scratch: Path
    environments: Path
    peers: tuple[str, ...]
    device: str


class Contender:
    def __init__(
        self, bench: Bench, label: str, model: str, data: str, params: dict[str, Any]
    ) -> None:
        """A label is a contender's name, or `graphtune/BACKEND`."""
        name, _, backend = label.partition("/")
        params = params | {"backend": backend} if backend else params
        command = [python_for(name, bench.environments), "-m", "benchmarks.contenders", name, model]
        command += [str(inputs.saved(data, bench.scratch)), json.dumps(params), bench.device]
        self.label, self.peak_bytes = label, 0
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def time(self, steps: int, validations: int) -> float:
        assert self.process.stdout
        print(steps, validations, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            self.log.seek(0)
            raise SystemExit(f"{self.label} failed:\n{self.log.read()[-2000:]}")
        seconds, self.peak_bytes = json.loads(answer)
        return float(seconds)

    def close(self) -> None:
        self.process.communicate()
        self.log.close()


def race(
    contenders: list[Contender], steps: int, validations: int, rounds: int
) -> dict[str, float]:
    """Each contender's median seconds for the work, after one step or two to warm up."""
    for contender in contenders:
        contender.time(2, min(steps, validations, 1))
    times = [
        [contender.time(steps, validations) for contender in contenders] for _ in range(rounds)
    ]
    return {
        c.label: median(column)
        for c, column in zip(contenders, zip(*times, strict=True), strict=True)
    }
