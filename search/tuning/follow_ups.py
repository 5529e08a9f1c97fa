"""Earlier trials that a search takes up again before it tries anything new."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard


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


def to_continue(
    trials: Sequence[Trial], leaderboard: Leaderboard, saved: Callable[[Trial], bool], timed: bool
) -> list[Trial]:
    """The runs that the end of the time stopped, if they have a checkpoint or lead; best first.

    With no time limit there are no levels to promote to, so a paused leader is among them.
    """
    taken_up, leader = {trial.continues for trial in trials}, leaderboard.leader
    left = (r for r in trials if r.is_paused and not r.outdated and r.number not in taken_up)
    wanted = (
        r
        for r in left
        if (r.reason == "time" and (r is leader or saved(r))) or (r is leader and not timed)
    )
    return sorted(wanted, key=lambda trial: trial.rank)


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
