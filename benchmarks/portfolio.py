"""Chooses a model's presets over many data sets, and judges them with each set left out in turn.

On each set a short local search improves on some common starts. Every set's best is then tried on
all the others, and presets are taken greedily: each is the one that most lowers the mean regret.
Only validation is scored. Runs are kept in `.curves/`, so a second command costs nothing.
"""

import argparse
import json
import time
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from benchmarks.inputs import real
from benchmarks.race import ROOT
from search.config.space import WIDTH, Space
from search.storage.study import quiet_optuna
from search.storage.trial import Trial
from search.tuning.sampler import Sampler
from trainables import runtime
from trainables.data.dataset import Interactions
from trainables.data.load import load
from trainables.data.source import Source
from trainables.evaluation.users import users_within
from trainables.models import find_model
from trainables.training.scorer_tuning import climb
from trainables.training.trainer import Recipe, Trainer

Point = dict[str, Any]
# For each set, each candidate's score as a share of the set's best.
Table = Mapping[str, Sequence[float]]

SETS = (
    "movielens-small-split",
    "samples/filmtrust.txt",
    "samples/lastfm-plays.dat",
    "amazon-beauty",
    "amazon-electronics",
    "douban-book",
    "gowalla",
    "yelp2018",
)
PRESETS = 5
# Of each set's local search.
_SEARCH_SECONDS = {"lightgcn": 75, "ngcf": 50}
_SOFTMAX = {"loss": "softmax", "negatives": 128, "negative_groups": 64, "sampling": "pairs"}
_SOFTMAX |= {"lr_halving": 400, "adam_beta1": 0.6, "batch_size": 32768}
_LIGHT = _SOFTMAX | {"l2": 1e-5, "lr": 0.06, "receiver_power": 0.6, "sender_power": 0.3}
_LIGHT |= {"own_weight": 0.0}
_DEEP = _SOFTMAX | {"layers": 1, "l2": 1e-4, "dropout": 0.2, "lr": 0.02, "smoothing": 4}
_SMALL = {"batch_size": 8192, "dropout": 0.3}
STARTS: dict[str, list[Point]] = {
    "lightgcn": [
        _LIGHT,
        _LIGHT | {"temperature": 0.13, "dropout": 0.15, "layers": 2},
        _LIGHT | _SMALL | {"temperature": 0.2},
        _LIGHT | _SMALL | {"temperature": 0.3},
        {"layers": 2, "l2": 1e-3, "dropout": 0.2, "lr": 0.035, "batch_size": 16384},
        {"layers": 4, "l2": 3e-4, "lr": 0.03, "batch_size": 16384, "sampling": "pairs"},
    ],
    "ngcf": [
        _DEEP,
        _DEEP | _SMALL | {"temperature": 0.2},
        {"layers": 1, "l2": 1e-2, "edge_dropout": 0.3, "lr": 0.015} | _SMALL,
    ],
}


@cache
def _data(name: str) -> Interactions:
    data = load(Source(location=str(real(name))), "recommend").training
    assert isinstance(data, Interactions)
    return data


def _seconds(name: str) -> float:
    """A run's CPU time: about that of 100 LightGCN steps, 64 wide."""
    return 1.5 + 15e-6 * len(_data(name).train)


class Runs:
    """Short trainings of one model, 64 wide, with the scorer tuned as a search would."""

    def __init__(self, model: str) -> None:
        self.model, kind = model, find_model(model)
        scorer = kind.Params.in_scorer()
        self.space = Space.build(kind.Params, {WIDTH: 64, "averaging": True}, in_scorer=scorer)
        self.file = ROOT / ".curves" / f"portfolio-{model}.jsonl"
        self.file.parent.mkdir(exist_ok=True)
        self.file.touch()

    def score(self, name: str, point: Point) -> tuple[float, Point]:
        """Its best validation score, and the point with the scorer's values that gave it."""
        key = f"{name} {self.space.name_of(point)}"
        for line in map(json.loads, self.file.read_text().splitlines()):
            if line[0] == key:
                return line[1], line[2]
        found = self._train(name, self.space.point(point))
        with self.file.open("a") as file:
            print(json.dumps([key, *found]), file=file)
        return found

    def improved(self, name: str, seconds: float) -> Point:
        """The best point of a local search of about this long on one set."""
        sampler = Sampler(self.space, 0, lambda _: 0)
        tried: list[tuple[float, Point]] = []
        starts = STARTS[self.model]
        for number in range(len(starts) + round(seconds / _seconds(name))):
            best = max(tried, key=lambda one: one[0], default=(0, {}))[1]
            point = starts[number] if number < len(starts) else sampler.draw(number, best)
            tried.append(found := self.score(name, point))
            trial = Trial(number=number, model=self.model, params=found[1], level_score=found[0])
            sampler.note(trial)
            sampler.learn(trial)
        return max(tried, key=lambda one: one[0])[1]

    def _train(self, name: str, point: Point) -> tuple[float, Point]:
        data = _data(name)
        users = users_within(0.3, data, data.valid)
        recipe = Recipe(
            model=self.model, params=point, metric="recall@20", seed=0, valid_users=users
        )
        trainer = Trainer(recipe, data, clock=time.process_time)
        for share in (0.3, 0.6, 1):
            until = share * _seconds(name)
            trainer.train(trainer.last_step, lambda until=until: trainer.train_seconds >= until)
            trainer.validate()
        assert trainer.best
        ranges = {n: one for n, one in self.space.in_scorer.items() if n in point}
        scores = [trainer.best.score]

        def score_at(values: dict[str, float]) -> float:
            scores.append(trainer.rescore(values).score)
            return scores[-1]

        tuned = climb({n: point[n] for n in ranges}, scores[0], ranges, score_at, lambda: False)
        return max(scores), point | tuned


def regret(table: Table, chosen: Sequence[int]) -> float:
    """What the best of the chosen lacks of each set's best, on average."""
    return fmean(1 - max(row[one] for one in chosen) for row in table.values())


def greedy(table: Table, candidates: Sequence[int], count: int = PRESETS) -> list[int]:
    """In order. It ends early when no candidate would gain on any set."""
    chosen: list[int] = []
    while len(chosen) < count:
        best = min(candidates, key=lambda one: regret(table, [*chosen, one]))
        if chosen and regret(table, [*chosen, best]) == regret(table, chosen):
            break
        chosen.append(best)
    return chosen


def portfolios(model: str) -> dict[str | None, list[Point]]:
    """The presets chosen without each set and, under None, with them all. Prints their regrets."""
    runs = Runs(model)
    sources: list[str | None] = [*[None] * len(STARTS[model]), *SETS]
    with quiet_optuna():
        points = [*STARTS[model], *(runs.improved(name, _SEARCH_SECONDS[model]) for name in SETS)]
    scores = {name: [runs.score(name, point)[0] for point in points] for name in SETS}
    table = {name: [score / max(row) for score in row] for name, row in scores.items()}
    found: dict[str | None, list[Point]] = {}
    print(f"{model}: regret of the first presets, chosen without the set")
    for name in (*SETS, None):
        others = {other: row for other, row in table.items() if other != name}
        candidates = [n for n, source in enumerate(sources) if not name or source != name]
        chosen = greedy(others, candidates)
        judged = {name: table[name]} if name else table
        regrets = (f"{regret(judged, chosen[: n + 1]):6.1%}" for n in range(len(chosen)))
        print(f"  {name or 'all, none left out':26}", *regrets, flush=True)
        found[name] = [runs.space.point(points[n]) for n in chosen]
    return found


def chosen_without(model: str, name: str) -> list[Point]:
    """As an earlier command chose them, if one did."""
    if not (file := ROOT / ".curves" / f"presets-{model}.json").exists():
        found = portfolios(model)
        file.write_text(json.dumps({left_out or "": found[left_out] for left_out in found}))
    return [point | {WIDTH: 128} for point in json.loads(file.read_text())[name]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.portfolio", description=__doc__)
    parser.add_argument("model", choices=STARTS)
    runtime.configure(1)
    for preset in portfolios(parser.parse_args().model)[None]:
        print(json.dumps(preset))
