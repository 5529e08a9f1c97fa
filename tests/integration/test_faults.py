"""What happens to long jobs: lost workers, a killed driver, Ctrl-C, a full disk."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from search import run
from search.execution.embedded_ray import local_resources
from search.storage.study import read_journal
from tests.helpers import SLOW_MODEL, write_split
from tests.launching import own_mounts, search, summary, trials

CORES = local_resources()["CPU"]


def test_faults_change_nothing_of_the_result(tmp_path, command):
    write_split(tmp_path / "data")
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    out, state = tmp_path / "out", tmp_path / "out" / "state"
    line = "--data data --trials 6 --confirm-seeds 0 --no-refit --set embedding_dim=8 epochs=64"
    slow = f"{line} --model slow.py --out out --checkpoint-every 0.2s --cpus-per-trial {CORES}"

    def in_mid_trial(launch):
        launch.wait_for_trials(launch.err.count("\ntrial ") + 1)
        launch.wait_until(lambda: any(state.glob("*.checkpoint.*s")))

    first = search(tmp_path, slow)
    in_mid_trial(first)
    for process in first.processes():
        if ".train" in " ".join(process.cmdline()):
            process.kill()
    first.wait_until(lambda: "was lost; the trial will run again" in first.err)
    in_mid_trial(first)
    first.process.kill()
    first.finish(-signal.SIGKILL).wait_until(lambda: not first.processes(), seconds=20)
    before = trials(out)

    second = search(tmp_path, slow)
    in_mid_trial(second)
    second.process.send_signal(signal.SIGINT)
    assert second.finish(130).processes() == []
    assert summary(out)["valid"]["recall@20"] >= max(float(row["score"]) for row in trials(out))
    assert "interrupted" in summary(out)["verdict"][0]

    third = search(tmp_path, slow).finish()
    assert third.processes() == []
    assert all(row in trials(out) for row in before)
    assert sum(launch.err.count("\ntrial ") for launch in (first, second, third)) == 6
    assert not any(state.glob("*.checkpoint.*"))

    (tmp_path / "quick.py").write_text(SLOW_MODEL.replace("0.02", "0"))
    assert command(run, f"{line} --model quick.py --out calm")[0] == 0
    for one, other in zip(
        *(read_journal(tmp_path / name / "journal.log") for name in ("out", "calm")), strict=True
    ):
        assert (one.params, one.state) == (other.params, other.state)
        assert [point[:2] for point in one.curve] == [point[:2] for point in other.curve]
    assert summary(out)["test"] == summary(tmp_path / "calm")["test"]


def test_sigterm_to_ray_too_still_exports(tmp_path):
    """As from `timeout`, systemd or Slurm."""
    launch = search(tmp_path, "--model gcn --data sample --out out --time 1h")
    launch.wait_for_trials(3)
    servers = [one for one in launch.processes() if one.name() in ("gcs_server", "raylet")]
    assert len(servers) == 2
    for server in servers:
        server.terminate()
    launch.wait_for_trials(launch.err.count("\ntrial ") + 2)
    os.killpg(launch.process.pid, signal.SIGTERM)
    launch.wait_until(lambda: launch.process.poll() is not None, seconds=30)
    launch.finish(130).wait_until(lambda: not launch.processes(), seconds=20)
    assert summary(tmp_path / "out")["test"]["auc"] > 0.6
    assert {row["state"] for row in trials(tmp_path / "out")} <= {"complete", "pruned"}


@pytest.mark.parametrize("born", ["gcs_server", "agent.py"])
def test_a_kill_while_ray_starts_leaves_no_process(tmp_path, born):
    launch = search(tmp_path, "--model gcn --data sample")

    def is_born():
        with suppress(psutil.Error):
            return any(born in " ".join(p.cmdline()) for p in launch.process.children(True))

    launch.wait_until(is_born)
    launch.process.kill()
    launch.finish(-signal.SIGKILL).wait_until(lambda: not launch.processes(), seconds=20)


def test_a_full_disk_loses_no_finished_trial(tmp_path, command):
    (tmp_path / "out").mkdir()
    script = 'mount -t tmpfs -o size=220k none out; "$@"; code=$?; cp -r out saved; exit $code'
    line = "--model mf --data sample --no-baselines --set embedding_dim=4 epochs=4 --trials"
    prefix = [*own_mounts(), "sh", "-c", script, "sh"]
    full = search(tmp_path, f"{line} 1000 --out out", prefix=prefix).finish(1)
    assert "no room to write in out" in full.err.splitlines()[-1]
    assert "Traceback" not in full.err
    kept = len(read_journal(tmp_path / "saved" / "journal.log"))
    assert kept >= full.err.count("\ntrial ") > 3
    assert command(run, f"{line} {kept + CORES} --out saved")[0] == 0
    assert len(trials(tmp_path / "saved")) == kept + CORES
