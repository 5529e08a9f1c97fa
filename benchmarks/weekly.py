"""The weekly job on a log of film ratings, against last week's most popular films."""

from pathlib import Path

import pandas as pd

from benchmarks.inputs import real
from benchmarks.race import Bench
from benchmarks.searches import command, search

_WEEK, _K = 7 * 86_400, 20


def read_log() -> pd.DataFrame:
    """With each row's `week`: 0 for the last, 1 for the one before."""
    log = pd.read_csv(
        real("samples/movietweetings-60k.dat.gz"),
        sep="::",
        engine="python",
        names=["user", "item", "rating", "timestamp"],
        dtype={"user": str, "item": str},
    )
    return log.assign(week=(log.timestamp.max() - log.timestamp) // _WEEK)


def write_until(log: pd.DataFrame, week: int, file: Path) -> Path:
    log[log.week >= week].drop(columns="week").to_csv(file, index=False)
    return file


def recalls(log: pd.DataFrame, week: int, lists: pd.DataFrame) -> dict[str, float]:
    """Over everyone who is active in `week`, with nothing of graphtune's evaluation."""
    wanted, had, ours = (
        rows.groupby("user")["item"].agg(set)
        for rows in (log[log.week == week], log[log.week > week], lists)
    )
    popular = log["item"][log.week == week + 1].value_counts().index.tolist()
    offers = {
        "graphtune": lambda user: ours[user],
        "last week's films": lambda user: popular[:_K],
        "the same, unseen": lambda user: [f for f in popular if f not in had.get(user, ())][:_K],
    }
    return {
        name: sum(len(own & {*offer(user)}) / len(own) for user, own in wanted.items())
        / len(wanted)
        for name, offer in offers.items()
    }


def one_week(bench: Bench, log: pd.DataFrame, week: int) -> None:
    earlier, later = (write_until(log, week + n, bench.scratch / f"{n}.csv") for n in (2, 1))
    run, tuned = search(bench, "auto", earlier, "--time", "2m")
    served, top = bench.scratch / f"week-{week}", bench.scratch / "top.csv"
    command("search.train", tuned / "best.yaml", "--data", later, "--all", "--out", served)
    active = log.user[log.week == week].unique()
    command("search.recommend", served, "--k", _K, "--output", top, "--users", *active)
    found = recalls(log, week, pd.read_csv(top, dtype=str))
    scores = ", ".join(f"{name} {recall:.4f}" for name, recall in found.items())
    print(f"{week} weeks from the end, {run.result['model']}: {scores}", flush=True)


def weekly(bench: Bench) -> None:
    """auto for two minutes, retrained a week later, for MovieTweetings' last three weeks."""
    log = read_log()
    for week in range(3):
        one_week(bench, log, week)
