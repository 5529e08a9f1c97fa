"""EASE on a graph: each node's links are regressed on those of all other nodes."""

from typing import Annotated

import torch
from pydantic import Field

from trainables.data.dataset import HeldOut, Interactions, Network, distinct
from trainables.evaluation.link_lists import not_new
from trainables.model import Model
from trainables.models.ease import EASE, EASEParams, Power
from trainables.params import OwnMeaning, Params, Range
from trainables.reuse import reused
from trainables.scoring import Computed, few_users

# In a sparser graph a node has too few links to regress on, and the dense matrix outweighs them.
_LEAST_DENSITY = 0.01


class LinkEASEParams(Params):
    l2: Annotated[
        float, Field(gt=0, description="the ridge penalty"), Range(5, 5000, log=True), OwnMeaning()
    ] = 500.0
    degree_power: Annotated[
        Power, Field(description="a shared neighbour with many links counts for less"), Range(0, 1)
    ] = 0.0

    presets = ({"l2": 50.0, "degree_power": 0.5}, {"l2": 500.0, "degree_power": 0.5})


class LinkEASE(Model):
    """The nodes are both users and items, and have themselves. A pair's two scores are averaged."""

    task = "link"
    Params = LinkEASEParams
    params: LinkEASEParams

    @classmethod
    def suits(cls, data: Network) -> bool:
        return 2 * len(data.train) >= _LEAST_DENSITY * data.nodes**2

    @classmethod
    def dense_values(cls, params: LinkEASEParams, data: Network) -> int:
        return 5 * data.nodes**2

    @classmethod
    def core_seconds(cls, params: LinkEASEParams, data: Network) -> float:
        return 2e-11 * data.nodes**3 + 1e-9 * data.nodes * len(data.train)

    def scorer(self) -> Computed:
        data, count = self.data, self.data.nodes
        both_ways = reused(data, "as interactions", (), lambda: _as_interactions(data))
        params = EASEParams(l2=self.params.l2, user_power=self.params.degree_power)
        scorer, nodes = EASE(params, both_ways, self.rng).scorer(), torch.arange(count)
        parts = nodes.to(self.device).split(few_users(self.device, count))
        table = torch.cat([scorer.columns(few).T for few in parts])
        table = (table + table.T).div_(2)
        return Computed(lambda few: table[few].T)


def _as_interactions(data: Network) -> Interactions:
    pairs = distinct(not_new(data.train, data.nodes))
    return Interactions(users=data.nodes, items=data.nodes, train=pairs, valid=HeldOut())


MODEL = LinkEASE
