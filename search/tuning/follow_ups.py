"""Earlier trials that a search takes up again before it tries anything new."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard

# Training from the start is worth it only with time to get well past where it was stopped.
_ROOM = 1.5


def to_rescore(trials: Sequence[Trial]) -> list[Trial]:
    """The best outdated trials, whose stored weights are validated by today's rule."""
    scored = (r for r in trials if r.outdated and r.score is not None and r.state != "running")
    then = Leaderboard(replace(trial, outdated=False) for trial in scored)
    if not then.leader:
        return []
    # Each model's best goes first, since a blend is made of those.
    leaders = sorted(then.leaders.values(), key=lambda trial: trial.rank)
    default = then.defaults.get(then.leader.model, then.leader)
    numbers = dict.fromkeys(trial.number for trial in (*leaders, *then.finalists, default))
    taken_up = {trial.continues for trial in trials}
    return [trials[number] for number in numbers if number not in taken_up]


def cut_by_time(trials: Sequence[Trial], leaderboard: Leaderboard) -> list[Trial]:
    """The trials that the end of the time stopped and that none has taken up, best first."""
    taken_up, leader = {trial.continues for trial in trials}, leaderboard.leader
    cut = (r for r in trials if r.reason == "time" and not r.outdated and r.number not in taken_up)
    # A default has had its allowance, unless it leads.
    wanted = (r for r in cut if r.origin != "default" or (leader and r.params == leader.params))
    return sorted(wanted, key=lambda trial: trial.rank)


def to_continue(
    trials: Sequence[Trial],
    leaderboard: Leaderboard,
    saved: Callable[[Trial], bool],
    seconds: float,
) -> list[Trial]:
    """Of those, the ones that have a checkpoint, or are worth training again in so many seconds."""
    return [
        trial
        for trial in cut_by_time(trials, leaderboard)
        if saved(trial)
        or (
            (trial.origin == "start" or trial in leaderboard.leaders.values())
            and _ROOM * trial.seconds < seconds
        )
    ]


def follow_up(earlier: Trial, number: int) -> Trial:
    return Trial(
        number=number,
        model=earlier.model,
        params=earlier.params,
        origin=earlier.origin,
        continues=earlier.number,
        threads=earlier.threads,
    )


def last_run(trial: Trial, trials: Sequence[Trial]) -> Trial:
    """The finished trial that took this one furthest."""
    for later in trials:
        if later.continues == trial.number and later.score is not None:
            trial = later
    return trial
