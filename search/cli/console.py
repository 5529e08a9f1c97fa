"""The result of a search, as `search.run` prints it."""

import shutil
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from search.results.text import params_text, scores_text, spread_text


def _score(scores: Mapping[str, float], metric: str) -> str:
    return f"{scores[metric]:.4f}" if scores else "none  "


def print_winner(summary: Mapping[str, Any], folder: Path) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in summary["trials"].items())
    data = summary["data"]["name"] + (" (synthetic data)" if summary["data"]["synthetic"] else "")
    refit = "  (refitted on train and validation)" if summary["refit"] else ""
    trial = "" if summary["trial"] is None else f", trial {summary['trial']}"
    metric, found = summary["metric"], summary["confirmation"]
    print(f"Best on {data}: {summary['model']}{trial} ({counts})")
    print(f"  parameters  {params_text(summary['params'])}")
    print(f"  validation  {scores_text(summary['valid'])}  (epoch {summary['best_epoch']})")
    print(f"  test        {scores_text(summary['test'])}{refit}")
    if (way := summary["data"].get("cold_users")) and (
        cold := summary["data"]["cold_test"]["users"]
    ):
        counted = "count as misses" if way == "miss" else "are scored on the fallback list"
        print(f"  cold users  {cold:.1%} of those in test; they {counted} (--cold-users {way})")
    if (seeds := len(found["seeds"])) > 1:
        spreads = f"validation {spread_text(found['valid'])}, test {spread_text(found['test'])}"
        print(f"  {f'{seeds} seeds':<11} {metric} {spreads}")
    if tests := {name: scores[metric] for name, scores in summary["baselines"].items()}:
        print(f"  baselines   test {metric}: {scores_text(tests)}")
    if method := summary.get("served", {}).get("method"):
        how = "trained again on every row" if method == "refit" else "held-out rows folded in"
        print(f"  served      {how}, after the test")
    for place, point in enumerate(summary.get("grid", ())):
        scores = (f"{part} {_score(point[part], metric)}" for part in ("valid", "test"))
        ended = "" if point["whole"] else f"  (ended by: {point['reason']})"
        values = f"{point['model']} {params_text(point['params'])}{ended}"
        print(f"  {'' if place else 'grid':<11} {'  '.join(scores)}  {values}")
    print(f"  written to  {folder / 'best.yaml'}, with report.html\nVerdict")
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in summary["verdict"]:
        print(textwrap.fill(f"  - {line}", width, subsequent_indent="    ", break_on_hyphens=False))
