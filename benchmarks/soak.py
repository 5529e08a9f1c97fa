"""Kills the driver again and again, and checks that the search ends as if it never had."""

import random
import signal
import time

from benchmarks.race import Bench
from tests.launching import search, summary, trials

KILLS, TRIALS = 20, 80
# A whole search takes minutes, far longer than any in the tests.
_PATIENCE_SECONDS = 1200


def soak(bench: Bench) -> None:
    """`kill -9` at 20 random moments, from start-up to the export. Exits 1 on any difference."""
    from search.execution.embedded_ray import local_resources

    line = f"--model gcn --data sample --trials {TRIALS} --checkpoint-every 0.2s --confirm-seeds 12"
    line += f" --cpus-per-trial {local_resources()['CPU']} --set embedding_dim=64 epochs=100"
    search(bench.scratch, f"{line} --out calm").finish(seconds=_PATIENCE_SECONDS)

    # Each kill falls a random while after the command has said something: that it has its data and
    # is starting Ray, that some trial has ended, or that selection has begun.
    rng, out, kills, lines = random.Random(0), bench.scratch / "shaken", 0, 0
    cues = [("split:", 3.0)] * 3 + [("\ntrial ", 0.5)] * (KILLS - 5)
    rng.shuffle(cues)
    finished: list[dict[str, str]] = []
    for cue, seconds in [*cues, ("Confirming", 2.5), ("Testing", 0.2)]:
        launch = search(bench.scratch, f"{line} --out shaken")
        launch.wait_until(
            lambda one=launch, cue=cue: cue in one.err or one.process.poll() is not None,
            _PATIENCE_SECONDS,
        )
        time.sleep(rng.uniform(0, seconds))
        launch.process.kill()
        launch.finish(-signal.SIGKILL).wait_until(lambda one=launch: not one.processes(), 20)
        kills, lines = kills + 1, lines + launch.err.count("\ntrial ")
        rows = trials(out) if (out / "trials.csv").exists() else []
        if not all(row in rows for row in finished):
            raise SystemExit(f"kill {kills} lost or changed a finished trial")
        finished = rows
        print(f"kill {kills}: {len(rows)} trials; last said: {launch.err.splitlines()[-1][:40]}")
    last = search(bench.scratch, f"{line} --out shaken").finish(seconds=_PATIENCE_SECONDS)
    lines += last.err.count("\ntrial ")

    def outcome(name: str) -> list[object]:
        found, rows = summary(bench.scratch / name), trials(bench.scratch / name)
        return [found["test"], found["confirmation"], [row | {"seconds": 0} for row in rows]]

    same = outcome("calm") == outcome("shaken")
    print(
        f"{kills} kills, {len(trials(out))} trials, {lines} reported; same as undisturbed: {same}"
    )
    if not same or lines > TRIALS or last.processes():
        raise SystemExit(1)
