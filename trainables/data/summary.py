"""What was read, in words and as JSON."""

from typing import Any

from trainables.data.adequacy import why_untunable
from trainables.data.dataset import Dataset
from trainables.data.source import Source


def survey(source: Source, dataset: Dataset) -> dict[str, Any]:
    found, data = dataset.survey, dataset.training
    totals = found.totals
    if "nodes" in totals:
        kept, nodes, left = totals["edges"], totals["nodes"], getattr(data, "left", 0)
        possible = left * (nodes - left) or nodes * (nodes - 1) // (1 if source.directed else 2)
    else:
        kept, possible = totals["interactions"], totals["users"] * totals["items"]
    parts = {
        "train": data.train_size,
        "valid": len(data.valid.pairs),
        "test": len(dataset.test.pairs),
    }
    return {
        "name": source.name,
        "synthetic": source.synthetic,
        **totals,
        "density": kept / max(possible, 1),
        "files": found.files,
        "notes": found.notes,
        "rows": found.rows,
        "dropped": found.dropped,
        "split": parts,
        "split_by": None if dataset.given else dataset.source.split,
        "carved": dataset.carved,
        "cold": found.cold,
        "fingerprint": dataset.fingerprint,
        "problem": why_untunable(dataset),
    }


def short_form(source: Source, dataset: Dataset, *, split: bool = True) -> str:
    return _head(source, dataset, survey(source, dataset), split)


def _head(source: Source, dataset: Dataset, facts: dict[str, Any], split: bool = True) -> str:
    kind = " (synthetic: generated, not real data)" if source.synthetic else ""
    carved = " (valid is carved from the train file)" if dataset.carved else ""
    lines = [f"Data: {source.name}{kind}: {_counts(dataset.survey.totals)}", *facts["files"]]
    if facts["dropped"]:
        lines.append(f"of {facts['rows']:,} rows, left out: {_counts(facts['dropped'])}")
    lines += [f"split: {_counts(facts['split'])}{carved}"] * split
    notes = [note for note in facts["notes"] if split or not note.startswith("split by")]
    return "\n  ".join([*lines, *notes])


def long_form(source: Source, dataset: Dataset) -> str:
    facts = survey(source, dataset)
    lines = [
        _head(source, dataset, facts),
        f"rows: {facts['rows']:,} read, {sum(facts['split'].values()):,} kept",
        f"density: {facts['density']:.3%}",
        f"cold (held out, with no training pair): {_counts(facts['cold'])}",
        f"fingerprint: {facts['fingerprint']}",
    ]
    if facts["problem"]:
        lines.append(f"cannot be searched: {facts['problem']}")
    return "\n  ".join(lines)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
