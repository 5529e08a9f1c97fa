"""The search space: a model's declared ranges, changed by `--space` and `--set`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from trainables.errors import InputError, unknown
from trainables.params import Choice, Domain, Params, Range, Value, explain

_RANGE_KEYS = ("low", "high", "log")
_GRID_POINTS = 10_000
_WIDTH = "embedding_dim"


@dataclass(frozen=True)
class Space:
    domains: dict[str, Domain]
    # Tried first: the published defaults, then the model's other starts, each moved only as far as
    # the user's own values and ranges demand.
    starts: list[dict[str, Value]]

    @classmethod
    def build(
        cls,
        params: type[Params],
        entries: Mapping[str, Any],
        warm: Iterable[Mapping[str, Any]] = (),
    ) -> "Space":
        """`entries` are values, lists and ranges. `warm` points go before the model's starts."""
        domains = params.domains()
        starts = [params.parse(start).model_dump() for start in ({}, *warm, *params.starts)]
        for name, entry in entries.items():
            domain = _domain(params, name, entry)
            for start in starts:
                start[name] = domain.nearest(start[name])
            if isinstance(domain, Choice) and len(domain.values) == 1:
                domains.pop(name, None)
            else:
                domains[name] = domain
        for start in starts:  # what is not searched is the same in all trials
            start |= {name: value for name, value in starts[0].items() if name not in domains}
        return cls(domains, [s for n, s in enumerate(starts) if s not in starts[:n]])

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "Space":
        """The ranges that `entries` gave, without the model."""
        domains: dict[str, Domain] = {
            name: Range(**entry) if isinstance(entry, dict) else Choice(tuple(entry))
            for name, entry in entries.items()
            if isinstance(entry, dict | list)
        }
        return cls(domains, [])

    @property
    def fixed(self) -> dict[str, Value]:
        return {name: value for name, value in self.starts[0].items() if name not in self.domains}

    @property
    def varied(self) -> dict[str, Domain]:
        """A domain of one value only sets all trials apart from the published default."""
        return {
            name: domain
            for name, domain in self.domains.items()
            if not (isinstance(domain, Choice) and len(domain.values) == 1)
        }

    @property
    def size(self) -> float:
        """Further trials would only repeat earlier ones."""
        return math.inf if self.grid is None else len(self.grid)

    @cached_property
    def grid(self) -> list[dict[str, Value]] | None:
        """The starts and all other points, if there are only lists to search and few points."""
        lists = [d.values for d in self.domains.values() if isinstance(d, Choice)]
        if len(lists) < len(self.domains) or math.prod(map(len, lists)) > _GRID_POINTS:
            return None
        points = (self.fixed | dict(zip(self.domains, one, strict=True)) for one in product(*lists))
        return [*self.starts, *(point for point in points if point not in self.starts)]

    def largest(self) -> dict[str, Any]:
        """The point where every searched number is at its highest."""
        return self.starts[0] | {
            name: domain.high if isinstance(domain, Range) else max(domain.values)
            for name, domain in self.domains.items()
        }

    def widened(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` at the next embedding size that is searched, if there is one."""
        if (domain := self.domains.get(_WIDTH)) is None:
            return dict(params)
        own = params[_WIDTH]
        sizes: Any = domain.values if isinstance(domain, Choice) else [domain.nearest(2 * own)]
        return {**params, _WIDTH: min((size for size in sizes if size > own), default=own)}

    def inside(self, params: Mapping[str, Any]) -> dict[str, Value]:
        """The nearest searched values; a published default may lie outside the ranges."""
        return {name: domain.nearest(params[name]) for name, domain in self.domains.items()}

    def entries(self) -> dict[str, Any]:
        """The whole space, in the form that a `--space` file has."""
        ranges = {
            name: list(domain.values) if isinstance(domain, Choice) else asdict(domain)
            for name, domain in self.domains.items()
        }
        return self.fixed | ranges


def _domain(params: type[Params], name: str, entry: Any) -> Domain:
    def checked(value: Any) -> Any:
        return getattr(params.parse({name: value}), name)

    if not isinstance(entry, dict):
        values = tuple(dict.fromkeys(map(checked, entry if isinstance(entry, list) else [entry])))
        if not values:
            raise InputError(f"the list of values for {name} is empty")
        return Choice(values)
    for key in entry:
        if key not in _RANGE_KEYS:
            raise unknown(f"key in the range of {name}", str(key), _RANGE_KEYS)
    if not {"low", "high"} <= entry.keys():
        raise InputError(f"the range of {name} needs both low and high")
    low, high = checked(entry["low"]), checked(entry["high"])
    if isinstance(low, bool | str):
        raise InputError(f"{name} is not a number: give it a list of values, not a range")
    try:
        log = TypeAdapter(Range).validate_python(entry).log
    except ValidationError as error:
        raise InputError(f"in the range of {name}, {explain(error)}") from None
    if low > high:
        raise InputError(f"the range of {name} is empty: low {low:g} is above high {high:g}")
    if log and low <= 0:
        raise InputError(f"the log range of {name} must start above 0, not at {low:g}")
    return Range(low, high, log) if low < high else Choice((low,))
