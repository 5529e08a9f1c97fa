"""Flags, made from the fields of `Options` and `Source`, where each is declared."""

import argparse
from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_type_hints

from pydantic.fields import FieldInfo

from search.config.options import Options, flag
from trainables.data.source import READING_FIELDS, Source

_OPTIONS = {
    name: FieldInfo.from_annotation(hint)
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if name != "reading"
}


def add_option_flags(
    parser: argparse.ArgumentParser,
    names: Iterable[str] = _OPTIONS,
    without: Collection[str] = (),
    meanings: Mapping[str, str] | None = None,
) -> None:
    """`meanings` replace the help of flags that mean something else to this command."""
    _add(parser, {name: _OPTIONS[name] for name in names if name not in without}, meanings or {})


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading and splitting the data")
    _add(group, {name: Source.model_fields[name] for name in READING_FIELDS}, {})


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """As the keywords of the API. None stands for a flag that was not given."""
    given = {name: value for name, value in vars(args).items() if name in _OPTIONS}
    return given | {"set": dict(args.set or []), "reading": reading_from(args)}


def reading_from(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in READING_FIELDS}


def _add(
    parser: argparse._ActionsContainer, fields: Mapping[str, FieldInfo], meanings: Mapping[str, str]
) -> None:
    """A field's title is the flag's placeholder. One without a title is a switch."""
    for name, field in fields.items():
        kind: dict[str, Any] = {"metavar": field.title}
        if not field.title:
            kind = {"action": argparse.BooleanOptionalAction}
        elif name == "set":
            kind |= {"type": _setting, "nargs": "+", "action": "extend"}
        parser.add_argument(flag(name), help=meanings.get(name, field.description), **kind)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value.strip()
