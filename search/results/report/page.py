"""Puts the report together from an output folder."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from search.cli.console import params_text, spread_text
from search.config.space import Space
from search.results.report import figures
from search.storage.files import FORMAT_VERSION, read_json, write
from search.storage.folder import Folder
from search.storage.trial import Record
from search.tuning.leaderboard import Standings
from trainables.params import Only, without_idle

_LEADERBOARD = 10


def write_report(folder: Folder, finished: Sequence[Record]) -> Path:
    about, standings = read_json(folder.about), Standings(finished)
    summary = read_json(folder.summary) if folder.summary.exists() else None
    if summary and summary["trials"] != standings.counts:
        summary = None  # the search has gone on since
    scored = sorted((r for r in finished if r.score is not None), key=lambda record: record.rank)
    trials = [record for record in scored if not record.outdated]
    spaces = {model: Space.of(entries) for model, entries in about["space"].items()}

    top = {r.number: r for r in (*trials[:_LEADERBOARD], *standings.leaders.values())}
    leaderboard = [
        (record, _searched(record, spaces[record.model], about))
        for record in sorted(top.values(), key=lambda record: record.rank)
    ]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("search.results.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"params": params_text, "spread": spread_text}
    page = pages.get_template("report.html").render(
        format_version=FORMAT_VERSION,
        about=about,
        summary=summary,
        counts=standings.counts,
        leaderboard=leaderboard,
        outdated=[(r, _searched(r, spaces[r.model], about)) for r in finished if r.outdated],
        failed=[record for record in finished if record.state == "failed"],
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        **_plots(trials, spaces, about, summary),
    )
    write(path := folder.path / "report.html", page)
    return path


def _searched(record: Record, space: Space, about: Mapping[str, Any]) -> dict[str, Any]:
    # Only in format 1 does a trial list parameters that had no effect.
    stored = about.get("conditions", {}).get(record.model, {})
    conditions = {name: Only(*only) for name, only in stored.items()}
    effective = without_idle(record.params, conditions)
    return {name: effective[name] for name in space.varied if name in effective}


def _plots(
    trials: Sequence[Record],
    spaces: Mapping[str, Space],
    about: Mapping[str, Any],
    summary: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """`trials` come best first."""
    metric, models = about["metric"], []
    for model in dict.fromkeys(record.model for record in trials):
        space, own = spaces[model], [record for record in trials if record.model == model]
        # A default that was cut short would pass for evidence against its values.
        own = [r for r in own if not (r.origin == "default" and r.cut_short)] or own
        effective = [_searched(record, space, about) for record in own]
        used = {
            name: [r for r, names in zip(own, effective, strict=True) if name in names]
            for name in space.varied
        }
        plots = [figures.parameter(rs, space, name, metric) for name, rs in used.items() if rs]
        # One that has no effect in the best trial would be ranked by chance.
        ranked = Space({name: d for name, d in space.domains.items() if name in effective[0]})
        if plots:
            models.append((model, len(own), figures.importance(own, ranked), plots))
    overview = {}
    if trials:
        marks = {}
        if summary and (name := summary["confirmation"]["best_baseline"]):
            marks[f"{name} (baseline)"] = summary["baseline_tuning"][name]["valid"][metric]
        overview = {
            "Best score against time": figures.progress(trials, metric, marks),
            "Learning curves": figures.curves(trials, metric),
            "Score against cost": figures.cost(trials, metric),
        }
    return {
        "overview": {title: figure for title, figure in overview.items() if figure["data"]},
        "models": models,
        "importance_trials": figures.IMPORTANCE_TRIALS,
    }
