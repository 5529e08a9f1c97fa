"""One file a model. The file's name is the model's name, and its `MODEL` is the class."""

import hashlib
import importlib
import linecache
import pkgutil
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from trainables.errors import InputError, unknown
from trainables.model_file_migration import with_current_imports

if TYPE_CHECKING:
    from trainables.model import Model

# Made by a search from its other models, and so not one of `model_names`.
BLEND = "blend"


def model_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def read_model(asked: str) -> tuple[str, str | None]:
    """A model's name and, if it is a file of the user's, its source."""
    if not asked.lower().endswith(".py"):
        return asked.lower(), None
    path = Path(asked).expanduser()
    try:
        return path.stem, path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the model file {asked}: {error}") from None


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def find_model(name: str, code: str | None = None) -> "type[Model]":
    if code is not None:
        return _own_model(f"{name}.py", code)
    if name == BLEND:
        return importlib.import_module("trainables.training.blend").MODEL
    if name not in model_names():
        raise unknown("model", name, model_names())
    return importlib.import_module(f"{__name__}.{name}").MODEL


@cache
def _own_model(file: str, code: str) -> "type[Model]":
    """Run from its text, which is how it reaches workers that do not have the file."""
    from trainables.model import Model

    module = ModuleType(f"graphtune_model_{digest(code)}")
    sys.modules[module.__name__] = module  # where pydantic looks up annotations
    linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
    try:
        exec(compile(with_current_imports(code), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f"{file}, line {frames[-1].lineno}" if frames else file
        raise InputError(f"{where}: {type(error).__name__}: {error}") from None
    kind = getattr(module, "MODEL", None)
    if not (isinstance(kind, type) and issubclass(kind, Model) and hasattr(kind, "task")):
        raise InputError(f"{file} must set MODEL to a subclass of Recommender or LinkPredictor")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(f"in {file}, {kind.__name__} must define {' and '.join(missing)}")
    for name, field in kind.Params.model_fields.items():
        if not isinstance(field.default, bool | int | float | str):
            raise InputError(f"in {file}, {name} needs a default that is a number, a bool or text")
    return kind
