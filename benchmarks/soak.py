"""Kills the driver again and again, and checks that the search ends as if it never had."""

import random
import signal
import time

from benchmarks.race import Bench
from tests.launching import search, summary, trials

KILLS, TRIALS = 20, 40


def soak(bench: Bench) -> None:
    """`kill -9` at 20 random moments, from start-up to the export. Exits 1 on any difference."""
    from search.cluster import local_resources

    line = f"--model gcn --data sample --trials {TRIALS} --checkpoint-every 0.2s"
    line += f" --cpus-per-trial {local_resources()['CPU']} --set embedding_dim=64 epochs=100"
    calm = search(bench.scratch, f"{line} --out calm")
    calm.wait_for_trials(1)
    starting = time.monotonic() - calm.started
    calm.finish()
    working = time.monotonic() - calm.started - starting

    rng, out, kills, lines = random.Random(0), bench.scratch / "shaken", 0, 0
    finished: list[dict[str, str]] = []
    while kills < KILLS:
        launch = search(bench.scratch, f"{line} --out shaken")
        # Most kills fall among the trials or after them, and some while Ray starts.
        time.sleep(rng.uniform(0.75, 1) * starting + rng.uniform(0, 3 * working / KILLS))
        if launch.process.poll() is not None:
            break
        launch.process.kill()
        launch.finish(-signal.SIGKILL).wait_until(lambda one=launch: not one.processes(), 20)
        kills, lines = kills + 1, lines + launch.err.count("\ntrial ")
        rows = trials(out) if (out / "trials.csv").exists() else []
        if not all(row in rows for row in finished):
            raise SystemExit(f"kill {kills} lost or changed a finished trial")
        finished = rows
        print(f"kill {kills}: {len(rows)} trials; last said: {launch.err.splitlines()[-1][:40]}")
    last = search(bench.scratch, f"{line} --out shaken").finish()
    lines += last.err.count("\ntrial ")

    def outcome(name: str) -> list[object]:
        found, rows = summary(bench.scratch / name), trials(bench.scratch / name)
        return [found["test"], found["confirmation"], [row | {"seconds": 0} for row in rows]]

    same = outcome("calm") == outcome("shaken")
    print(
        f"{kills} kills, {len(trials(out))} trials, {lines} reported; same as undisturbed: {same}"
    )
    if not same or kills < KILLS or lines > TRIALS or last.processes():
        raise SystemExit(1)
