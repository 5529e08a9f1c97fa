"""Whole searches, through real Ray."""

import ipaddress
import json
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import optuna
import pandas as pd
import psutil
import pytest
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage

from search import api
from search.execution.embedded_ray import local_resources
from tests.launching import retrain, search, summary, trials
from tests.reading import named

CORES = local_resources()["CPU"]
ONE_AT_A_TIME = f"--cpus-per-trial {CORES}"
SMALL = "--set embedding_dim=16"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """The main command on a machine with no data and no network, watched while it runs."""
    folder = tmp_path_factory.mktemp("bare")
    (folder / "space.yaml").write_text("lr: [1.0e+30, 0.0003, 0.02]")
    line = f"--model ngcf --trials 16 {ONE_AT_A_TIME} --space space.yaml {SMALL}"
    line += " epochs=60 layers=1 batch_size=4096 negatives=128"
    launch = search(folder, line)
    launch.wait_for_trials(1)
    running = launch.processes()
    commands = [" ".join(process.cmdline()) for process in running]
    sockets = [one for process in running for one in process.net_connections()]
    priorities = {process.nice() for process in running}
    launch.finish()
    out = folder / "runs" / "ngcf-sample-synthetic"
    return SimpleNamespace(
        launch=launch, line=line, out=out, commands=commands, sockets=sockets, priorities=priorities
    )


def test_workers_do_not_give_way_to_other_processes(bare):
    assert len(bare.priorities) == 1


def test_says_everywhere_that_the_data_is_synthetic(bare):
    assert "synthetic" in bare.launch.err
    assert "synthetic" in bare.launch.out
    assert summary(bare.out)["data"]["synthetic"] is True
    assert yaml.safe_load((bare.out / "best.yaml").read_text())["synthetic"] is True


def test_the_study_the_table_and_the_summary_agree(bare):
    storage = JournalStorage(JournalFileBackend(str(bare.out / "journal.log")))
    study = optuna.load_study(study_name="graphtune", storage=storage)
    names = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}
    rows, result = trials(bare.out), summary(bare.out)
    assert [names[trial.state.name] for trial in study.trials] == [row["state"] for row in rows]
    assert Counter(row["state"] for row in rows) == result["trials"]
    assert len(rows) == 16
    assert min(result["trials"].values()) >= 1
    # The winner has the best mean over seeds, and need not be the finalist that led on the first.
    leading = result["confirmation"]["finalists"][0]
    assert (study.best_trial.number, study.best_value) == (
        leading["trial"],
        leading["valid"]["values"][0],
    )
    assert study.trials[result["trial"]].value == result["valid"]["recall@20"]
    for trial, row in zip(study.trials, rows, strict=True):
        if row["state"] != "failed":
            record = trial.user_attrs["record"]
            # Tuning the scorer can only add to the best of the curve.
            assert float(row["score"]) == record["best"]["score"]
            assert record["best"]["score"] >= max(score for _, score, _ in record["curve"])


def test_diverged_trials_are_marked_and_one_of_the_best_of_the_rest_wins(bare):
    rows = trials(bare.out)
    for row in rows:
        diverged = float(row["lr"]) > 1
        assert (row["state"] == "failed") == ("diverged" in row["reason"]) == diverged
        assert (row["score"] == "") == diverged
    scores = sorted(float(row["score"] or 0) for row in rows)
    assert summary(bare.out)["valid"]["recall@20"] in scores[-3:]
    assert not any("test" in column for column in rows[0])


def test_the_export_alone_gives_the_same_scores(bare, tmp_path):
    shutil.copy(bare.out / "best.yaml", tmp_path)
    again, result = retrain(tmp_path, "best.yaml"), summary(bare.out)
    assert (again["valid"], again["test"]) == (result["valid"], result["test"])


def test_the_tested_models_lists_give_the_test_score(bare, samples):
    dataset, lists = samples["recommend"], api.load(bare.out, tested=True).recommend(k=20)
    test = pd.DataFrame(sorted(named(dataset, dataset.test_pairs)), columns=["user", "item"])
    found = test.merge(lists, how="left")["rank"].notna().groupby(test.user).mean()
    assert summary(bare.out)["test"]["recall@20"] == pytest.approx(found.mean())


def test_the_console_shows_the_search_and_nothing_of_ray(bare):
    ours = r"movielens-small is not|Using synthetic|Data: |  split: |Searching |trial +\d+ "
    ours += "|Confirming |Testing$|Training the winner"
    ours += r"|\d+ of 16 trials done"  # a slow machine has time for a line of progress
    assert [line for line in bare.launch.err.splitlines() if not re.match(ours, line)] == []
    assert bare.launch.err.count("\ntrial ") == 16
    heads = [line.split()[0] for line in bare.launch.out.splitlines()]
    assert " ".join(heads).startswith(
        "Best parameters validation test 3 baselines served written Verdict -"
    )


def test_ray_stays_on_this_machine_and_leaves_nothing(bare):
    assert any("raylet" in command for command in bare.commands)
    # That process is the one that asks the cloud metadata addresses and reports usage.
    assert not any("dashboard.py" in command for command in bare.commands)
    assert sum(one.status == psutil.CONN_LISTEN for one in bare.sockets) >= 3
    for one in bare.sockets:
        for end in filter(None, (one.laddr, one.raddr)):
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, one
    assert bare.launch.processes() == []
    assert list(bare.launch.home.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        ("", 0, "16 trials done"),
        ("--seed 1", 2, "its seed is 0, not 1"),
        ("--split-seed 1", 2, "its data"),
        ("--set layers=2", 2, "its layers is 1, not 2"),
    ],
)
def test_a_finished_folder_is_never_overwritten(bare, change, code, message):
    def contents():
        return {file: file.read_bytes() for file in bare.out.rglob("*") if file.is_file()}

    before = contents()
    launch = search(bare.launch.folder, f"{bare.line} {change}").finish(code)
    assert message in launch.err
    assert contents() == before


def test_if_all_trials_fail_nothing_is_exported(tmp_path):
    launch = search(
        tmp_path, "--model gcn --data sample --trials 3 --set lr=1e30 --out out"
    ).finish(1)
    assert "the first error was: training diverged" in launch.err.splitlines()[-1]
    assert [row["state"] for row in trials(tmp_path / "out")] == ["failed"] * 3
    assert not {"best.yaml", "summary.json"} & {file.name for file in (tmp_path / "out").iterdir()}


def test_time_ends_a_trial_that_would_run_on_and_it_still_retrains(tmp_path):
    line = "--model gcn --data sample --time 25s --out out --json"
    launch = search(tmp_path, f"{line} --set epochs=1000000 patience=0").finish()
    result = json.loads(launch.out)
    assert {row["reason"] for row in trials(tmp_path / "out")} <= {"time", "paused"}
    assert retrain(tmp_path, "out/best.yaml")["valid"] == result["valid"]
