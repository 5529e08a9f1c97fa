"""Sharing out cores and GPUs."""

import pytest

from search.execution.resources import Demand, Machines


@pytest.mark.parametrize(
    ("asked", "nodes", "memory", "gpus", "count"),
    [
        ({}, [{"CPU": 8}], 1e8, 0, 8),
        ({}, [{"CPU": 8, "GPU": 2}], 1e10, 1, 2),
        ({}, [{"CPU": 16, "GPU": 2}], 1e8, 0.25, 8),
        ({}, [{"CPU": 16, "GPU": 2}], 1.5e9, 0.25, 8),
        ({}, [{"CPU": 16, "GPU": 2}], 4e9, 0.5, 4),
        ({"gpu_memory": 80e9}, [{"CPU": 16, "GPU": 2}], 1e10, 0.25, 8),
        ({"gpu_memory": 4e9}, [{"CPU": 16, "GPU": 2}], 1.5e9, 1, 2),
        ({}, [{"GPU": 1}, {"CPU": 4}], 1e8, 0, 4),
        ({"gpus_per_trial": 0}, [{"CPU": 8, "GPU": 2}], 1e8, 0, 8),
        ({"gpus_per_trial": 0.4}, [{"CPU": 8, "GPU": 3}, {"CPU": 4}], 1e8, 0.4, 6),
        ({"cpus_per_trial": 2}, [{"CPU": 3}, {"CPU": 3}], 1e8, 0, 2),
    ],
)
def test_trials_fill_the_machines(asked, nodes, memory, gpus, count):
    slot = Machines(**asked).slot(nodes, Demand(memory=memory))
    assert (slot.gpus, slot.count(nodes)) == (gpus, count)


def test_models_that_compute_on_the_cpu_hold_no_gpu():
    nodes = [{"CPU": 8, "GPU": 1}]
    assert Machines().slot(nodes, Demand(memory=1e8, uses_gpus=False)).count(nodes) == 8
