"""The bridge to Ray Tune, where no Ray is needed."""

import time
from unittest import mock

import pytest
from ray.exceptions import OutOfMemoryError

from search.execution.capacity import Capacity
from search.execution.resources import Demand, Machines, Slot
from search.execution.trainable import REPORT, ModelTrainable
from search.execution.tune import _Bridge, _Live
from search.tuning.messages import TrialReport
from trainables.errors import SearchError


@pytest.mark.parametrize(
    ("message", "calls"),
    [
        (
            "Selected to kill: (Actor(b6): pid=8)\n(Actor(a7): pid=9)",
            [("put_back", 0), ("fail", 1), ("put_back", 2)],
        ),
        (
            "where the lease (actor ID: a7, pid=9) was running",
            [("fail", 0), ("put_back", 1), ("put_back", 2)],
        ),
        ("the node ran low on memory", [("lose", 0), ("lose", 1), ("put_back", 2)]),
    ],
)
def test_only_the_trial_that_ray_killed_for_its_memory_fails(message, calls):
    bridge = _Bridge(scheduler := mock.Mock(), mock.Mock(slot=Slot(1, 0)), mock.Mock(), mock.Mock())
    for number, actor in enumerate(["Actor(Trainable, a7)", "Actor(Trainable, b6)", None]):
        bridge.live[str(number)] = _Live(number, 0, None, actor=actor)
    bridge.note_lack_of_memory(OutOfMemoryError(message))
    assert [(name, arguments[0]) for name, arguments, _ in scheduler.method_calls] == calls


def test_actors_that_are_slow_to_start_are_not_all_cancelled():
    scheduler, capacity = mock.MagicMock(), mock.Mock(slot=Slot(1, 0), count=lambda: 32)
    scheduler.why_not_more.return_value, scheduler.start.return_value = None, (9, mock.MagicMock())
    scheduler.must_wait.return_value = False
    bridge = _Bridge(scheduler, capacity, mock.Mock(), mock.Mock())
    bridge.live = {str(n): _Live(n, time.monotonic() - 70, None) for n in range(8)}
    new_trials = []
    for name in "abc":
        bridge.free = 1
        new_trials.append(bridge.suggest(name) is not None)
    assert new_trials == [False, True, True]


def test_a_worker_that_cannot_use_its_gpu_is_named_once(monkeypatch):
    monkeypatch.setattr("search.execution.tune.log.warning", (warnings := []).append)
    bridge = _Bridge(mock.Mock(), mock.Mock(slot=Slot(1, 1)), mock.Mock(), mock.Mock())
    bridge.live["a"], counts = _Live(0, 0, None), []
    for device in ("cuda", "cpu", "cpu"):
        report = TrialReport(seconds=1, device=device, gpus=["0"])
        bridge.goes_on(mock.Mock(trial_id="a"), {REPORT: report})
        counts.append(len(warnings))
    assert counts == [0, 1, 1]


def test_a_worker_starts_its_device_before_any_trial_is_timed(monkeypatch):
    monkeypatch.setattr("ray.get_gpu_ids", lambda: [0])
    monkeypatch.setattr("ray.get_runtime_context", mock.Mock())
    monkeypatch.setattr("trainables.runtime.device_like", lambda wanted: wanted)
    monkeypatch.setattr("search.execution.executor.warm_up", (warmed := []).append)
    ModelTrainable.setup(worker := mock.Mock(), {}, data=mock.Mock())
    assert warmed == [worker.device] == ["cuda"]


@pytest.mark.parametrize(("labels", "minutes"), [({}, 1), ({"ray.io/node-group": "head"}, 20)])
def test_the_wait_for_a_node_ends_and_says_why(labels, minutes, monkeypatch):
    now = [0.0]
    clock = mock.Mock(monotonic=lambda: now[0], sleep=lambda _: now.__setitem__(0, now[0] + 7))
    monkeypatch.setattr("search.execution.capacity.time", clock)
    monkeypatch.setattr("search.execution.capacity.Vacancies", mock.Mock())
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {}, "Labels": labels}])
    with pytest.raises(SearchError, match="a trial asks for 1 core") as raised:
        Capacity(Machines(address="127.0.0.1:1"), Demand()).await_room(lambda: False, 4)
    assert 60 * minutes < now[0] <= 60 * minutes + 7
    assert ("quota" in str(raised.value)) == bool(labels)
