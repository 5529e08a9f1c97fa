"""Whole searches under a time limit, on data that is taken for large."""

import json

import pytest

from search import api, train
from search.config.affordable import affordable_spaces, most_workers
from search.config.build import build_config
from search.storage.study import read_journal
from tests.launching import trials

OPTIONS = {"set": {"embedding_dim": [4, 8], "negatives": 16, "layers": 1}, "confirm_seeds": 0}


@pytest.fixture
def large(monkeypatch, no_ray, clock):
    """The lowest levels validate on 40 users, the search on 200, and so does its test."""
    monkeypatch.setattr("trainables.evaluation.users.FEWEST_USERS", 40)
    monkeypatch.setattr("trainables.evaluation.users._SECONDS_A_USER", 0.01)


def test_samples_are_named_and_the_winner_retrains_exactly(large, command):
    found = api.search("lightgcn", "sample", time=38, out="out", **OPTIONS)
    runs = read_journal(found.folder / "journal.log")
    assert any(run.is_sampled for run in runs)
    assert not runs[found.summary["trial"]].is_sampled
    sampled = found.summary["sampled"]
    assert 190 < sampled["test_users"] <= 200 < sampled["all_test_users"]
    assert sampled["low"] < found.test["recall@20"] < sampled["high"]
    assert "the test scored a sample" in " ".join(found.verdict)
    again = json.loads(command(train, "out --json")[1])
    assert (again["valid"], again["test"]) == (found.valid, found.test)
    assert len(trials(found.folder)) == sum(run.continues is None for run in runs) < len(runs)


def test_ranges_are_cut_to_the_memory_and_it_says_so(no_ray, monkeypatch, capsys):
    config, _ = build_config("lightgcn", "sample", {})
    monkeypatch.setattr(config.models["lightgcn"].kind, "memory", lambda p, _: p.embedding_dim)
    monkeypatch.setattr("search.config.affordable.total_memory", lambda: 100)
    monkeypatch.setattr("search.config.affordable.log.info", (lines := []).append)
    space = affordable_spaces(config, 60, local=True, on_gpus=False)["lightgcn"]
    assert max(space.domains["embedding_dim"].values) == 64
    assert {point["embedding_dim"] for point in space.first_points} == {64}
    assert lines == ["To fit this machine's memory, lightgcn searches only embedding_dim up to 64"]


def test_a_long_trial_shows_progress_in_a_log(no_ray, monkeypatch, capsys):
    monkeypatch.setattr("search.results.progress._HEARTBEAT_SECONDS", 0.02)
    fixed = {"embedding_dim": 4, "epochs": 200, "patience": 0}
    api.search("mf", "sample", trials=1, set=fixed, baselines=False, confirm_seeds=0)
    assert "0 of 1 trials done, 1 running" in capsys.readouterr().err


def test_workers_leave_memory_for_the_driver_and_checkpoints(monkeypatch):
    monkeypatch.setattr("search.config.affordable.total_memory", lambda: 24)
    assert [most_workers(size) for size in (3, 9, 11, 30)] == [6, 2, 1, 1]
