"""Whole searches, without Ray."""

import json
import signal
import subprocess
import sys
from typing import Annotated
from unittest import mock

import pytest
from ray.exceptions import OutOfMemoryError

from search import api, run, train
from search.storage.best import Best
from search.storage.study import read_journal
from tests.helpers import write_split
from tests.launching import retrain, summary, trials
from trainables.errors import reason_for
from trainables.models.mf import MF
from trainables.params import Choice


def test_progress_that_nobody_reads_stops_nothing():
    code = (
        "import sys; from trainables.log import log, showing_progress; sys.stdin.read()\n"
        "with showing_progress(): log.info('lost'); print('done')"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stderr.close(), process.stdin.close()
        assert (process.stdout.read().strip(), process.wait()) == (b"done", 0)


def test_an_interrupt_keeps_an_export_that_is_no_worse(no_ray):
    options = {"set": {"embedding_dim": 4, "epochs": 2}, "baselines": False}
    whole = api.search("mf", "sample", trials=3, **options)

    class Interrupt(api.Callback):
        def on_trial_start(self, trial):
            signal.raise_signal(signal.SIGINT)

    cut = api.search("mf", "sample", trials=9, callbacks=[Interrupt()], **options)
    assert (cut.interrupted, cut.summary["confirmation"]) == (True, whole.summary["confirmation"])


def test_a_crash_during_selection_starts_no_further_trials(no_ray, monkeypatch):
    options = {"time": 1000, "set": {"embedding_dim": 4, "epochs": 2}, "baselines": False}

    def reserve(_, leaderboard):
        return 1000 * (len(leaderboard.finished) >= 3)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("search.selection.cost.CostModel.reserve", reserve)
        patch.setattr("search.selection.final_test.FinalTest.run", lambda *_, **__: exit())
        api.search("mf", "sample", **options)
    summary = api.search("mf", "sample", **options).summary
    assert (sum(summary["trials"].values()), summary["confirmation"]["seeds"]) == (3, [0, 1, 2])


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
        patch.setattr("search.storage.saving.store_data", lambda *_: exit())
        api.search("mf", "sample", out="cut", **options)
    with pytest.raises(ValueError, match="run its search again"):
        api.load("cut")
    monkeypatch.setattr(
        "search.selection.tasks.rerun", lambda *_: pytest.fail("a rerun was repeated")
    )
    mended = api.search("mf", "sample", out="cut", **options)
    assert mended.summary["confirmation"] == whole.summary["confirmation"]


def test_other_test_pairs_change_no_trial_and_not_the_winner(tmp_path, command):
    write_split(tmp_path / "a")
    with (write_split(tmp_path / "b", slice(0, None, 16)) / "test.csv").open("a") as file:
        file.write("a new user,i3\nu3,a new item\n")
    for name in "ab":
        assert (
            command(
                run, f"--model auto --trials 14 --set embedding_dim=16 epochs=48 --data {name}"
            )[0]
            == 0
        )
    one, other = (tmp_path / "runs" / f"auto-{name}" for name in "ab")
    assert summary(one)["params"] == summary(other)["params"]
    assert [r | {"seconds": 0} for r in trials(one)] == [r | {"seconds": 0} for r in trials(other)]
    assert (one / "weights.safetensors").read_bytes() == (
        other / "weights.safetensors"
    ).read_bytes()
    assert summary(one)["test"] != summary(other)["test"]

    # Validation was carved, so the winner was refitted; retraining repeats both stages.
    again, result = retrain(tmp_path / "elsewhere", one), summary(one)
    assert result["refit"]
    assert (again["valid"], again["test"]) == (result["valid"], result["test"])


@pytest.mark.parametrize("seconds", [40, 120])
def test_a_timed_search_uses_its_time_and_ends_within_it(seconds, no_ray, clock):
    started = clock.now
    options = {"set": {"embedding_dim": 4, "negatives": 16}, "baselines": False}
    result = api.search("mf", "sample", time=seconds, **options)
    assert 0.6 * seconds < clock.now - started < seconds
    runs = read_journal(result.folder / "journal.log")
    assert result.valid["recall@20"] in [run.score for run in runs if run.level]


def test_under_ray_job_stop_an_interrupt_does_not_wait_for_a_slow_test(no_ray, monkeypatch):
    class Interrupt(api.Callback):
        def on_trial_end(self, trial):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("trainables.training.trainer.Trainer.closing_seconds", lambda _: 2.0)
    options = {"trials": 5, "set": {"embedding_dim": 4, "epochs": 2}, "callbacks": [Interrupt()]}
    assert api.search("mf", "sample", out="shell", **options).test
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    in_job = api.search("mf", "sample", out="job", **options)
    assert (in_job.test, len(in_job.load().recommend(k=1)) > 0) == ({}, True)


def test_a_folder_needs_no_symbolic_links(no_ray, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("this file system has no links")

    monkeypatch.setattr("os.symlink", refuse)
    result = api.search("mf", "sample", trials=2, set={"embedding_dim": 4, "epochs": 2})
    assert len(read_journal(result.folder / "journal.log")) == 2


def test_a_folder_resumes_after_its_model_has_gained_a_parameter(no_ray, monkeypatch):
    options = {"set": {"embedding_dim": 4, "epochs": 2}, "baselines": False, "confirm_seeds": 0}
    api.search("mf", "sample", trials=2, out="out", **options)

    class Newer(MF.Params):
        spin: Annotated[int, Choice((1, 2, 3))] = 1

    monkeypatch.setattr(MF, "Params", Newer)
    with pytest.raises(ValueError, match="its spin is 1, not 2"):
        api.search(out="out", trials=9, set={"spin": 2})
    rows = trials(api.search(out="out", trials=9).folder)
    assert {row["spin"] for row in rows[2:]} == {"1"}
    assert len({repr([row[name] for name in MF.Params.domains()]) for row in rows}) == 9


def test_only_a_new_search_takes_the_settings_for_large_data(no_ray, command, monkeypatch):
    options = {"baselines": False, "set": {"rank": 8}}
    api.search("filter", "sample", trials=1, out="earlier", **options)
    monkeypatch.setattr("trainables.models.filter._SLOW_SECONDS", 0)
    assert api.search("filter", "sample", trials=1, **options).params["candidates"] == 200
    assert api.search(out="earlier", trials=2).params["candidates"] == 0
    alone = json.loads(command(train, "--model filter --data sample --set rank=8 --json")[1])
    assert alone["params"]["candidates"] == 0


def test_a_new_search_takes_the_fast_precision_and_its_export_repeats_it(no_ray, command):
    options = {"baselines": False, "confirm_seeds": 0, "set": {"embedding_dim": 4, "epochs": 1}}
    api.search("lightgcn", "sample", trials=1, out="earlier", **options)
    with mock.patch("search.execution.workers.fast_precision", lambda device: "bfloat16"):
        fast = api.search("lightgcn", "sample", trials=1, out="fast", **options)
        assert api.search(out="earlier", trials=2).params["precision"] == "float32"
    assert Best.read(fast.folder / "best.yaml").precision == fast.params["precision"] == "bfloat16"
    assert json.loads(command(train, "fast --json")[1])["test"] == fast.test
    assert api.search(out="fast", trials=2).params["precision"] == "bfloat16"
