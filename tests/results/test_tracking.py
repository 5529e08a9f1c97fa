"""A search's trials, read back by each tracker's own reader."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from search import api, compare, run
from search.storage.study import read_journal

QUICK = "--data sample --no-baselines --confirm-seeds 0 --set embedding_dim=4 epochs=24 --out out"


@pytest.fixture(autouse=True)
def no_store_named(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")  # for the tests' own client


def mlflow_runs(database):
    """The client, the parent runs, and the others by their names."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path(database).absolute()}")
    runs = client.search_runs([client.get_experiment_by_name("graphtune").experiment_id])
    parents = [one for one in runs if "mlflow.parentRunId" not in one.data.tags]
    return client, parents, [one for one in runs if one not in parents]


def events(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(folder), {"scalars": 0}).Reload()


def test_mlflow_has_every_trial_once_under_one_parent(command, tmp_path):
    # The first trial runs untracked, and the last in an extension.
    for flags in "--trials 1", "--trials 2 --track mlflow", "--trials 3 --track mlflow":
        code, _, err = command(run, f"--model mf {QUICK} {flags}")
        assert code == 0 and "failed" not in err
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    client, (parent,), children = mlflow_runs("out/mlflow/mlflow.db")
    trials = read_journal(Path("out/journal.log"))
    assert sorted(one.info.run_name for one in children) == ["trial-0", "trial-1", "trial-2"]
    for child in children:
        trial = trials[int(child.info.run_name[-1])]
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.params == {"model": "mf"} | {k: str(v) for k, v in trial.params.items()}
        assert child.data.metrics["best/recall_at_20"] == trial.score
        assert child.info.status == {"complete": "FINISHED", "pruned": "KILLED"}[trial.state]
        curve = client.get_metric_history(child.info.run_id, "valid/recall_at_20")
        assert sorted((p.step, p.value) for p in curve) == [point[:2] for point in trial.curve]
        assert len(curve) > 1 and not any(name.startswith("test") for name in child.data.metrics)
    summary = json.loads(Path("out/summary.json").read_text())
    assert parent.data.metrics["test/recall_at_20"] == summary["test"]["recall@20"]
    assert parent.info.status == "FINISHED"
    (tmp_path / "fetched").mkdir()
    export = client.download_artifacts(parent.info.run_id, "export", "fetched")
    assert api.load(export).recommend(k=2).equals(api.load("out").recommend(k=2))


def test_tensorboard_has_every_curve_and_its_parameters(command):
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

    for trials in 1, 3:
        line = f"--model mf {QUICK} --trials {trials} --track tensorboard --track-to boards"
        assert command(run, line)[0] == 0
    (parent,) = Path("boards").iterdir()
    for trial in read_journal(Path("out/journal.log")):
        found = events(parent / f"trial-{trial.number}")
        curve = found.Scalars("valid/recall_at_20")
        assert [point.step for point in curve] == [epoch for epoch, _, _ in trial.curve]
        assert [point.value for point in curve] == pytest.approx([p[1] for p in trial.curve])
        start = found.PluginTagToContent("hparams")["_hparams_/session_start_info"]
        settings = parse_session_start_info_plugin_data(start).hparams
        assert settings["lr"].number_value == trial.params["lr"]
    (test,) = events(parent).Scalars("test/recall_at_20")
    summary = json.loads(Path("out/summary.json").read_text())
    assert test.value == pytest.approx(summary["test"]["recall@20"])


def test_a_comparison_has_one_store_and_a_parent_for_each_search(command, monkeypatch):
    line = "--model popularity,itemknn --data sample --trials 2 --out out --track mlflow"
    assert command(compare, line)[0] == 0
    _, parents, children = mlflow_runs("out/mlflow/mlflow.db")
    assert {one.info.run_name for one in parents} == {"popularity on sample", "itemknn on sample"}
    assert len(children) == 3 and all("test/ndcg_at_20" in one.data.metrics for one in parents)


@pytest.mark.parametrize("tracker", ["mlflow", "tensorboard"])
def test_a_store_that_cannot_be_opened_ends_no_search(tracker, command):
    Path("taken").write_text("a file")
    code, _, err = command(run, f"--model mf {QUICK} --trials 2 --track {tracker} --track-to taken")
    assert code == 0 and err.count(f"Tracking with {tracker} failed") == 1
    assert Path("out/best.yaml").exists()


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_a_store_that_breaks_on_the_way_ends_no_search(fault, command, monkeypatch):
    released = threading.Event()

    def write_trial(self, trial):
        if fault == "raises":
            raise OSError("no answer from https://me:secret@store")
        released.wait(60)

    writer = "search.results.tracking.to_tensorboard.TensorBoardWriter"
    line = f"--model mf {QUICK} --trials 2 --track tensorboard"
    with monkeypatch.context() as broken:
        broken.setattr(f"{writer}.write_trial", write_trial)
        broken.setattr(f"{writer}.write_export", lambda *_: None)
        broken.setattr("search.results.tracking.tracker._PATIENCE_SECONDS", 0.2)
        code, _, err = command(run, line)
        released.set()
    assert code == 0 and "Tracking with tensorboard failed" in err and "secret" not in err
    assert command(run, line)[0] == 0
    assert len(list(Path("out/tensorboard").glob("*/trial-*/events.*"))) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--track wandb", "'mlflow' or 'tensorboard'"),
        ("--track-to somewhere", "needs --track"),
        ("--track tensorboard --track-to sqlite:///runs.db", "writes to a folder"),
        ("--track mlflow", "pip install 'graphtune[mlflow]'"),
    ],
)
def test_what_cannot_be_tracked_is_refused_at_once(flags, message, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    code, _, err = command(run, f"--model mf {QUICK} {flags}")
    assert code == 2 and message in err and not Path("out").exists()


WATCHED = """
import logging, os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("reached out", flush=True)
        raise OSError("no network")
sys.addaudithook(refuse)
from search import api
from tests.without_ray import without_ray
with without_ray():
    api.search("popularity", "sample", trials=1, baselines=False, track="mlflow", out="out")
from mlflow.telemetry.client import get_telemetry_client
assert get_telemetry_client() is None
assert "MLFLOW_DISABLE_TELEMETRY" not in os.environ and not logging.getLogger("graphtune").disabled
"""


def test_mlflow_sends_nothing(tmp_path):
    """In a bare environment, since MLflow is silent anyway where it sees pytest or CI."""
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
    env |= {"PATH": os.environ["PATH"], "GRAPHTUNE_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert len(mlflow_runs(tmp_path / "out/mlflow/mlflow.db")[2]) == 1
