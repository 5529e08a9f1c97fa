"""Which inherited parameters a model file ignores. Its code is read, and not run."""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from trainables.errors import InputError
from trainables.model import Model
from trainables.training.trainer import Trainer

# With these, code can read a parameter without naming it.
_READS_ANY = {"model_dump", "__dict__", "getattr", "vars"}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@cache
def ignored(kind: type[Model]) -> frozenset[str]:
    """Those that no code which the model can reach names. In doubt, a parameter counts as read."""
    declared = {
        name
        for base in kind.Params.__mro__
        if not _is_built_in(base.__module__)
        for name in inspect.get_annotations(base)
    }
    unread = set(kind.Params.model_fields) - declared
    for function in _reachable([*_methods(kind), *_methods(kind.Params), *_methods(Trainer)]):
        own = not _is_built_in(function.__module__)
        for code in _with_nested(function.__code__):
            if own and _READS_ANY & set(code.co_names):
                return frozenset()
            steps = dis.get_instructions(code)
            unread -= {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    return frozenset(unread)


def refuse_ignored(name: str, kind: type[Model], entries: Mapping[str, Any]) -> None:
    """`entries` are the values, lists and ranges that the user gave a model file."""
    for key in sorted(ignored(kind) & entries.keys()):
        entry, default = entries[key], kind.Params.model_fields[key].default
        if (
            isinstance(entry, list | dict)
            or getattr(kind.Params.parse({key: entry}), key) != default
        ):
            raise InputError(
                f"{name}.py inherits the parameter {key} and never reads it, so it would have no "
                f"effect. Use params.{key} in the model, or give it to others as MODEL.{key}."
            )


def _reachable(functions: list[FunctionType]) -> Iterator[FunctionType]:
    """These, and the functions and classes that they name, and so on."""
    seen: set[FunctionType] = set()
    while functions:
        if (function := functions.pop()) in seen or _is_library(function.__module__):
            continue
        seen.add(function)
        yield function
        names = {name for code in _with_nested(function.__code__) for name in code.co_names}
        named = [function.__globals__.get(name) for name in names]
        modules = [one for one in named if isinstance(one, ModuleType)]
        for one in (*named, *(vars(module).get(name) for module in modules for name in names)):
            functions += _methods(one) if isinstance(one, type) else _functions(one)


def _methods(kind: type) -> Iterator[FunctionType]:
    """Without those that are overridden, unless the override calls `super`."""
    hidden: set[str] = set()
    for base in kind.__mro__:
        for name, member in vars(base).items():
            if name not in hidden:
                yield from (functions := _functions(member))
                codes = (code for one in functions for code in _with_nested(one.__code__))
                hidden |= {name} if all("super" not in code.co_names for code in codes) else set()


def _functions(member: Any) -> list[FunctionType]:
    """What a function, a method or a property runs, within any decorators."""
    found = [member] if isinstance(member, FunctionType) else []
    inner = (inspect.getattr_static(member, name, None) for name in ("__wrapped__", "func"))
    if isinstance(member, classmethod | staticmethod | property):
        inner = (getattr(member, name, None) for name in ("__func__", "fget"))
    return found + [one for part in inner if callable(part) for one in _functions(part)]


def _with_nested(code: CodeType) -> Iterable[CodeType]:
    nested = (one for one in code.co_consts if isinstance(one, CodeType))
    return [code, *(inner for one in nested for inner in _with_nested(one))]


def _is_built_in(module: str | None) -> bool:
    return str(module).partition(".")[0] == "trainables"


def _is_library(module: str | None) -> bool:
    file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
    return file.startswith(_LIBRARIES) and not _is_built_in(module)
