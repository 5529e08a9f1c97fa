"""The configurations whose learning curves `replay` draws on."""

from dataclasses import dataclass
from functools import cached_property

import optuna

from benchmarks.curves import Point, Subject
from search.config.space import Space
from search.tuning.sampler import distribution
from trainables.models import find_model

_RANDOM = 48


@dataclass(frozen=True)
class Table:
    subject: Subject
    # It played no part in choosing the strategy or the presets.
    left_out: bool = False

    @cached_property
    def space(self) -> Space:
        """The model's own, but with a patience that keeps recording short."""
        patience = {"patience": 30} if self.subject.model == "lightgcn" else {}
        return Space.build(find_model(self.subject.model).Params, patience)

    @cached_property
    def random(self) -> list[Point]:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
        domains = {name: distribution(domain) for name, domain in self.space.searched.items()}
        return [self.space.point(study.ask(domains).params) for _ in range(_RANDOM)]


TABLES = [
    Table(Subject("gcn", "cora", 8)),
    Table(Subject("gcn", "samples/ca-grqc.txt", 8)),
    Table(Subject("lightgcn", "samples/filmtrust.txt", 8)),
    Table(Subject("ngcf", "samples/filmtrust.txt", 8)),
    Table(Subject("lightgcn", "movielens-small-split", 25)),
    Table(Subject("gcn", "samples/twitch-edges.csv", 15, "samples/twitch-features.csv.gz"), True),
    Table(Subject("lightgcn", "samples/lastfm-plays.dat", 25), True),
]
