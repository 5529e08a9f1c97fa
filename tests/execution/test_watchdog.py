"""A user's model that hangs or exits."""

import time

import pytest

from search import api, run, train
from search.execution.executor import Job
from search.execution.process_executor import ProcessExecutor
from tests.launching import trials
from tests.own_models import HANG, SMALL, write_model


@pytest.mark.parametrize("method", ["deployed", "backward"])
@pytest.mark.parametrize(("module", "more"), [(run, "--trials 1"), (train, "")])
def test_a_model_that_exits_is_an_error_with_its_cause(method, module, more, command, tmp_path):
    write_model(tmp_path, method, "sys.exit(0)")
    code, _, err = command(module, f"--model own.py --data sample {more} --set epochs=2")
    assert (code, "the model called sys.exit(0)" in err.splitlines()[-1]) == (1, True)


def test_a_model_file_that_exits_as_it_loads_is_refused(command, tmp_path):
    (tmp_path / "own.py").write_text("import sys\nsys.exit(0)")
    code, _, err = command(run, "--model own.py --data sample")
    assert (code, "own.py, line 2: SystemExit" in err) == (2, True)


def test_a_trial_that_hangs_fails_and_the_search_goes_on(no_ray, tmp_path, monkeypatch):
    monkeypatch.setattr("search.tuning.hangs._MOST_SECONDS", 1)
    write_model(tmp_path, "backward", HANG, "self.params.embedding_dim == 64")
    options = {"space": {"embedding_dim": [64, 100]}, "set": {"epochs": 2}, "confirm_seeds": 0}
    found = api.search("own.py", "sample", trials=2, baselines=False, **options)
    hung, sound = trials(found.folder)
    assert (hung["state"], sound["state"]) == ("failed", "complete")
    assert hung["reason"].startswith("it hung in backward, line 10")


def test_the_time_limit_ends_a_hang_in_the_test(command, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.without_ray.OneWorker.executor", ProcessExecutor("cpu"))
    monkeypatch.setattr("search.selection.final_test._LEAST_SECONDS", 0)
    write_model(tmp_path, "deployed", HANG)
    code, _, err = command(run, f"--model own.py --trials 1 --time 6s {SMALL}")
    assert (code, "could not be tested: it hung" in err) == (1, True)


def test_a_process_apart_gives_results_and_can_be_left(tmp_path):
    jobs = {"sum": Job("{} on {}".format), "hang": Job(_sleep)}
    results = {}
    for key, result in ProcessExecutor("cpu").run(jobs, 3, lambda: "sum" in results):
        results[key] = result
    assert results == {"sum": "3 on cpu"}


def _sleep(data, device):
    time.sleep(10_000)
