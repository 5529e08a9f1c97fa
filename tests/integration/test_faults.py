"""What happens to long jobs: lost workers, a killed driver, Ctrl-C, a full disk."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from ray.exceptions import OutOfMemoryError

from search import api, run
from search.execution.embedded_ray import local_resources
from search.storage.study import read_journal
from tests.helpers import SLOW_MODEL, write_split
from tests.launching import own_mounts, search, summary, trials
from trainables.errors import reason_for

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

    assert command(run, f"{line} --model mf --out calm")[0] == 0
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


def test_progress_that_nobody_reads_stops_nothing():
    code = (
        "import sys; from search.cli.parser import say; sys.stdin.read(); say('x'); print('done')"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stderr.close(), process.stdin.close()
        assert (process.stdout.read().strip(), process.wait()) == (b"done", 0)


def test_an_interrupt_keeps_an_export_that_is_no_worse(no_ray, monkeypatch):
    options = {"set": {"embedding_dim": 4, "epochs": 2}, "baselines": False}
    whole = api.search("mf", "sample", trials=3, **options)
    monkeypatch.setattr("search.tuning.scheduler.Scheduler.start", interrupt_instead)
    cut = api.search("mf", "sample", trials=9, **options)
    assert (cut.interrupted, cut.summary["confirmation"]) == (True, whole.summary["confirmation"])


def interrupt_instead(scheduler, threads):
    scheduler.interrupted.set()
    return 0, None


def test_a_crash_in_the_closing_stage_starts_no_further_trials(no_ray, monkeypatch):
    options = {"time": 1000, "set": {"embedding_dim": 4, "epochs": 2}, "baselines": False}

    def reserve(_, leaderboard):
        return 1000 * (len(leaderboard.finished) >= 3)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("search.selection.cost.CostModel.reserve", reserve)
        patch.setattr("search.selection.final_test.FinalTest.run", lambda *_, **__: exit())
        api.search("mf", "sample", **options)
    summary = api.search("mf", "sample", **options).summary
    assert (sum(summary["trials"].values()), summary["confirmation"]["seeds"]) == (3, [0, 1, 2])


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


FAULTY_MODEL = """
import torch
from trainables.models.mf import MF

class Faulty(MF):
    def backward(self, batch):
        if self.params.embedding_dim == 2:
            torch.empty(2**48)
        if self.params.embedding_dim == 3:
            raise ValueError("=three\\nis unlucky")
        return super().backward(batch)

MODEL = Faulty
"""


@pytest.mark.parametrize(
    ("size", "reason"), [(2, "it ran out of memory"), (3, "ValueError: =three is unlucky")]
)
def test_trials_that_raise_or_run_out_of_memory_are_marked(size, reason, no_ray, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_MODEL)
    space = {"embedding_dim": [size, 4], "epochs": 2}
    result = api.search("faulty.py", "sample", trials=12, space=space, confirm_seeds=0)
    reasons = {row["embedding_dim"]: row["reason"] for row in trials(result.folder)}
    assert reasons == {str(size): reason, "4": "epochs"}
    assert result.params["embedding_dim"] == 4


def test_rays_own_word_for_lack_of_memory_is_understood():
    assert reason_for(OutOfMemoryError("the node was low")) == "it ran out of memory"


def test_disk_does_not_grow_with_the_trials(no_ray):
    options = {"set": {"embedding_dim": 4, "epochs": 2}, "baselines": False}
    for count in (10, 40):
        folder = api.search("mf", "sample", trials=count, **options).folder
        # Three finalists, the last winner and the default, on three seeds.
        assert len(list(folder.glob("state/*.safetensors"))) <= 15
        assert len(list(folder.glob("state/tests/*"))) <= 9
        assert len(trials(folder)) == count


def test_a_kill_during_the_export_is_made_good(no_ray, monkeypatch):
    options = {"trials": 2, "set": {"embedding_dim": 4, "epochs": 2}}
    whole = api.search("mf", "sample", out="whole", **options)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("search.results.export.store_data", lambda *_: exit())
        api.search("mf", "sample", out="cut", **options)
    with pytest.raises(ValueError, match="run its search again"):
        api.load("cut")
    monkeypatch.setattr(
        "search.selection.tasks.rerun", lambda *_: pytest.fail("a rerun was repeated")
    )
    mended = api.search("mf", "sample", out="cut", **options)
    assert mended.summary["confirmation"] == whole.summary["confirmation"]
