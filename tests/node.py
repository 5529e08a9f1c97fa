"""A node of a Ray cluster on loopback: `node.py head CPUS`, or `node.py ADDRESS HIDDEN...`.

It prints its address or its id, and lives until its standard input ends. `ray start` would post a
usage report and ask the cloud metadata addresses, so nodes start as the product's own Ray does.
"""

import logging
import subprocess
import sys
import time

import psutil
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.util import placement_group_table as groups

from search.execution.cleanup import janitor
from search.execution.embedded_ray import embedding

SMALL = {"object_store_memory": 200 * 2**20}

with janitor() as (scratch, marking), embedding(scratch) as options:
    if sys.argv[1] == "head":
        # A dead node is noticed in two seconds, not twenty.
        checks = {"initial_delay_ms": 0, "period_ms": 500, "failure_threshold": 4}
        options["_system_config"] = {f"health_check_{k}": value for k, value in checks.items()}
        options |= {"num_cpus": int(sys.argv[2]), "num_gpus": 0}
        with marking():
            ray.init("local", logging_level=logging.CRITICAL, **options, **SMALL)
        print(ray.get_runtime_context().gcs_address, flush=True)
        for line in sys.stdin:  # it answers once an autoscaler would see this much demand
            while sum(one["state"] == "PENDING" for one in groups().values()) < int(line):
                time.sleep(0.1)
            print(int(line), "requests wait", flush=True)
    else:
        (helper,) = psutil.Process().children()
        while not any("psutil" in one.path for one in helper.memory_maps()):
            time.sleep(0.05)  # the janitor must read its script before that is hidden
        for folder in sys.argv[2:]:
            subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
        params = RayParams(
            gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, num_gpus=1, **SMALL
        )
        with marking():
            node = Node(params, head=False)
        print(node.node_id, flush=True)
        sys.stdin.read()
