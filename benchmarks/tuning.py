"""Test Recall@20 against time, beside an earlier commit and irspack's own tuning.

The rivals get the whole time, and graphtune a fifth of it and more. Its presets are those that
`portfolio.py` chooses without the set, and it is also run with those presets alone.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.environments import python_for
from benchmarks.inputs import real
from benchmarks.portfolio import chosen_without
from benchmarks.presets import EARLIER, unpacked
from benchmarks.race import ROOT, Bench
from benchmarks.searches import Run, command
from trainables.data.load import load
from trainables.data.source import Source

DATA = ("amazon-beauty", "amazon-electronics", "gowalla", "yelp2018")
_RIVALS_SECONDS = 300
_WITH_PRESETS = """
import json, sys, time
started = time.time()
sys.path.insert(0, {root!r})
from search import run
from trainables.models import find_model
find_model("lightgcn").Params.presets = tuple(json.loads(sys.argv[1]))
flags = sys.argv[2:]
at = flags.index("--time") + 1  # a search counts the import of torch, which is over by now
flags[at] = str(round(float(flags[at].removesuffix("s")) - (time.time() - started))) + "s"
sys.exit(run.main(flags))
"""


def _flags(bench: Bench, name: str, seconds: int, *more: object) -> list[object]:
    out = tempfile.mkdtemp(prefix=f"{name}-", dir=bench.scratch)
    data = ["--data", real(name), "--time", f"{seconds}s"]
    return ["--model", "lightgcn", *data, "--out", out, "--json", *more]


def _show(who: str, run: Run) -> None:
    count, score = sum(run.result["trials"].values()), run.result["test"]["recall@20"]
    print(f"  {who}: {run.seconds:.0f} s, {count} configurations, {score:.4f}", flush=True)


def ours(bench: Bench, name: str, seconds: Sequence[int], seeds: int, alone: bool) -> None:
    presets = chosen_without("lightgcn", name)
    (bench.scratch / "with_presets.py").write_text(_WITH_PRESETS.format(root=str(ROOT)))

    def search(limit: int, *more: object) -> Run:
        flags = _flags(bench, name, limit, *more)
        return command("with_presets", json.dumps(presets), *flags, path=bench.scratch)

    for limit in seconds:
        for seed in range(seeds):
            _show(f"graphtune, seed {seed}", search(limit, "--seed", seed))
    if alone:  # the published default is one more configuration
        _show("its presets alone", search(seconds[0], "--trials", len(presets) + 1))


def earlier(bench: Bench, name: str, seconds: int) -> None:
    tree = unpacked(EARLIER, bench.scratch)
    _show(EARLIER, command("search.run", *_flags(bench, name, seconds), path=tree))


def irspack(bench: Bench, name: str, seconds: int) -> None:
    dataset, file = load(Source(location=str(real(name))), "recommend"), bench.scratch / "split.npz"
    data = dataset.training
    parts = {"train": data.train, "valid": data.valid.pairs, "test": dataset.test.pairs}
    np.savez(file, shape=np.concatenate([*parts.values()]).max(0) + 1, **parts)
    python = python_for("irspack", bench.environments)
    found = command("benchmarks.irspack_search", file, seconds, python=python).result
    print(
        f"  irspack: {found['seconds']:.0f} s, {found['trials']} configurations, "
        f"{found['recall@20']:.4f} by its {found['model']}",
        flush=True,
    )


def tuning(bench: Bench) -> None:
    """Test score against time, beside an earlier commit and irspack. Takes hours."""
    seconds = _RIVALS_SECONDS
    for name in DATA:
        print(name, flush=True)
        earlier(bench, name, seconds)
        irspack(bench, name, seconds)
        ours(bench, name, [seconds // 5, seconds], seeds=1, alone=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("who", choices=("ours", "earlier", "irspack"))
    parser.add_argument("data", choices=DATA)
    parser.add_argument("seconds", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="also run our presets alone")
    parser.add_argument("--environments", type=Path, default=ROOT / ".peers")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the folders there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((args.keep or Path(scratch)).absolute(), args.environments, (), "cpu")
        bench.scratch.mkdir(parents=True, exist_ok=True)
        if args.who == "ours":
            ours(bench, args.data, [args.seconds], args.seeds, args.alone)
        else:
            (earlier if args.who == "earlier" else irspack)(bench, args.data, args.seconds)
