import psutil
import pytest
import torch

from trainables.errors import reason_for
from trainables.memory import total_memory

LIMIT = 2 * 10**8
V1_UNLIMITED = 2**63 - 4096
JOB = "system.slice/slurmstepd.scope/job_7"
# What /proc/self/cgroup says, and the files under /sys/fs/cgroup.
LIMITED = {
    "container": ("0::/", {"memory.max": LIMIT}),
    "without proc": (None, {"memory.max": LIMIT}),
    "systemd": ("0::/user.slice/run:1.scope", {"user.slice/run:1.scope/memory.max": LIMIT}),
    "slurm": (
        f"0::/{JOB}/step_0/user/task_0",
        {
            f"{JOB}/step_0/user/task_0/memory.max": "max",
            f"{JOB}/step_0/memory.max": 2 * LIMIT,
            f"{JOB}/memory.max": LIMIT,
            "system.slice/slurmstepd.scope/job_8/memory.max": 1,
        },
    ),
    "slurm v1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/slurm/job_7/memory.limit_in_bytes": LIMIT,
            "memory/other/memory.limit_in_bytes": 1,
        },
    ),
    "container v1": ("4:memory:/docker/f00", {"memory/memory.limit_in_bytes": LIMIT}),
    "unit in a container v1": (
        "4:hugetlb,memory:/docker/f00/unit",
        {"memory/memory.limit_in_bytes": 2 * LIMIT, "memory/unit/memory.limit_in_bytes": LIMIT},
    ),
}
UNLIMITED = {
    "no control groups": (None, {}),
    "v2": ("0::/a", {"a/memory.max": "max", "b/memory.max": 1}),
    "v1": ("4:memory:/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}),
    "unreadable": ("nonsense", {"memory.max": ""}),
}


@pytest.mark.parametrize("name", LIMITED | UNLIMITED)
def test_the_tightest_limit_over_this_process_counts(name, tmp_path):
    groups, limits = (LIMITED | UNLIMITED)[name]
    files = {f"sys/fs/cgroup/{path}": limit for path, limit in limits.items()}
    for path, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    assert total_memory(tmp_path) == (LIMIT if name in LIMITED else psutil.virtual_memory().total)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be reported later"),
        RuntimeError("CUDA driver error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
    ],
)
def test_running_out_of_memory_is_named_on_any_device(error):
    assert reason_for(error) == "it ran out of memory"


def test_other_cuda_errors_keep_their_words():
    error = RuntimeError("CUDA error: an illegal memory access was encountered")
    assert reason_for(error) == f"RuntimeError: {error}"
