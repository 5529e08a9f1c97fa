"""A user's model that hangs or exits."""

import signal
import time

import pytest

from search import api, run, train
from search.execution.executor import Job
from search.execution.process_executor import ProcessExecutor
from tests.launching import search, trials

MODEL = """
import sys, time
from pathlib import Path
from trainables.models.mf import MF

class MODEL(MF):
    def {method}(self, *arguments):
        if {when}:
            Path({marker!r}).touch()
            {fault}
        return super().{method}(*arguments)
"""
HANG = "time.sleep(10_000)"
SMALL = "--data sample --no-baselines --confirm-seeds 0 --set epochs=2"


def write_model(folder, method, fault, when="True"):
    text = MODEL.format(method=method, fault=fault, when=when, marker=str(folder / "reached"))
    (folder / "own.py").write_text(text)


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
    monkeypatch.setattr("search.execution.watchdog._MOST_SECONDS", 1)
    write_model(tmp_path, "backward", HANG, "self.params.embedding_dim == 64")
    options = {"space": {"embedding_dim": [64, 100]}, "set": {"epochs": 2}, "confirm_seeds": 0}
    found = api.search("own.py", "sample", trials=2, baselines=False, **options)
    hung, sound = trials(found.folder)
    assert (hung["state"], sound["state"]) == ("failed", "complete")
    assert hung["reason"].startswith("it hung in backward, line 10")


def test_on_ray_an_exit_fails_its_trial_and_a_deaf_hang_is_listed_when_time_ends(tmp_path):
    deaf = f"import signal; signal.signal(signal.SIGALRM, signal.SIG_IGN); {HANG}"
    write_model(tmp_path, "backward", f"self.params.lr < 0.002 and sys.exit(0); {deaf}")
    search(tmp_path, f"--model own.py --out out --trials 2 --time 25s {SMALL}").finish(1)
    exited, hung = trials(tmp_path / "out")
    assert (exited["state"], exited["reason"]) == ("failed", "the model called sys.exit(0)")
    assert (hung["state"], hung["reason"][:7]) == ("failed", "it hung")


def test_a_signal_ends_a_hang_in_the_test(tmp_path):
    write_model(tmp_path, "deployed", HANG)
    launch = search(tmp_path, f"--model own.py --out out --trials 1 {SMALL}")
    launch.wait_until((tmp_path / "reached").exists)
    launch.process.send_signal(signal.SIGTERM)
    launch.wait_until(lambda: launch.process.poll() is not None, seconds=30)
    launch.finish(130).wait_until(lambda: not launch.processes(), seconds=20)


def test_the_time_limit_ends_a_hang_in_the_test(command, tmp_path, monkeypatch):
    monkeypatch.setattr("search.pipeline.RayExecutor", lambda capacity: ProcessExecutor("cpu"))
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
