"""A real head and real workers, on loopback."""

import signal
import socket
import time
from pathlib import Path

import pytest

from search.storage.study import read_journal
from tests.helpers import SLOW_MODEL, write_split
from tests.launching import Launch, own_mounts, retrain, search, summary, trials

ROOT = Path(__file__).parents[2]
JOINING = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.fixture
def start_node(tmp_path):
    nodes = []

    def start_node(*arguments, prefix=(), **variables):
        script = ROOT / "tests" / "node.py"
        variables |= JOINING
        node = Launch(tmp_path / "nodes", "-P", script, *arguments, prefix=prefix, **variables)
        nodes.append(node)
        node.wait_until(lambda: node.out.endswith("\n") or node.process.poll() is not None)
        assert node.process.poll() is None, node.err
        return node, node.out.strip()

    yield start_node
    for node in reversed(nodes):
        node.process.stdin.close()
        node.wait_until(lambda node=node: node.process.poll() is not None and not node.processes())


def test_workers_that_see_no_file_come_and_go(start_node, tmp_path):
    home, prefix = tmp_path / "user", own_mounts()
    write_split(home / "data")
    (home / "slow.py").write_text(SLOW_MODEL)
    hidden = home, ROOT / "search", ROOT / "trainables"
    _, address = start_node("head", 0)
    first, first_id = start_node(address, *hidden, prefix=prefix)
    line = "--model slow.py --data data --out out --gpus-per-trial 0.5 --confirm-seeds 1"
    line += " --set embedding_dim=8 epochs=48 --trials"
    launch, out = search(home, f"{line} 1000", RAY_ADDRESS=address, **JOINING), home / "out"
    launch.wait_for_trials(1)

    def ran_on(node):
        return any(record.node == node for record in read_journal(out / "journal.log"))

    _, second_id = start_node(address, *hidden, prefix=prefix)
    launch.wait_until(lambda: ran_on(second_id))
    time.sleep(0.3)
    first.kill_all()
    launch.wait_until(lambda: "was lost" in launch.err)
    launch.wait_for_trials(launch.err.count("\ntrial ") + 2)
    launch.process.send_signal(signal.SIGTERM)
    assert launch.finish(130).processes() == []
    assert "SIGTERM" not in launch.err
    assert launch.out.startswith("Best on ")
    before = trials(out)

    total = len(before) + 3
    # What `ray job submit` tells its command.
    as_job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": '{"runtime_env": {"env_vars": {"A": "b"}}}'}
    search(home, f"{line} {total} --address {address}", **JOINING, **as_job).finish()
    records, result = read_journal(out / "journal.log"), summary(out)
    assert [record.number for record in records] == list(range(total))
    assert all(row in trials(out) for row in before)
    assert {record.node for record in records} == {first_id, second_id}
    assert all(record.gpus == ["0"] and record.state != "failed" for record in records)
    assert (len(result["confirmation"]["seeds"]), len(result["baselines"])) == (2, 3)
    again = retrain(tmp_path / "elsewhere", out)
    assert (again["valid"], again["test"]) == (result["valid"], result["test"])


def test_an_impossible_request_ends_at_once_on_a_fixed_cluster(start_node, tmp_path):
    _, address = start_node("head", 1)
    line = f"--model mf --data sample --trials 2 --gpus-per-trial 1 --address {address}"
    refusal = "asks for 1 core and 1 GPU, but the cluster's nodes have 1 cores and 0 GPUs"
    assert search(tmp_path, line, **JOINING).finish(1).err.endswith(f"{refusal}\n")


def test_an_autoscaler_is_asked_for_many_slots_and_named_if_no_node_comes(start_node, tmp_path):
    head, address = start_node("head", 0, RAY_NODE_TYPE_NAME="head")  # as an autoscaler sets it
    line = f"--model mf --data sample --time 14s --gpus-per-trial 1 --address {address}"
    waiting = search(tmp_path, line, **JOINING)
    waiting.wait_until(lambda: "Waiting for the autoscaler" in waiting.err)
    head.process.stdin.write(b"16\n"), head.process.stdin.flush()
    head.wait_until(lambda: "16 requests wait" in head.out, seconds=20)
    last = waiting.finish(1).err.splitlines()[-1]
    assert "The autoscaler added no such node" in last
    assert "quota" in last


def test_an_address_where_nothing_listens_is_an_error_at_once(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        launch = search(tmp_path, f"--model mf --data sample --address {address}", **JOINING)
        assert f"cannot reach Ray at {address}" in launch.finish(1).err.splitlines()[-1]
