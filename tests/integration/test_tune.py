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
    "mf", "sample", trials=4, out="out", set={"embedding_dim": 8, "epochs": 24}, confirm_seeds=0,
    baselines=False, callbacks=[JsonLoggerCallback(), CSVLoggerCallback()],
)
"""


def test_tunes_own_loggers_write_parameters_and_scores(tmp_path):
    Launch(tmp_path, "-c", PROGRAM).finish()
    trials = read_journal(tmp_path / "out" / "journal.log")
    assert len(trials) == len(list((tmp_path / "out" / "tune").iterdir())) == 4
    for trial in trials:
        folder = tmp_path / "out" / "tune" / trial.name
        config = json.loads((folder / "params.json").read_text())
        last = json.loads((folder / "result.json").read_text().splitlines()[-1])
        assert config == last["config"] == {"model": "mf", **trial.params}
        assert (last["epoch"], last["recall@20"]) == trial.curve[-1][:2]
        assert not [key for key in last if key.startswith("_")]
        with (folder / "progress.csv").open() as file:
            *_, row = csv.DictReader(file)
        assert float(row["best_recall@20"]) == pytest.approx(trial.score)
