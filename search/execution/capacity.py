"""How many trials the cluster has room for, as its nodes come and go."""

import math
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from search.execution.resources import Demand, Machines, Node, Slot
from trainables.errors import SearchError
from trainables.log import log

_RECOUNT_SECONDS = 1.0
# How long a cluster of fixed size may have no worker: they may be starting, or starting again.
_FIXED_WAIT_SECONDS = 60.0
# The same where an autoscaler must boot a machine and install on it.
_AUTOSCALER_WAIT_SECONDS = 1200.0
# An autoscaler is asked for this many more slots at once, since each round of nodes takes minutes.
_EXTRA_SLOTS = 32
# Ray's autoscaler and KubeRay put this label on every node that they make.
_NODE_GROUP = "ray.io/node-group"
_NO_NODE_CAME = (
    "The autoscaler added no such node: see `ray status`, the cluster's limit on workers, and your "
    "cloud's quota (AWS allows no GPU spot instance by default)"
)


class Capacity:
    def __init__(self, machines: Machines, demand: Demand) -> None:
        self.machines, self.demand = machines, demand
        labels = (node.get("Labels", {}) for node in ray.nodes())
        self.elastic = bool(machines.address) and any(_NODE_GROUP in one for one in labels)
        self.slot = machines.slot(live_nodes(), demand)
        self._had_room_at = time.monotonic()
        # The last count above 0. Reading it asks nothing of Ray, which a signal may have ended.
        self.slots_last_seen = 1
        self.recount()

    def count(self) -> int:
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self.recount()
        return self._count

    def recount(self) -> None:
        most = math.inf if self.slot.gpus else self.demand.most_on_cpus
        self._count = int(min(self.slot.count(live_nodes()), most))
        self._counted_at = time.monotonic()
        if self._count:
            self._had_room_at, self.slots_last_seen = self._counted_at, self._count

    def wanted(self) -> int:
        """How many slots to ask Ray for. Those that it lacks are the autoscaler's reason to act."""
        count = self.count()
        return max(1, count + self.elastic * max(_EXTRA_SLOTS, count // 4))

    def is_stranded(self) -> bool:
        patience = _AUTOSCALER_WAIT_SECONDS if self.elastic else _FIXED_WAIT_SECONDS
        return not self.count() and time.monotonic() - self._had_room_at > patience

    def refusal(self) -> str:
        """Why no trial can run."""
        return self._shortage() + (f". {_NO_NODE_CAME}" if self.elastic else "")

    def await_room(self, give_up: Callable[[], bool], slots: float) -> None:
        """Return once a trial fits, or `give_up` says so. Up to so many `slots` are of use."""
        if self.count():
            return
        if not self.elastic and any(node.get("CPU") for node in live_nodes()):
            raise SearchError(self.refusal())
        awaited = "the autoscaler to add a node" if self.elastic else "a worker to join"
        log.info(f"Waiting for {awaited}: {self._shortage()}")
        vacancies = Vacancies(self.slot)
        vacancies.ask(int(max(1, min(slots, self.wanted()))))
        try:
            while not (self.count() or give_up()):
                if self.is_stranded():
                    raise SearchError(self.refusal())
                time.sleep(0.1)
        finally:
            vacancies.ask(0)
        self.slot = self.machines.slot(live_nodes(), self.demand)  # the new node may have GPUs
        self.recount()

    def _shortage(self) -> str:
        return self.slot.refusal("the cluster's nodes have", live_nodes())


class Vacancies:
    """Finds slots that nothing else on the cluster is using, by asking Ray to reserve them."""

    def __init__(self, slot: Slot) -> None:
        self._bundle = {"CPU": slot.cpus} | ({"GPU": slot.gpus} if slot.gpus else {})
        self._asked: dict[Any, PlacementGroup] = {}

    def ask(self, count: int) -> None:
        """Keep this many requests open."""
        while len(self._asked) > max(0, count):
            ready, group = self._asked.popitem()
            ray.cancel(ready)  # a task, which would otherwise wait for ever
            remove_placement_group(group)
        while len(self._asked) < count:
            group = placement_group([self._bundle])
            self._asked[group.ready()] = group

    def take(self) -> int:
        """How many were granted. If any was, all are withdrawn, so that Tune can have the room."""
        granted = len(ray.wait(list(self._asked), num_returns=len(self._asked), timeout=0)[0])
        if granted:
            self.ask(0)
        return granted


def free_this_jobs_slots() -> None:
    """Ends the actors in them too. The id of a placement group ends with its job's."""
    job = ray.get_runtime_context().get_job_id()
    for name, facts in ray.util.placement_group_table().items():
        if name.endswith(job) and facts["state"] == "CREATED":
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(name))))


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
