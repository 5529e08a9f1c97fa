"""How many trials the cluster has room for, as its nodes come and go."""

import json
import math
import time
from collections.abc import Callable

import ray
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.experimental import internal_kv

from search.cli.parser import say
from search.execution.resources import Machines, Node
from trainables.errors import SearchError

_RECOUNT_SECONDS = 1.0
# How long a cluster of fixed size may have no worker: they may be starting, or starting again.
_VACANT_SECONDS = 60.0


class Capacity:
    def __init__(self, machines: Machines, trial_memory: float, most: float = math.inf) -> None:
        """`most` limits the trials that run at once on CPUs."""
        self.machines, self.trial_memory, self.most = machines, trial_memory, most
        self.elastic = bool(machines.address) and _autoscales()
        self.slot = machines.slot(live_nodes(), trial_memory)
        self._count, self._counted_at, self._had_room_at = 0, -math.inf, time.monotonic()

    def count(self) -> int:
        if (now := time.monotonic()) - self._counted_at > _RECOUNT_SECONDS:
            most = math.inf if self.slot.gpus else self.most
            self._count, self._counted_at = int(min(self.slot.count(live_nodes()), most)), now
            if self._count:
                self._had_room_at = now
        return self._count

    def wanted(self) -> int:
        """How many trials to hand to Ray. Those left waiting are the autoscaler's reason to act."""
        count = self.count()
        return max(1, count + self.elastic * math.ceil(count / 4))

    def is_stranded(self) -> bool:
        vacant = not self.count() and not self.elastic
        return vacant and time.monotonic() - self._had_room_at > _VACANT_SECONDS

    def refusal(self) -> str:
        return self.slot.refusal("the cluster's nodes have", live_nodes())

    def await_room(self, give_up: Callable[[], bool]) -> None:
        """Return once a trial fits, or `give_up` says so. Raises if one never will."""
        if self.count():
            return
        if not self.elastic and any(node.get("CPU") for node in live_nodes()):
            raise SearchError(self.refusal())
        awaited = "the autoscaler to add a node" if self.elastic else "a worker to join"
        say(f"Waiting for {awaited}: {self.refusal()}")
        asking = ray.remote(num_cpus=self.slot.cpus, num_gpus=self.slot.gpus)(_nothing).remote()
        while not (self.count() or give_up()):
            if self.is_stranded():
                raise SearchError(self.refusal())
            time.sleep(0.1)
        ray.cancel(asking)
        self.slot = self.machines.slot(live_nodes(), self.trial_memory)  # it may have GPUs
        self._counted_at = -math.inf


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _nothing() -> None:
    pass


def _autoscales() -> bool:
    """Both of Ray's autoscalers name each node's type. A fixed cluster's monitor says node_ID."""
    state = get_cluster_resource_state(internal_kv.internal_kv_get_gcs_client())
    kinds = [node.ray_node_type_name for node in state.node_states]
    status = json.loads(internal_kv._internal_kv_get("__autoscaling_status") or "{}")
    kinds += status.get("autoscaler_report", {}).get("active_nodes") or ()
    return any(kind and not kind.startswith("node_") for kind in kinds)
