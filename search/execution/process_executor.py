"""Jobs in a process of their own, without Ray, which can be ended whatever a model does there."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search.execution.executor import Failure, Job


@dataclass(frozen=True)
class ProcessExecutor:
    device: str

    def run[Key, Value](
        self, jobs: Mapping[Key, Job[Value]], data: Any, stop: Callable[[], bool]
    ) -> Iterator[tuple[Key, Value | Failure]]:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "jobs").write_bytes(pickle.dumps(([*jobs.values()], data, self.device)))
            with subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, scratch],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the search to act on
            ) as process:
                try:
                    for place, key in enumerate(jobs):
                        result = Path(scratch, str(place))
                        while not result.exists() and process.poll() is None:
                            if stop():
                                return
                            time.sleep(0.02)
                        died = Failure(f"its process ended with code {process.returncode}")
                        yield key, pickle.loads(result.read_bytes()) if result.exists() else died
                finally:
                    process.kill()


def _work(scratch: Path) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    jobs, data, device = pickle.loads((scratch / "jobs").read_bytes())
    for place, job in enumerate(jobs):
        (scratch / "partial").write_bytes(pickle.dumps(job.run_on_worker(data, device)))
        (scratch / "partial").replace(scratch / str(place))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
