"""What a folder of format 1 meant, in today's terms."""

import shlex
from collections.abc import Mapping
from typing import Any

from trainables.data.source import Source

# The names under which it saved data from memory.
ATTACHED_THEN = ("frame.parquet", "graph.parquet", "features.npz")
_SWITCHES = ("header", "refit", "baselines")


def reading_then(link: bool) -> dict[str, Any]:
    """How it read every graph. Its files do not say so, since there was no other way."""
    return {"bipartite": False, "non_edges": "uniform", "scale_features": False} if link else {}


def request_then(about: Mapping[str, Any]) -> dict[str, Any]:
    """What search.json's `request` would hold. Format 1 has only the command."""
    words, flags = iter(shlex.split(about["command"])[3:]), dict[str, Any]()
    for word in words:
        name = word.removeprefix("--").replace("-", "_")
        if name == "set":  # it comes last
            flags[name] = dict(setting.split("=", 1) for setting in words)
        elif name.removeprefix("no_") in _SWITCHES:
            flags[name.removeprefix("no_")] = not name.startswith("no_")
        else:
            flags[name] = next(words)
    link = "nodes" in about["survey"]
    reading = {name: flags.pop(name) for name in Source.model_fields if name in flags}
    return (
        {"set": {}}
        | flags
        | {
            "task": "link" if link else "recommend",
            "reading": {"split": "random"} | reading | reading_then(link),
        }
    )
