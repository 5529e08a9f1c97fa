"""A grid's points, in summary.json and in grid.csv."""

from collections.abc import Iterator, Sequence
from typing import Any

from search.config.search_config import SearchConfig
from search.results.summary_types import GridPoint, Summary
from search.selection.outcome import Point
from search.storage.files import FORMAT_VERSION, csv_line


def describe_points(config: SearchConfig, points: Sequence[Point]) -> list[GridPoint]:
    """In the order of the user's lists."""

    def place(point: Point) -> list[int]:
        trial, domains = point.trial, config.models[point.trial.model].space.varied
        lists: dict[str, Any] = {name: one for name, one in domains.items() if name in trial.params}
        places = (one.values.index(trial.params[name]) for name, one in lists.items())
        return [list(config.models).index(trial.model), *places]

    return [_described(config, point) for point in sorted(points, key=place)]


def _described(config: SearchConfig, point: Point) -> GridPoint:
    trial, varied = point.trial, config.models[point.trial.model].space.varied
    return {
        "trial": trial.number,
        "model": trial.model,
        "params": {name: trial.params[name] for name in varied if name in trial.params},
        "reason": trial.reason,
        "whole": not trial.cut_short,
        "valid": {} if trial.score is None else trial.result.scores,
        "test": point.final.test if point.final else {},
    }


def grid_csv(points: Sequence[GridPoint]) -> str:
    rows: list[dict[str, Any]] = [
        {"number": point["trial"], "model": point["model"], **point["params"]} for point in points
    ]
    names = list(dict.fromkeys(name for row in rows for name in row))
    for row, point in zip(rows, points, strict=True):
        row |= {"reason": point["reason"], "format_version": FORMAT_VERSION}
        row |= {f"valid_{name}": score for name, score in point["valid"].items()}
        row |= {f"test_{name}": score for name, score in point["test"].items()}
    scores = dict.fromkeys(n for row in rows for n in row if n.startswith(("valid_", "test_")))
    names = list(dict.fromkeys([*names, *scores, "reason", "format_version"]))
    return csv_line(names) + "".join(csv_line(map(row.get, names)) for row in rows)


def unfinished(summary: Summary, config: SearchConfig) -> Iterator[str]:
    """For the verdict."""
    points, size = summary.get("grid", []), sum(one.space.size for one in config.models.values())
    ended = sum((bool(one["test"]) and one["whole"]) or not one["valid"] for one in points)
    if config.grid and ended < size:
        yield (
            f"Only {ended} of the grid's {size:.0f} points were trained in full and tested. "
            "Run this again with more --time or --trials to finish it."
        )
