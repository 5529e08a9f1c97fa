"""Whole commands, as users run them, on every core."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import psutil

from benchmarks.environments import python_for
from benchmarks.inputs import real
from benchmarks.race import ROOT, Bench
from trainables.data.load import load
from trainables.data.source import Source

_SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Run:
    result: dict[str, Any]
    seconds: float
    # The memory of the command and all its children, every half second.
    memory: list[int]


def command(*arguments: object, python: str = sys.executable, path: Path = ROOT) -> Run:
    """Runs the module of that name in `path`."""
    started, memory = time.perf_counter(), []
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        line = [python, "-m", *map(str, arguments)]
        # Ray's workers would otherwise import the installed package.
        variables = os.environ | {"PYTHONPATH": str(path)}
        process = subprocess.Popen(line, cwd=path, env=variables, stdout=out, stderr=log)
        while True:
            try:
                code = process.wait(0.5)
                break
            except subprocess.TimeoutExpired:
                memory.append(_memory(process.pid))
        seconds = time.perf_counter() - started
        out.seek(0), log.seek(0)
        if code:
            raise SystemExit(f"{' '.join(line)} failed:\n{log.read()[-3000:]}")
        last = out.read().strip().rpartition("\n")[2]
    return Run(json.loads(last) if last.startswith("{") else {}, seconds, memory)


def _memory(pid: int) -> int:
    try:
        parent = psutil.Process(pid)
        return sum(one.memory_info().rss for one in [parent, *parent.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def search(bench: Bench, model: str, data: object, *flags: object) -> tuple[Run, Path]:
    out = Path(tempfile.mkdtemp(prefix=f"{model}-{Path(str(data)).name}-", dir=bench.scratch))
    return command(
        "search.run", "--model", model, "--data", data, "--out", out, "--json", *flags
    ), out


def _over_seeds(bench: Bench, model: str, data: object, seconds: float) -> list[float]:
    scores = []
    for seed in _SEEDS:
        run, out = search(bench, model, data, "--time", f"{seconds:.0f}s", "--seed", seed)
        result = run.result
        scores.append(result["test"][result["metric"]])
        print(
            f"  {model} seed {seed}: {run.seconds:.1f} s, {sum(result['trials'].values())} trials, "
            f"validation {result['valid'][result['metric']]:.4f}, test {scores[-1]:.4f}; "
            f"{_use_of_cores(out)}; {closing_share(run)}",
            flush=True,
        )
    return scores


def _use_of_cores(out: Path) -> str:
    """From the first trial's start to the last one's end."""
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    storage = JournalStorage(JournalFileBackend(str(out / "journal.log")))
    trials = optuna.load_study(study_name="graphtune", storage=storage).trials
    records = [trial.user_attrs["record"] for trial in trials if trial.state.is_finished()]
    first = min(record["started"] for record in records)
    # The time of day at which the records' clock began: some trial ends almost without a wait.
    ends = [trial.datetime_complete.timestamp() for trial in trials if trial.datetime_complete]
    zero = min(end - r["started"] - r["seconds"] for end, r in zip(ends, records, strict=True))
    available = len(psutil.Process().cpu_affinity()) * (max(ends) - zero - first)
    busy = sum(record["seconds"] for record in records)
    return (
        f"first trial at {first:.1f} s, cores {busy / available:.1%} busy, "
        f"{1000 * (available - busy) / len(records):.0f} ms idle a trial"
    )


def closing_share(run: Run) -> str:
    """All that follows the trials, and the baselines' part of all cores' time."""
    seconds, cores = run.result["seconds"], len(psutil.Process().cpu_affinity())
    share = (run.seconds - seconds["trials"] + seconds["baselines"] / cores) / run.seconds
    return f"confirmation, baselines and report {share:.0%}"


def quality(bench: Bench) -> None:
    """Test scores of short searches, over three seeds."""
    split = real("movielens-small-split")
    for model, data, seconds in (
        ("ngcf", split, 120),
        ("lightgcn", split, 60),
    ):
        scores = _over_seeds(bench, model, data, seconds)
        print(
            f"{model}, {seconds} s: median {median(scores):.4f}, mean {mean(scores):.4f}",
            flush=True,
        )


def overhead(bench: Bench) -> None:
    """`--help`, reading data, and a search of many very short trials."""
    print(f"--help: {median(command('search.run', '--help').seconds for _ in range(5)):.2f} s")

    for location in ("movielens-small", str(real("gowalla"))):
        started = time.perf_counter()
        load(Source(location=location), "recommend")
        print(f"reading {Path(location).name}: {time.perf_counter() - started:.2f} s")
    run, out = search(bench, "gcn", "sample", "--trials", 400, "--set", "epochs=8")
    quarters = [max(run.memory[: len(run.memory) * n // 4]) / 1e6 for n in (2, 3, 4)]
    size = sum(file.stat().st_size for file in out.rglob("*"))
    print(
        f"400 trials of 8 epochs: {run.seconds:.1f} s; {_use_of_cores(out)}; peak memory by half, "
        f"three quarters and the end {', '.join(f'{mb:,.0f}' for mb in quarters)} MB; "
        f"folder {size / 1e6:.1f} MB",
        flush=True,
    )


def gowalla(bench: Bench) -> None:
    """LightGCN with the paper's settings: five epochs on the whole train file."""
    data = real("gowalla")
    run = command(
        "search.train",
        "--model",
        "lightgcn",
        "--data",
        data,
        "--set",
        "epochs=5",
        "--threads",
        1,
        "--json",
    )
    print(
        f"lightgcn gowalla, {run.result['best_epoch']} epochs and a refit: {run.seconds:.0f} s, "
        f"test recall@20 {run.result['test']['recall@20']:.4f}, "
        f"peak {max(run.memory) / 1e6:.0f} MB",
        flush=True,
    )


def warprec(bench: Bench) -> None:
    """WarpRec's 16-trial search, then ours with a tenth of its time. Takes over an hour."""
    split, python = real("movielens-small-split"), python_for("warprec", bench.environments)
    for model in ("lightgcn", "ngcf"):
        scratch = tempfile.mkdtemp(dir=bench.scratch)
        theirs = command("benchmarks.warprec_search", model, split, scratch, python=python).result
        print(
            f"warprec {model}: {theirs['seconds']:.0f} s, test {theirs['recall@20']:.4f}",
            flush=True,
        )
        ours = mean(_over_seeds(bench, model, split, theirs["seconds"] // 10))
        print(
            f"graphtune {model}: {theirs['seconds'] // 10:.0f} s, mean test {ours:.4f}", flush=True
        )
