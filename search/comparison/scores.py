"""The table's figures: means, spreads, and which models are behind the best beyond doubt."""

from collections.abc import Sequence
from itertools import combinations

from search.comparison.outcome import Row, Tested
from search.selection.significance import holm, over_seeds, p_value
from trainables.evaluation.further import is_objective

# The most chance that a table marks any difference that is not there.
LEVEL = 0.05
# A data set, a metric and two models.
_Pair = tuple[str, str, frozenset[str]]


def table_rows(results: Sequence[Tested]) -> list[Row]:
    rows = [_row(one, metric) for one in results for metric in one.cell.config.metrics]
    p_values = corrected_p_values(results)
    scored = [row for row in rows if row["mean"] is not None]
    for row in scored:
        column = (r for r in scored if (r["data"], r["metric"]) == (row["data"], row["metric"]))
        best = max(column, key=lambda one: one["mean"] or 0.0)
        row["best"] = row["mean"] == best["mean"]
        pair = row["data"], row["metric"], frozenset([row["model"], best["model"]])
        row["p_value"] = p_values.get(pair)
        row["significant"] = p_values.get(pair, 1.0) < LEVEL
    return rows


def corrected_p_values(results: Sequence[Tested]) -> dict[_Pair, float]:
    """Of every pair in the table, since which model is best is itself found on the test part."""
    return holm(
        {
            (one.cell.data, metric, frozenset([one.cell.model, other.cell.model])): p_value(
                [final.of_metric(metric) for final in one.finals],
                [final.of_metric(metric) for final in other.finals],
                metric,
            )
            for one, other in combinations((one for one in results if one.finals), 2)
            if one.cell.data == other.cell.data
            for metric in filter(is_objective, one.cell.config.metrics)
        }
    )


def _row(tested: Tested, metric: str) -> Row:
    values = [final.test[metric] for final in tested.finals]
    found = over_seeds(values) if values else None
    # A training-free model gives the same on every seed, and so is run once.
    spread = found["spread"] if found and tested.winner and tested.winner.seeded else 0.0
    return {
        "data": tested.cell.data,
        "model": tested.cell.model,
        "metric": metric,
        "mean": found["mean"] if found else None,
        "spread": spread if found else None,
        "seeds": len(values),
        "best": False,
        "p_value": None,
        "significant": False,
        "trials": tested.trials,
        "seconds": round(tested.seconds, 1),
        "values": values,
        "failure": tested.failure,
    }
