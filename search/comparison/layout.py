"""The table as it is shown, whatever the format: models down, and data sets across."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from search.comparison.outcome import Row


@dataclass(frozen=True)
class Entry:
    text: str
    spread: str = ""
    bold: bool = False
    # It is significantly behind the best.
    behind: bool = False


@dataclass(frozen=True)
class Layout:
    # Each data set has all of the columns.
    data: list[str]
    columns: list[str]
    lines: dict[str, list[Entry]]


def scores_layout(rows: Sequence[Row]) -> Layout:
    metrics = list(dict.fromkeys(row["metric"] for row in rows))
    return _layout(rows, metrics, lambda own: list(map(_score, own)))


def budgets_layout(rows: Sequence[Row]) -> Layout:
    def budget(own: Sequence[Row]) -> list[Entry]:
        return [Entry(f"{own[0]['trials']:,}"), Entry(f"{own[0]['seconds']:,.0f}")]

    return _layout(rows, ["trials", "seconds"], budget)


def _layout(
    rows: Sequence[Row], columns: list[str], entries: Callable[[Sequence[Row]], list[Entry]]
) -> Layout:
    data = list(dict.fromkeys(row["data"] for row in rows))
    lines: dict[str, list[Entry]] = {row["model"]: [] for row in rows}
    for model, line in lines.items():
        for name in data:
            line += entries([row for row in rows if (row["data"], row["model"]) == (name, model)])
    return Layout(data, columns, lines)


def _score(row: Row) -> Entry:
    if row["mean"] is None:
        return Entry("failed")
    spread = f"{row['spread']:.4f}" if row["seeds"] > 1 else ""
    return Entry(f"{row['mean']:.4f}", spread, row["best"], row["significant"])
