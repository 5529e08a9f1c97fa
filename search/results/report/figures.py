"""The report's plots, as Plotly's JSON. Plotly reads text as markup, so names are escaped."""

import warnings
from collections.abc import Mapping, Sequence
from html import escape
from itertools import accumulate
from typing import Any

import optuna

from search.config.space import Space
from search.results.text import params_text
from search.storage.trial import Trial
from search.tuning.sampler import scored
from trainables.params import Choice, show

Figure = dict[str, Any]
_BLUE, _GREY, _ORANGE = "#2563c9", "#9aa3ae", "#d9620f"
_MODEL_COLOURS = (_BLUE, "#1a9a78", "#8b5fc7", "#c9497b", "#b58a00", "#1b9ec4", "#7a6a58")
_CURVES, _POINTS, _LEGEND_LINES = 120, 80, 12
# With fewer, importance would be noise.
IMPORTANCE_TRIALS = 8


def progress(trials: Sequence[Trial], metric: str, marks: Mapping[str, float]) -> Figure:
    """`marks` are scores to draw as level lines."""
    ordered = sorted((trial for trial in trials if not trial.is_sampled), key=_ended)
    times = list(map(_ended, ordered))
    best = list(accumulate((trial.result.score for trial in ordered), max))
    line = {"x": times, "y": best, "mode": "lines", "name": "best so far", "hoverinfo": "skip"}
    levels = [
        {
            "x": [0, max(times, default=0)],
            "y": [score, score],
            "mode": "lines",
            "name": escape(name),
            "line": {"dash": "dot", "color": "#444", "width": 1.5},
        }
        for name, score in marks.items()
    ]
    steps = line | {"line": {"shape": "hv", "color": _ORANGE}}
    return _figure([*_dots(ordered, times), steps, *levels], "seconds into the search", metric)


def curves(trials: Sequence[Trial], metric: str) -> Figure:
    """The best trials, and an even share of the others."""
    ranked = sorted((r for r in trials if len(r.curve) > 1), key=lambda trial: trial.rank)
    shown = ranked[:10] + ranked[10 :: max(1, len(ranked) // _CURVES)]
    traces, named = [], set()
    for trial in reversed(shown):
        kind = "best" if trial is ranked[0] else trial.state
        stride = -(-len(trial.curve) // _POINTS)
        points = [*trial.curve[:-1:stride], trial.curve[-1]]
        colour = {"best": _ORANGE, "complete": _BLUE}.get(kind, _GREY)
        traces.append(
            {
                "x": [epoch for epoch, _, _ in points],
                "y": [round(score, 5) for _, score, _ in points],
                "mode": "lines+markers" if kind == "pruned" else "lines",
                "marker": {"symbol": "x-thin", "line": {"width": 1.5, "color": "#5b6470"}}
                | {"opacity": [0] * (len(points) - 1) + [1]},
                "line": {"color": colour, "width": 2.5 if kind == "best" else 1},
                "name": kind,
                "legendgroup": kind,
                "showlegend": kind not in named,
                "hovertemplate": f"{_label(trial)}<br>epoch %{{x}}: %{{y:.4f}}<extra></extra>",
            }
        )
        named.add(kind)
    return _figure(traces, "epoch", metric, log=True)


def cost(trials: Sequence[Trial], metric: str) -> Figure:
    seconds = [trial.seconds for trial in trials]
    return _figure(_dots(trials, seconds), "seconds that the trial took", metric, log=True)


def importance(trials: Sequence[Trial], space: Space) -> Figure | None:
    """Optuna's PED-ANOVA: how much more tightly the best trials lie than the rest."""
    trials = [r for r in trials if space.inside(r.params).keys() == space.domains.keys()]
    if len(trials) < IMPORTANCE_TRIALS or len(space.domains) < 2:
        return None
    study = optuna.create_study(direction="maximize")
    study.add_trials([scored(r.params, space, r.result.score) for r in trials])
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    # Optuna sums in the order of a set, so its last digits and its ties differ from run to run.
    rising = sorted((round(float(share), 4), name) for name, share in shares.items())
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [share for share, _ in rising],
        "y": [escape(name) for _, name in rising],
        "marker": {"color": _BLUE},
        "hovertemplate": "%{y}: %{x:.0%}<extra></extra>",
    }
    figure = _figure([bars], "share of importance", "")
    figure["layout"]["yaxis"] |= {"dtick": 1, "showgrid": False}
    figure["layout"]["xaxis"]["tickformat"] = ".0%"
    figure["layout"]["showlegend"] = False
    return figure


def parameter(trials: Sequence[Trial], space: Space, name: str, metric: str) -> Figure:
    domain, values = space.domains[name], [trial.params[name] for trial in trials]
    if isinstance(domain, Choice):
        labels = [escape(show(value)) for value in values]
        figure = _figure(_dots(trials, labels), name, metric)
        order = [escape(show(value)) for value in sorted({*domain.values, *values})]
        figure["layout"]["xaxis"] |= {"type": "category", "categoryarray": order}
    else:
        figure = _figure(_dots(trials, values), name, metric, log=domain.log)
    figure["layout"] |= {"showlegend": False}
    figure["layout"]["yaxis"]["title"] = {"text": ""}
    return figure


def grid(points: Sequence[Mapping[str, Any]], name: str, metric: str) -> Figure:
    """Test scores along one of a grid's parameters: a line for each setting of the others."""
    several = len({point["model"] for point in points}) > 1
    lines: dict[str, list[Mapping[str, Any]]] = {}
    for point in points:
        if point["test"] and name in point["params"]:
            others = params_text({k: v for k, v in point["params"].items() if k != name})
            lines.setdefault(f"{point['model']} {others}" if several else others, []).append(point)
    traces = [
        {
            "x": [escape(show(point["params"][name])) for point in own],
            "y": [round(point["test"][metric], 5) for point in own],
            "mode": "lines+markers",
            "name": escape(label),
            "marker": {"symbol": ["circle" if one["whole"] else "circle-open" for one in own]},
        }
        for label, own in lines.items()
    ]
    figure = _figure(traces, name, metric)
    figure["layout"]["xaxis"]["type"] = "category"
    figure["layout"]["yaxis"]["title"]["text"] = f"test {metric}"
    figure["layout"]["showlegend"] = 1 < len(traces) <= _LEGEND_LINES
    return figure


def _dots(trials: Sequence[Trial], places: Sequence[Any]) -> list[dict[str, Any]]:
    """Coloured by model; pruned trials are hollow."""
    models = sorted({trial.model for trial in trials})
    traces = []
    for index, model in enumerate(models):
        own = [(r, x) for r, x in zip(trials, places, strict=True) if r.model == model]
        traces.append(
            {
                "x": [x for _, x in own],
                "y": [round(trial.result.score, 5) for trial, _ in own],
                "text": [_label(trial) for trial, _ in own],
                "mode": "markers",
                "name": escape(model),
                "marker": {
                    "color": _MODEL_COLOURS[index % len(_MODEL_COLOURS)],
                    "size": 7,
                    "symbol": ["circle-open" if r.state == "pruned" else "circle" for r, _ in own],
                },
                "hovertemplate": "%{text}<br>%{x}: %{y:.4f}<extra></extra>",
            }
        )
    return traces


def _figure(traces: Sequence[Any], across: str, up: str, *, log: bool = False) -> Figure:
    def axis(title: str) -> dict[str, Any]:
        look = {"gridcolor": "#e9ecf0", "zeroline": False, "automargin": True}
        return {"title": {"text": escape(title), "standoff": 8}} | look

    scale: dict[str, Any] = {}
    if log:
        places = [x for trace in traces for x in trace["x"] if x > 0] or [1]
        ticks = 1 if max(places) > 30 * min(places) else "D2"
        scale = {"type": "log", "exponentformat": "e", "dtick": ticks, "minorloglabels": "complete"}
    return {
        "data": list(traces),
        "layout": {
            "xaxis": axis(across) | scale,
            "yaxis": axis(up and f"validation {up}"),
            "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
            "font": {"family": "system-ui, sans-serif", "size": 12},
        },
    }


def _ended(trial: Trial) -> float:
    return round(trial.started + trial.seconds, 2)


def _label(trial: Trial) -> str:
    return f"trial {trial.number}, {escape(trial.model).replace('%', '&#37;')}, {trial.state}"
