"""Seconds to a fixed validation score, for each model's leading preset, beside an earlier commit.

The score is 98% of the best that the earlier commit reaches. Both commits train on the same split
and are scored by this one's evaluator. Times are one thread's CPU seconds to build and train.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.inputs import real
from benchmarks.race import ROOT, Bench
from trainables import runtime
from trainables.data.dataset import HeldOut, Interactions
from trainables.data.load import load
from trainables.data.source import Source
from trainables.evaluation.evaluator import evaluator
from trainables.evaluation.metrics import Metric
from trainables.scoring import Dot

EARLIER = "ce059d5"
MODELS = ("lightgcn", "ngcf", "mf", "xsimgcl")
DATA = ("movielens-small-split", "amazon-beauty", "amazon-electronics", "gowalla", "yelp2018")
SHARE = 0.98
_USERS = 5000
# Each validation comes after this many times the steps of the one before.
_GROWTH = 1.2
# At each validation: the steps taken, their seconds, and the score.
Curve = list[tuple[int, float, float]]


def best_of(curve: Curve) -> float:
    return max((score for *_, score in curve), default=0.0)


def seconds_to(curve: Curve, target: float) -> float | None:
    """Interpolated between the validations on either side; None if it never gets there."""
    for index, (_, seconds, score) in enumerate(curve):
        if score >= target:
            _, earlier, lower = curve[max(0, index - 1)]
            return float(np.interp(target, [lower, score], [earlier, seconds]))
    return None


def has_levelled(curve: Curve) -> bool:
    """Three validations, which is the last 40% of the steps, have gained under 0.3%."""
    return len(curve) > 8 and best_of(curve) < 1.003 * best_of(curve[:-3])


def sample_validator(data: Interactions, count: int = _USERS) -> Callable[[Dot], float]:
    """Recall@20 of a fixed sample of the validation users."""
    pairs, metric = data.valid.pairs, Metric.parse("recommend", "recall@20")
    users = np.random.default_rng(0).permutation(np.unique(pairs[:, 0]))[:count]
    held = HeldOut(pairs[np.isin(pairs[:, 0], users)])
    evaluate = evaluator(data, held, metric, torch.device("cpu"), data.train)
    return lambda scorer: evaluate(scorer).scores[metric.name]


@dataclass(frozen=True, kw_only=True)
class Race:
    model: str
    data: str
    earlier: str = EARLIER
    preset: int = 0
    seed: int = 0
    # No training goes on after this many seconds.
    limit: float = 600


class Training:
    """A preset in training, in a process that runs the code in `tree`."""

    def __init__(self, race: Race, tree: Path, scratch: Path) -> None:
        self.curve: Curve = []
        self.steps, self.seconds, self.vectors = 0, 0.0, scratch / "vectors.npz"
        arguments = [tree, scratch / "data.npz", self.vectors, race.model, race.preset, race.seed]
        self.process = subprocess.Popen(
            [sys.executable, "-P", ROOT / "benchmarks/preset_trainer.py", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def advance(self, validate: Callable[[Dot], float]) -> None:
        assert self.process.stdout
        self.steps = max(16, round(self.steps * _GROWTH))
        print(self.steps, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise SystemExit("a training failed")
        self.seconds = float(answer)
        with np.load(self.vectors) as sides:
            score = validate(Dot(*map(torch.from_numpy, sides.values())))
        self.curve.append((self.steps, self.seconds, score))

    def close(self) -> None:
        self.process.communicate()


def unpacked(commit: str, scratch: Path) -> Path:
    if not (tree := scratch / commit).exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return tree


def run(race: Race, scratch: Path) -> None:
    """The earlier commit's best is kept in `.curves/`, so later runs stop it at the target."""
    data = load(Source(location=str(real(race.data))), "recommend").training
    assert isinstance(data, Interactions)
    np.savez(scratch / "data.npz", train=data.train, shape=(data.users, data.items))
    validate = sample_validator(data)
    kept = ROOT / ".curves" / f"{'-'.join(map(str, vars(race).values())).replace('/', '-')}.json"
    known: Curve = json.loads(kept.read_text()) if kept.exists() else []

    def goes_on(one: Training) -> bool:
        arrived = known and one is then and best_of(one.curve) >= SHARE * best_of(known)
        return not (arrived or has_levelled(one.curve) or one.seconds > race.limit)

    with (
        closing(Training(race, unpacked(race.earlier, scratch), scratch)) as then,
        closing(Training(race, ROOT, scratch)) as now,
    ):
        # They take turns, so that a machine whose speed drifts slows both alike.
        while going := list(filter(goes_on, (then, now))):
            min(going, key=lambda one: one.seconds).advance(validate)
    if not known:
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(known := then.curve))
    _report(race, known, then.curve, now.curve)


def _report(race: Race, whole: Curve, then: Curve, now: Curve) -> None:
    def best(curve: Curve) -> str:
        return f"{best_of(curve):.4f}" + ("" if has_levelled(curve) else " (cut short)")

    target = SHARE * best_of(whole)
    before = seconds_to(then, target)

    def beside(seconds: float | None) -> str:
        ratio = f", {before / seconds:.1f}x" if before and seconds else ""
        return f"{seconds:.1f} s{ratio}" if seconds else "never"

    print(
        f"{race.model}, {race.data}: best {best(now)}, {race.earlier} {best(whole)}; "
        f"to {target:.4f}: {race.earlier} {f'{before:.1f} s' if before else 'never'}, "
        f"now {beside(seconds_to(now, target))}; "
        f"to {SHARE:.0%} of its own best: {beside(seconds_to(now, SHARE * best_of(now)))}",
        flush=True,
    )


def compare(scratch: Path, models: Sequence[str], data: Sequence[str], **options: object) -> None:
    runtime.configure(1)
    for name in data:
        for model in models:
            run(Race(model=model, data=name, **options), scratch)


def presets(bench: Bench) -> None:
    """Seconds to a fixed validation score for the leading presets, beside an earlier commit."""
    compare(bench.scratch, MODELS, DATA)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.presets", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--data", nargs="+", default=DATA, help="names in $GRAPHTUNE_DATA")
    parser.add_argument("--earlier", default=Race.earlier, metavar="COMMIT")
    parser.add_argument("--preset", type=int, default=Race.preset, help="0 is the leading one")
    parser.add_argument("--seed", type=int, default=Race.seed)
    parser.add_argument("--limit", type=int, default=Race.limit, help="seconds for a training")
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), **vars(parser.parse_args()))
