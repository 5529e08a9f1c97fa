"""`--grid`: the user's lists are all that varies."""

from collections.abc import Mapping, Sequence
from typing import Any

from search.config.space import Space
from trainables.errors import InputError
from trainables.params import Params


def with_lists(fixed: Mapping[str, Any]) -> dict[str, Any]:
    """`--set layers=1,2,3` lists three values."""
    return {
        name: value.split(",") if isinstance(value, str) and "," in value else value
        for name, value in fixed.items()
    }


def held_values(
    params: type[Params], settings: Mapping[str, Any], warm: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """What is not listed has the value of a warm start's winner, of `settings`, or its default."""
    defaults = params().model_dump(include=set(params.domains()))
    return defaults | dict(settings) | dict(next(iter(warm), {}))


def require_grid(spaces: Mapping[str, Space]) -> None:
    for space in spaces.values():
        for name, entry in space.entries().items():
            if isinstance(entry, dict):
                raise InputError(f"--grid takes lists of values, and {name} has a range")
        if space.grid is None:
            raise InputError("this grid has too many points; search it without --grid")
    if sum(space.size for space in spaces.values()) < 2:
        raise InputError(
            "--grid needs a list of values that have an effect, as in --set layers=1,2,3"
        )
