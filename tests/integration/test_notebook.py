"""The API in a program that has a life of its own, through real Ray."""

import ipaddress
from contextlib import suppress

import psutil

from tests.launching import Launch

PROGRAM = """
import logging, os, signal, sys, threading
import optuna, ray, torch
from search.execution import cluster
from search import api

options = {"trials": 2, "confirm_seeds": 0, "set": {"embedding_dim": 4, "epochs": 2}}

def settings():
    ours = {k: v for k, v in os.environ.items() if k.startswith(("RAY_", "TUNE_"))}
    logs = [(x.level, [*x.handlers]) for x in map(logging.getLogger, ("graphtune", "ray", ""))]
    signals = [signal.getsignal(kind) for kind in (signal.SIGINT, signal.SIGTERM)]
    return ours, logs, signals, torch.get_num_threads(), optuna.logging.get_verbosity()

before, found = settings(), []
cell = threading.Thread(target=lambda: found.append(api.search("mf", "sample", out="a", **options)))
cell.start(), cell.join()
assert not ray.is_initialized()
assert settings() == before, (settings(), before)

with cluster.running_ray(None):
    @ray.remote(num_cpus=0)
    class Mine:
        def ask(self):
            return "still here"

    mine = Mine.remote()
    found.append(api.search("mf", "sample", out="b", **options))
    print(ray.get(mine.ask.remote()))
assert found[0].test == found[1].test
"""


def test_with_ray_imported_before_and_then_inside_a_running_ray(tmp_path):
    launch = Launch(tmp_path, "-c", PROGRAM)
    launch.wait_for_trials(1)
    ends = [one.laddr for process in launch.process.children(True) for one in connections(process)]
    assert ends
    assert all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    assert launch.finish().out == "still here\n"
    assert (launch.processes(), list(launch.home.iterdir())) == ([], [])


def connections(process):
    with suppress(psutil.NoSuchProcess):
        return process.net_connections()
    return []
