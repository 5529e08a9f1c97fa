"""Puts the report together from an output folder."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from search.config.space import Space
from search.results.report import figures
from search.results.text import params_text, spread_text
from search.storage.files import FORMAT_VERSION, read_json, write
from search.storage.folder import Folder
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from trainables.params import Only, without_idle

_LEADERBOARD = 10


def write_report(folder: Folder, finished: Sequence[Trial]) -> Path:
    about, leaderboard = read_json(folder.about), Leaderboard(finished)
    summary = read_json(folder.summary) if folder.summary.exists() else None
    if summary and summary["trials"] != leaderboard.counts:
        summary = None  # the search has gone on since
    finished = list(leaderboard.configurations.values())
    scored = sorted((r for r in finished if r.score is not None), key=lambda trial: trial.rank)
    trials = [trial for trial in scored if not trial.outdated]
    spaces = {model: Space.of(entries) for model, entries in about["space"].items()}

    top = {r.number: r for r in (*trials[:_LEADERBOARD], *leaderboard.leaders.values())}
    rows = [
        (trial, _searched(trial, spaces[trial.model], about))
        for trial in sorted(top.values(), key=lambda trial: trial.rank)
    ]
    page = template("report.html").render(
        about=about,
        summary=summary,
        counts=leaderboard.counts,
        leaderboard=rows,
        outdated=[(r, _searched(r, spaces[r.model], about)) for r in finished if r.outdated],
        failed=[trial for trial in finished if trial.state == "failed"],
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        **_plots(trials, spaces, about, summary),
    )
    write(path := folder.path / "report.html", page)
    return path


def template(name: str) -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("search.results.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"params": params_text, "spread": spread_text}
    return pages.get_template(name, globals={"format_version": FORMAT_VERSION})


def _searched(trial: Trial, space: Space, about: Mapping[str, Any]) -> dict[str, Any]:
    # Only in format 1 does a trial list parameters that had no effect.
    stored = about.get("conditions", {}).get(trial.model, {})
    conditions = {name: Only(*only) for name, only in stored.items()}
    effective = without_idle(trial.params, conditions)
    return {name: effective[name] for name in space.varied if name in effective}


def _plots(
    trials: Sequence[Trial],
    spaces: Mapping[str, Space],
    about: Mapping[str, Any],
    summary: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """`trials` come best first."""
    metric, models = about["metric"], []
    for model in dict.fromkeys(trial.model for trial in trials):
        space, own = spaces[model], [trial for trial in trials if trial.model == model]
        # A default that was cut short would pass for evidence against its values.
        own = [r for r in own if not (r.origin == "default" and r.cut_short)] or own
        effective = [_searched(trial, space, about) for trial in own]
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
        name = summary and summary["confirmation"]["best_baseline"]
        if summary and name and (valid := summary["baseline_tuning"][name]["valid"]):
            marks[f"{name} (baseline)"] = valid[metric]
        overview = {
            "Best score against time": figures.progress(trials, metric, marks),
            "Learning curves": figures.curves(trials, metric),
            "Score against cost": figures.cost(trials, metric),
        }
    points = (summary or {}).get("grid", ())
    varied = dict.fromkeys(name for point in points for name in point["params"])
    return {
        "grid": [figures.grid(points, name, metric) for name in varied],
        "overview": {title: figure for title, figure in overview.items() if figure["data"]},
        "models": models,
        "importance_trials": figures.IMPORTANCE_TRIALS,
    }
