"""Real commands in processes of their own, as a user would run them."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress

import psutil
import pytest

TIMEOUT = int(os.environ.get("TEST_TIMEOUT", 150))


class Launch:
    def __init__(self, folder, *arguments, prefix=(), **variables):
        """No Ray setting is inherited, so all that confines Ray is the product's own doing."""
        self.folder, self.tag = folder, uuid.uuid4().hex
        self.home = folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        inherited = ("RAY_", "TUNE_", "GRAPHTUNE_DATA", "XDG_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        # SPT_NOENV keeps process titles from overwriting the tag.
        env |= {"HOME": str(self.home), "TEST_TAG": self.tag, "SPT_NOENV": "1"} | variables
        self.logs = [folder / f"{self.tag}.{kind}" for kind in ("out", "err")]
        self.started = time.monotonic()
        with self.logs[0].open("w") as out, self.logs[1].open("w") as err:
            self.process = psutil.Popen(
                [*prefix, sys.executable, *map(str, arguments)],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def out(self):
        return self.logs[0].read_text()

    @property
    def err(self):
        return self.logs[1].read_text()

    def wait_until(self, condition, seconds=TIMEOUT):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                self.kill_all()
                raise TimeoutError(self.err[-3000:])
            time.sleep(0.05)

    def wait_for_trials(self, count):
        self.wait_until(
            lambda: self.err.count("\ntrial ") >= count or self.process.poll() is not None
        )
        assert self.process.poll() is None, self.err

    def finish(self, code=0, seconds=TIMEOUT):
        self.process.stdin.close()
        self.wait_until(lambda: self.process.poll() is not None, seconds)
        assert self.process.returncode == code, self.err
        return self

    def kill_all(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self):
        """All that this command started and that still runs, whoever its parent is now."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_TAG") == self.tag:
                    found.append(process)
        return found


def search(folder, line, **options):
    return Launch(folder, "-m", "search.run", *line.split(), **options)


def own_mounts():
    """The prefix that lets a command mount over folders, unseen by any other."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    trial = [*prefix, "mount", "-t", "tmpfs", "none", tempfile.gettempdir()]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine has no mount namespaces")
    return prefix


def retrain(folder, export):
    return json.loads(Launch(folder, "-m", "search.train", export, "--json").finish().out)


def trials(out):
    with (out / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def summary(out):
    return json.loads((out / "summary.json").read_text())
