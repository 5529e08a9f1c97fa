"""Scores and parameters, as the console and the report show them."""

from collections.abc import Mapping
from typing import Any

from trainables.params import show


def scores_text(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items()) or "not scored"


def params_text(params: Mapping[str, Any]) -> str:
    if isinstance(members := params.get("members"), list):
        return " + ".join(f"{one['weight']:g} {one['model']}" for one in members)
    return " ".join(f"{name}={show(value)}" for name, value in params.items())


def spread_text(scores: Mapping[str, Any] | None) -> str:
    """Of `significance.over_seeds`."""
    if not scores:
        return ""
    spread = "" if scores["spread"] is None else f" ±{scores['spread']:.4f}"
    return f"{scores['mean']:.4f}{spread}"
