"""Time graphtune beside its peers, and print the ratios. Real data is read from $GRAPHTUNE_DATA."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks import presets, reading, records, searches, serving, training, training_free, weekly
from benchmarks.race import ROOT, Bench

_PEERS = ("pyg", "recbole", "warprec")


def gpu(bench: Bench) -> None:
    """The CUDA tests, then steps beside PyG's on the GPU. Needs neither Ray nor Optuna."""
    if not torch.cuda.is_available():
        raise SystemExit("this machine has no CUDA device")
    files = [
        f"tests/trainables/test_{name}.py"
        for name in ("equations", "contract", "metrics", "sampling")
    ]
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", *files], cwd=ROOT)
    print(torch.cuda.get_device_name(), flush=True)
    for suite in (training.steps, training.backends):
        suite(replace(bench, peers=("pyg",), device="cuda"))
    sys.exit(tests.returncode)


_USUAL = [training.steps, training.shapes, training.backends, training.scale]
_USUAL += [reading.reading, searches.overhead, searches.gowalla, searches.quality]
_LONG = [searches.warprec, records.movielens, records.links, gpu]
_LONG += [records.published_splits, records.ngcf_on_gowalla, training_free.training_free]
_LONG += [records.structure, records.link_lists, records.given_non_edges]
_LONG += [presets.presets, serving.histories, serving.all_lists, weekly.weekly]
# These import Ray or Optuna, which the `gpu` suite does without.
if find_spec("ray") and find_spec("optuna"):
    from benchmarks import driver, soak, startup, tuning

    _USUAL += [driver.driver, startup.patches]
    _LONG += [soak.soak, tuning.tuning]
SUITES = {suite.__name__: suite for suite in [*_USUAL, *_LONG]}

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description=__doc__,
    epilog="suites:\n"
    + "\n".join(f"  {name:<15} {suite.__doc__}" for name, suite in SUITES.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("suites", nargs="*", help="default: those above warprec")
parser.add_argument("--peers", nargs="*", choices=_PEERS, default=_PEERS)
parser.add_argument(
    "--environments", type=Path, default=ROOT / ".peers", help="where the peers are installed"
)
parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the searches' folders there")
args = parser.parse_args()
if unknown := set(args.suites) - SUITES.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")
with tempfile.TemporaryDirectory() as scratch:
    folder = (args.keep or Path(scratch)).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for suite in [SUITES[name] for name in args.suites] or _USUAL:
        suite(Bench(folder, args.environments, tuple(args.peers), "cpu"))
