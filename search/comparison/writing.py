"""A comparison's files."""

from collections.abc import Sequence
from urllib.parse import quote

from search.comparison.latex import as_latex
from search.comparison.layout import budgets_layout, scores_layout
from search.comparison.markdown import as_markdown
from search.comparison.outcome import Comparison, Row, Tested
from search.comparison.plan import Plan
from search.comparison.protocol import protocol
from search.comparison.scores import table_rows
from search.results.report.page import template
from search.storage.files import FORMAT_VERSION, csv_line, write
from trainables.evaluation.breakdown import Breakdown


def write_table(plan: Plan, results: Sequence[Tested]) -> Comparison:
    rows, paragraph, out = table_rows(results), protocol(plan, results), plan.out
    scores, budgets = scores_layout(rows), budgets_layout(rows)
    write(out / "table.csv", _as_csv(rows))
    write(out / "table.md", as_markdown(scores, budgets, paragraph))
    write(out / "table.tex", as_latex(scores, budgets, paragraph))
    page = template("comparison.html").render(
        title=", ".join(scores.data),
        scores=scores,
        budgets=budgets,
        protocol=paragraph,
        metric=plan.cells[0].config.metric,
        groups=_breakdowns(results),
        searches=[(one, quote(one.cell.path.relative_to(out).as_posix())) for one in results],
    )
    write(out / "report.html", page)
    return Comparison(out, rows, paragraph)


def _breakdowns(results: Sequence[Tested]) -> dict[str, dict[str, Breakdown]]:
    """By data set, and then by model."""
    found: dict[str, dict[str, Breakdown]] = {}
    for one in results:
        if one.finals and (breakdown := one.finals[0].breakdown):
            found.setdefault(one.cell.data, {})[one.cell.model] = breakdown
    return found


def _as_csv(rows: Sequence[Row]) -> str:
    lines = [csv_line([*rows[0], "format_version"])]
    for row in rows:
        cells = {**row, "values": " ".join(map(repr, row["values"]))}
        lines.append(csv_line([*cells.values(), FORMAT_VERSION]))
    return "".join(lines)
