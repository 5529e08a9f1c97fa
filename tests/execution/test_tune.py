"""The bridge to Ray Tune, where no Ray is needed."""

import time
from unittest import mock

import pytest
from ray.exceptions import OutOfMemoryError

from search.execution.resources import Slot
from search.execution.tune import _Bridge, _Live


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
    bridge = _Bridge(scheduler, capacity, mock.Mock(), mock.Mock())
    bridge.live = {str(n): _Live(n, time.monotonic() - 70, None) for n in range(8)}
    new_trials = []
    for name in "abc":
        bridge.free = 1
        new_trials.append(bridge.suggest(name) is not None)
    assert new_trials == [False, True, True]
