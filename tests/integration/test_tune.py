"""What Ray Tune and its own callbacks see of a search."""

import csv
import json

import pytest

from search.storage.study import read_journal
from tests.launching import Launch

PROGRAM = """
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback
from search import api

api.search(
    "own.py", "sample", trials=4, out="out",
    set={"embedding_dim": 8, "epochs": 24}, confirm_seeds=0,
    baselines=False, callbacks=[JsonLoggerCallback(), CSVLoggerCallback()],
)
"""


# It needs the working folder. Its threads must not spin, since jobs may share cores.
MODEL = """
import os
from trainables.models.mf import MF

class MODEL(MF):
    def backward(self, batch):
        assert os.path.exists("own.py")
        assert os.environ["OMP_WAIT_POLICY"] == "PASSIVE"
        return super().backward(batch)
"""


def test_tunes_own_loggers_write_parameters_and_scores(tmp_path):
    (tmp_path / "own.py").write_text(MODEL)
    Launch(tmp_path, "-c", PROGRAM).finish()
    trials = read_journal(tmp_path / "out" / "journal.log")
    assert len(trials) == len(list((tmp_path / "out" / "tune").iterdir())) == 4
    for trial in trials:
        folder = tmp_path / "out" / "tune" / trial.name
        config = json.loads((folder / "params.json").read_text())
        last = json.loads((folder / "result.json").read_text().splitlines()[-1])
        assert (
            config
            == last["config"]
            == {"model": "own", "trial_number": trial.number, **trial.params}
        )
        assert (last["epoch"], last["score"]) == trial.curve[-1][:2]
        assert not [key for key in last if key.startswith("_")]
        with (folder / "progress.csv").open() as file:
            *_, row = csv.DictReader(file)
        assert float(row["best_score"]) == pytest.approx(trial.score)


FAULTS = """
import ray, pytest
from ray import tune
from search import api
from search.execution import cluster

class Broken(tune.Callback):
    def on_trial_complete(self, **info):
        raise KeyError("the tracker is down")

options = {"trials": 3, "confirm_seeds": 0, "baselines": False, "out": "out"}
with cluster.running_ray(None):
    with pytest.raises(KeyError, match="the tracker is down"):
        api.search("mf", "sample", set={"epochs": 2}, callbacks=[Broken()], **options)
    assert {one["state"] for one in ray.util.placement_group_table().values()} == {"REMOVED"}
    print(sum(api.search(**options).summary["trials"].values()))
"""


def test_an_error_in_a_callback_stops_the_search_and_frees_the_callers_ray(tmp_path):
    assert Launch(tmp_path, "-c", FAULTS).finish().out == "3\n"
