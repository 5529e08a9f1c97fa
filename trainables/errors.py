"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable

# What plain `RuntimeError`s say: torch on a CPU, CUDA's runtime and driver, and cuBLAS and its kin.
_OUT_OF_MEMORY = ("can't allocate memory", "error: out of memory", "_STATUS_ALLOC_FAILED")


class InputError(ValueError):
    """A file, flag or value is wrong; the message says which, and what would be right."""


class DivergedError(ArithmeticError):
    """Training produced a loss or a vector that is not finite."""


class HungError(RuntimeError):
    """A model's own code did not return."""


class SearchError(RuntimeError):
    """A search ran, and has no winner."""


def reason_for(error: BaseException) -> str:
    """Why a training failed, in one line."""
    text = " ".join(str(error).split())
    if isinstance(error, DivergedError | HungError):
        return text
    if isinstance(error, SystemExit):
        return f"the model called sys.exit({error.code!r})"
    kind = type(error).__name__
    if "MemoryError" in kind or any(words in text for words in _OUT_OF_MEMORY):
        return "it ran out of memory"
    return f"{kind}: {text}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")
