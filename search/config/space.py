"""The search space: a model's declared ranges, changed by `--space` and `--set`."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import TypeAdapter, ValidationError

from trainables.errors import InputError, unknown
from trainables.params import Choice, Domain, Only, Params, Range, Value, explain, without_idle

_RANGE_KEYS = ("low", "high", "log")
_GRID_POINTS = 10_000
WIDTH = "embedding_dim"


@dataclass(frozen=True)
class Space:
    """A point of it holds only the parameters that have an effect there."""

    domains: dict[str, Domain]
    # Every parameter's published default, moved only as far as the user's values and ranges demand.
    base: dict[str, Value] = field(default_factory=dict)
    # Tried first: that default, then any warm start and the model's presets, moved in the same way.
    first_points: list[dict[str, Value]] = field(default_factory=list)
    conditions: Mapping[str, Only] = field(default_factory=dict)
    # Parameters that have no effect on this data.
    idle: Collection[str] = ()
    # Ranges that are searched on each trained model.
    in_scorer: Mapping[str, Range] = field(default_factory=dict)
    # The one of `first_points` that won an earlier search. It runs before all others, as it is.
    earlier_winner: dict[str, Value] | None = None

    @classmethod
    def build(
        cls,
        params: type[Params],
        entries: Mapping[str, Any],
        warm: Iterable[Mapping[str, Any]] = (),
        idle: Collection[str] = (),
        active: Collection[str] = (),
        in_scorer: Collection[str] = (),
        under_presets: Mapping[str, Value] | None = None,
        first_won: bool = False,
        with_presets: bool = True,
    ) -> "Space":
        """`entries` are values, lists and ranges. `warm` points go before the model's presets.

        `idle` parameters have no effect, and `active` ones have one, whatever the model declares.
        With `first_won`, the first of `warm` is the earlier winner.
        """
        domains = params.domains()
        presets = ({**(under_presets or {}), **preset} for preset in params.presets * with_presets)
        starts = [params.parse(start).model_dump() for start in ({}, *warm, *presets)]
        for name, entry in entries.items():
            domain = _domain(params, name, entry)
            for start in starts:
                start[name] = domain.nearest(start[name])
            if isinstance(domain, Choice) and len(domain.values) == 1:
                domains.pop(name, None)
            else:
                domains[name] = domain
        conditions = {name: c for name, c in params.conditions().items() if name not in active}
        ranges = {n: d for n, d in domains.items() if n in in_scorer and isinstance(d, Range)}
        space = cls(domains, starts[0], [], conditions, set(idle) - set(active), ranges)
        # A grid that the user laid out has no room for a point beside it.
        snap = bool(entries) and space.grid is not None
        points = [
            space.point({n: d.nearest(one[n]) if snap else one[n] for n, d in domains.items()})
            for one in starts
        ]
        winner = points[1] if first_won else None
        return replace(space, first_points=_without_repeats(points), earlier_winner=winner)

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "Space":
        """The ranges that `entries` gave, without the model."""
        domains: dict[str, Domain] = {
            name: Range(**entry) if isinstance(entry, dict) else Choice(tuple(entry))
            for name, entry in entries.items()
            if isinstance(entry, dict | list)
        }
        return cls(domains)

    @property
    def fixed(self) -> dict[str, Value]:
        return {name: value for name, value in self.base.items() if name not in self.domains}

    @cached_property
    def searched(self) -> dict[str, Domain]:
        """The domains that have an effect somewhere, each after the one that it depends on."""
        names = sorted(filter(self._can_act, self.domains), key=self._depth)
        return {name: self.domains[name] for name in names}

    @property
    def varied(self) -> dict[str, Domain]:
        """A domain of one value only sets all trials apart from the published default."""
        return {
            name: domain
            for name, domain in self.domains.items()
            if name in self.searched
            and not (isinstance(domain, Choice) and len(domain.values) == 1)
        }

    @property
    def size(self) -> float:
        """Further trials would only repeat earlier ones."""
        return math.inf if self.grid is None else len(self.grid)

    @cached_property
    def grid(self) -> list[dict[str, Value]] | None:
        """Every point, the first ones first, if there are only lists to search and few points."""
        lists = [d.values for d in self.searched.values() if isinstance(d, Choice)]
        if len(lists) < len(self.searched) or math.prod(map(len, lists)) > _GRID_POINTS:
            return None
        points = (self.point(dict(zip(self.searched, one, strict=True))) for one in product(*lists))
        return _without_repeats([*self.first_points, *points])

    def point(self, values: Mapping[str, Any]) -> dict[str, Value]:
        """These values over the others' `base`, without those that then have no effect."""
        effective = without_idle(self.base | dict(values), self.conditions)
        return {name: value for name, value in effective.items() if name not in self.idle}

    def largest(self) -> dict[str, Any]:
        """The point where every searched number is at its highest."""
        return self.base | {
            name: domain.high if isinstance(domain, Range) else max(domain.values)
            for name, domain in self.searched.items()
        }

    def name_of(self, params: Mapping[str, Any], without: Collection[str] = ()) -> str:
        """The same for two points that train alike."""
        ignored = (*without, *self.in_scorer)
        return repr([item for item in self.point(params).items() if item[0] not in ignored])

    def resized(self, params: Mapping[str, Any], factor: float) -> dict[str, Any]:
        """At the largest searched embedding size within `factor` times its own, or the smallest.

        The points of a grid are the user's, and stay as they are.
        """
        if (domain := self.searched.get(WIDTH)) is None or self.grid:
            return dict(params)
        most = params[WIDTH] * factor
        if isinstance(domain, Range):
            doublings = math.floor(math.log2(max(factor, 1e-9)))
            return {**params, WIDTH: domain.nearest(int(params[WIDTH] * 2**doublings))}
        sizes: Any = domain.values
        return {**params, WIDTH: max((size for size in sizes if size <= most), default=min(sizes))}

    def lowered(self, name: str) -> "Space | None":
        """With this number's range cut short at the top; None if it can be cut no further."""
        domain: Any = self.domains[name]
        if isinstance(domain, Range):
            middle = type(domain.high)((domain.low + domain.high) / 2)
            if not isinstance(middle, int) or domain.low == domain.high:
                return None
            domain = replace(domain, high=middle)
        elif len(domain.values) > 1 and type(top := max(domain.values)) is int:
            domain = Choice(tuple(value for value in domain.values if value != top))
        else:
            return None
        space = replace(self, domains=self.domains | {name: domain})
        top = space.largest()[name]
        points = (
            one | {name: min(one[name], top)} if name in one else one for one in self.first_points
        )
        return replace(space, first_points=_without_repeats(points))

    def inside(self, params: Mapping[str, Any]) -> dict[str, Value]:
        """The searched values that lie in their ranges. A published default's may not."""
        return {
            name: params[name]
            for name, domain in self.domains.items()
            if name in params and domain.nearest(params[name]) == params[name]
        }

    def contains(self, params: Mapping[str, Any]) -> bool:
        return self.inside(params).keys() == params.keys() & self.domains.keys()

    def entries(self) -> dict[str, Any]:
        """The whole space, in the form that a `--space` file has."""
        ranges = {
            name: list(domain.values) if isinstance(domain, Choice) else asdict(domain)
            for name, domain in self.domains.items()
        }
        return self.fixed | ranges

    def _can_act(self, name: str) -> bool:
        if name in self.idle or (only := self.conditions.get(name)) is None:
            return name not in self.idle
        domain = self.domains.get(only.name, Choice((self.base[only.name],)))
        values = (
            domain.values
            if isinstance(domain, Choice)
            else (domain.low, domain.high, domain.nearest(only.value))
        )
        return any(map(only.holds, values)) and self._can_act(only.name)

    def _depth(self, name: str) -> int:
        return 1 + self._depth(only.name) if (only := self.conditions.get(name)) else 0


def distribution(domain: Domain) -> BaseDistribution:
    """The domain in Optuna's terms."""
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.values)
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return IntDistribution(domain.low, domain.high, log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)


def _without_repeats(points: Iterable[dict[str, Value]]) -> list[dict[str, Value]]:
    return list({tuple(point.items()): point for point in points}.values())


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
