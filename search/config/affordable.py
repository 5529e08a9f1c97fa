"""Which of a search's models get trials, and in how much of their spaces."""

from collections.abc import Mapping

from search.config import policy
from search.config.search_config import SearchConfig
from search.config.space import Space
from trainables.errors import InputError
from trainables.log import log
from trainables.memory import require_memory, total_memory
from trainables.model import Learner

# The rest is for this process, Ray and the system.
_MEMORY_SHARE = 0.75


def affordable_spaces(
    config: SearchConfig, time_limit: float, *, local: bool, on_gpus: bool
) -> dict[str, Space]:
    """Learners go first: their first runs are short, and tell what the time will buy."""
    spaces = {}
    for name, spec in config.models.items():
        kind, first = spec.kind, spec.space.first_points[:2][-1]
        seconds = kind.core_seconds(kind.Params.parse(first), config.dataset.training)
        too_slow = seconds > policy.UNBROKEN_TRIAL_SHARE * time_limit
        try:
            if len(config.models) > 1 and too_slow and not (on_gpus and kind.uses_device):
                raise InputError(f"one trial needs about {seconds:,.0f} s; give it more --time")
            spaces[name] = _within_memory(config, name) if local else spec.space
        except InputError as error:
            if not spaces and name == list(config.models)[-1]:
                raise
            log.info(f"Leaving out {name}: {error}")
    order = sorted(spaces, key=lambda name: not issubclass(config.models[name].kind, Learner))
    return {name: spaces[name] for name in order}


def worker_memory(config: SearchConfig, spaces: Mapping[str, Space]) -> int:
    """About how many bytes a worker needs that runs these in turn, and keeps what trials share."""
    kept = {}
    for name, space in spaces.items():
        kind = config.models[name].kind
        kept[name] = 4 * kind.kept_values(
            kind.Params.parse(space.largest()), config.dataset.training
        )
    own = (_memory(config, name, space) - kept[name] for name, space in spaces.items())
    return max(own) + sum(kept.values())


def most_workers(memory: int) -> int:
    """How many workers of so many bytes this machine holds."""
    return max(1, int(_MEMORY_SHARE * total_memory() // memory))


def _within_memory(config: SearchConfig, name: str) -> Space:
    """The range that costs the most is cut short, again and again, until the largest trial fits."""
    space = whole = config.models[name].space
    while (needed := _memory(config, name, space)) > _MEMORY_SHARE * total_memory():
        lower = filter(None, map(space.lowered, space.searched))
        least = min(lower, key=lambda one: _memory(config, name, one), default=space)
        if _memory(config, name, least) >= needed:
            break
        space = least
    require_memory(
        needed, f"the smallest {name} trial in this space", "lower embedding_dim or layers"
    )
    tops = [
        f"{n} up to {space.largest()[n]}" for n, d in whole.domains.items() if space.domains[n] != d
    ]
    if tops:
        log.info(f"To fit this machine's memory, {name} searches only {' and '.join(tops)}")
    return space


def _memory(config: SearchConfig, name: str, space: Space) -> int:
    kind = config.models[name].kind
    return kind.memory(kind.Params.parse(space.largest()), config.dataset.training)
