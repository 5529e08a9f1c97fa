"""How a model declares a parameter: its limits, default, help text and search range, once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from trainables.errors import InputError, unknown
from trainables.ops.backends import BACKENDS, DEFAULT_BACKEND, installed

Value = bool | int | float | str


@dataclass(frozen=True)
class Range:
    """Search from `low` to `high`, both included; whole numbers if the parameter is one."""

    low: float
    high: float
    log: bool = False

    def nearest(self, value: Any) -> Value:
        return type(value)(min(max(value, self.low), self.high))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (", log" if self.log else "")


@dataclass(frozen=True)
class Choice:
    """Search among the listed values."""

    values: tuple[Value, ...]

    def nearest(self, value: Any) -> Value:
        if isinstance(value, str):
            return value if value in self.values else self.values[0]
        return min(self.values, key=lambda choice: abs(choice - value))

    def __str__(self) -> str:
        return ", ".join(map(show, self.values))


Domain = Range | Choice


@dataclass(frozen=True)
class Only:
    """The parameter has an effect, and is searched, only where another has this value."""

    name: str
    value: Value

    def holds(self, value: object) -> bool:
        return value == self.value

    def __str__(self) -> str:
        return f"if `{self.name}={show(self.value)}`"


@dataclass(frozen=True)
class Unless(Only):
    """The parameter has no effect, and is not searched, where another has this value."""

    def holds(self, value: object) -> bool:
        return value != self.value

    def __str__(self) -> str:
        return f"unless `{self.name}={show(self.value)}`"


@dataclass(frozen=True)
class InScorer:
    """Training does not read the parameter, so its range is searched on the trained model."""


@dataclass(frozen=True)
class OwnMeaning:
    """Other models have a parameter of this name, and mean something else by it."""


PROPAGATING = Unless("layers", 0)
EmbeddingDim = Annotated[int, Field(ge=1, le=4096, description="embedding size")]
Layers = Annotated[int, Field(ge=0, le=32, description="propagation layers, K")]
L2 = Annotated[float, Field(ge=0, description="strength of the L2 penalty, lambda")]
Dropout = Annotated[float, Field(ge=0, lt=1, description="share of activations dropped")]
EdgeDropout = Annotated[float, Field(ge=0, lt=1, description="share of edges dropped in a step")]
SelfLoops = Annotated[bool, Field(description="link each node to itself")]
LearningRate = Annotated[float, Field(gt=0, description="Adam's learning rate")]
LrHalving = Annotated[
    int, Field(ge=0, description="at step t the rate is `lr / (1 + t / this)`; 0 keeps it constant")
]
AdamBeta1 = Annotated[float, Field(ge=0, lt=1, description="Adam's momentum")]
Averaging = Annotated[
    bool, Field(description="score and export a running average of the weights, not the last ones")
]
Epochs = Annotated[int, Field(ge=1, description="the most epochs to run")]
Patience = Annotated[
    int, Field(ge=0, description="validations without a new best before stopping; 0 never stops")
]
Backend = Annotated[
    str, AfterValidator(installed), Field(description=f"the sparse product: {', '.join(BACKENDS)}")
]


class Params(BaseModel):
    """A model narrows this with its published defaults and its ranges."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )
    # Points inside the ranges that often do well, tried right after the defaults.
    presets: ClassVar[tuple[dict[str, Value], ...]] = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """The defaults, with `values` (which may be text) checked and laid over them."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("parameter", str(name), cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @classmethod
    def domains(cls) -> dict[str, Domain]:
        """The parameters that are searched unless the user says otherwise."""
        domains = cls._notes(Domain)
        for name, domain in domains.items():
            if isinstance(domain, Range) and cls.model_fields[name].annotation is float:
                domains[name] = Range(float(domain.low), float(domain.high), domain.log)
        return domains

    @classmethod
    def conditions(cls) -> dict[str, Only]:
        return cls._notes(Only)

    @classmethod
    def own_meanings(cls) -> set[str]:
        return set(cls._notes(OwnMeaning))

    @classmethod
    def in_scorer(cls) -> set[str]:
        return set(cls._notes(InScorer))

    @classmethod
    def _notes(cls, kind: Any) -> dict[str, Any]:
        return {
            name: note
            for name, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, kind)
        }

    @classmethod
    def table(cls) -> list[tuple[str, str, str, str]]:
        """Name, default, range and meaning of each parameter, for `--help` and the docs."""
        domains = cls.domains()
        when = {name: f" ({condition})" for name, condition in cls.conditions().items()}
        return [
            (
                name,
                show(field.default),
                str(domains.get(name, "fixed")),
                (field.description or "") + when.get(name, ""),
            )
            for name, field in cls.model_fields.items()
        ]


class TrainedParams(Params):
    """What every model has that learns by gradient descent."""

    embedding_dim: EmbeddingDim = 64
    l2: L2 = 0.0
    dropout: Dropout = 0.0
    lr: LearningRate = 1e-3
    lr_halving: LrHalving = 0
    adam_beta1: AdamBeta1 = 0.9
    averaging: Averaging = False
    epochs: Epochs = 1000
    patience: Patience = 30


class GraphParams(TrainedParams):
    """What those have that propagate over the graph."""

    layers: Annotated[Layers, Range(1, 4)] = 2
    edge_dropout: EdgeDropout = 0.0
    self_loops: SelfLoops = False
    backend: Backend = DEFAULT_BACKEND


def without_idle(values: Mapping[str, Any], conditions: Mapping[str, Only]) -> dict[str, Any]:
    """`values` without those that have no effect."""

    def acts(name: str) -> bool:
        only = conditions.get(name)
        return only is None or (only.holds(values.get(only.name)) and acts(only.name))

    return {name: value for name, value in values.items() if acts(name)}


def show(value: Value) -> str:
    """A value as a user would type it, floats to three digits."""
    return f"{value:.3g}" if isinstance(value, float) else str(value).lower()


def explain(error: ValidationError) -> str:
    """The first thing that pydantic refused, as one line."""
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"{name} is missing"
    rule = first["msg"].removeprefix("Value error, ")
    return f"{name}={first['input']!r} is not valid: {rule[0].lower()}{rule[1:]}"
