"""One file a model. The file's name is the model's name, and its `MODEL` is the class."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from trainables.errors import unknown

if TYPE_CHECKING:
    from trainables.model import Model


def model_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def find_model(name: str) -> "type[Model]":
    if name not in model_names():
        raise unknown("model", name, model_names())
    return importlib.import_module(f"{__name__}.{name}").MODEL
