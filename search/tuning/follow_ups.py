"""Earlier trials that a search takes up again before it tries anything new."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from search.storage.trial import Record
from search.tuning.leaderboard import Standings

# Training from the start is worth it only with time to get well past where it was stopped.
_ROOM = 1.5


def to_rescore(records: Sequence[Record]) -> list[Record]:
    """The best outdated trials, whose stored weights are validated by today's rule."""
    scored = (r for r in records if r.outdated and r.score is not None and r.state != "running")
    then = Standings(replace(record, outdated=False) for record in scored)
    if not then.leader:
        return []
    # Each model's best goes first, since a blend is made of those.
    leaders = sorted(then.leaders.values(), key=lambda record: record.rank)
    default = then.defaults.get(then.leader.model, then.leader)
    numbers = dict.fromkeys(record.number for record in (*leaders, *then.finalists, default))
    taken_up = {record.continues for record in records}
    return [records[number] for number in numbers if number not in taken_up]


def cut_by_time(records: Sequence[Record], standings: Standings) -> list[Record]:
    """The trials that the end of the time stopped and that none has taken up, best first."""
    taken_up, leader = {record.continues for record in records}, standings.leader
    cut = (r for r in records if r.reason == "time" and not r.outdated and r.number not in taken_up)
    # A default has had its allowance, unless it leads.
    wanted = (r for r in cut if r.origin != "default" or (leader and r.params == leader.params))
    return sorted(wanted, key=lambda record: record.rank)


def to_continue(
    records: Sequence[Record],
    standings: Standings,
    saved: Callable[[Record], bool],
    seconds: float,
) -> list[Record]:
    """Of those, the ones that have a checkpoint, or are worth training again in so many seconds."""
    return [
        record
        for record in cut_by_time(records, standings)
        if saved(record)
        or (
            (record.origin == "start" or record in standings.leaders.values())
            and _ROOM * record.seconds < seconds
        )
    ]


def follow_up(earlier: Record, number: int) -> Record:
    return Record(
        number=number,
        model=earlier.model,
        params=earlier.params,
        origin=earlier.origin,
        continues=earlier.number,
        threads=earlier.threads,
    )


def last_run(record: Record, records: Sequence[Record]) -> Record:
    """The finished trial that took this one furthest."""
    for later in records:
        if later.continues == record.number and later.score is not None:
            record = later
    return record
