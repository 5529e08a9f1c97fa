"""The made-up files in tests/inputs, each of a kind that is easy to misread."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from search import data

LINK, EDGES = "--task link", "small_edges.csv --features"


@pytest.fixture
def show(monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[2] / "inputs")

    def show(line):
        monkeypatch.setattr(sys, "argv", ["data", *shlex.split(line)])
        return data.main(), *capsys.readouterr()

    return show


def totals(show, line):
    code, out, err = show(f"{line} --json")
    assert code == 0, err
    facts = json.loads(out)
    return tuple(
        facts[n] for n in ("users", "items", "interactions", "nodes", "edges") if n in facts
    )


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        (f"triples.kg {LINK}", (18, 36)),
        (f"typed_edges.txt {LINK} --columns -,source,target", (18, 36)),
        (f"typed_split {LINK} --columns source=2,target=3", (16, 40)),
        (f"typed_split {LINK} --columns source=2,target=3,label=4", (16, 40)),
        (f"typed_split {LINK} --columns -,source,target", (16, 40)),
        (f"out.two_sided {LINK}", (25, 40)),
        (f"user_item_as_graph.csv {LINK}", (25, 40)),
        ("label_words.csv", (10, 11, 30)),
        ("event_kinds.csv --events purchase", (9, 7, 10)),
        ("event_kinds.csv --columns label=event --events Purchase", (9, 7, 10)),
        (f"signed_sign.csv {LINK}", (19, 30)),
        ("unknown_label.csv", (10, 11, 30)),
        ("source_target.csv", (6, 7, 30)),
        (f"accents.csv {LINK}", (7, 12)),
        ("stray_byte", (12, 10, 52)),
        ("invoices.csv", (10, 12, 35)),
        ("backslash_in_quotes.csv", (4, 14, 42)),
        ("reviews.jsonl", (10, 12, 40)),
        ("parts", (10, 12, 40)),
        ("base_test", (10, 12, 40)),
        ("prefixed", (10, 12, 40)),
        (f"graph.graphml {LINK}", (10, 14)),
        (f"graph.net {LINK}", (10, 14)),
        ("graph.gml", (10, 14)),
    ],
)
def test_files_that_are_read(line, counts, show):
    assert totals(show, line) == counts


@pytest.mark.parametrize(
    ("line", "cause", "flags", "counts"),
    [
        (f"triples.tsv {LINK}", "triples", "--columns source=1,target=3", (18, 36)),
        (f"typed_edges.txt {LINK}", "typed edges", "--columns source=2,target=3", (18, 36)),
        (f"signed_scale.csv {LINK}", "10 rows", "--min-rating 2", (19, 30)),
        (f"signed_scale.csv {LINK}", "dislikes", "--columns source,target", (20, 40)),
        ("event_kinds.csv", "20 'view', 10 'dislike'", "--events purchase,view", (10, 12, 30)),
        ("event_kinds.csv", "10 'purchase'", "--columns time,user,-,item", (10, 12, 40)),
        # One of its 20 nodes has no edge.
        (f"adjacency.txt {LINK}", "looks like a matrix", "--layout matrix", (19, 40)),
        ("wide_01.csv", "looks like a matrix", "--layout matrix", (10, 12, 40)),
        ("wide_pivot.csv", "looks like a matrix", "--layout matrix", (10, 12, 40)),
        ("baskets.csv", "a basket with no id", "--layout baskets", (30, 8, 100)),
    ],
)
def test_a_refusal_prints_the_flags_that_read_the_file(line, cause, flags, counts, show):
    code, _, err = show(line)
    assert (code, cause in err, flags in err) == (2, True, True), err
    assert totals(show, f"{line} {flags}") == counts


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("wide_99.csv", "looks like a matrix"),
        ("wide_99.csv --layout matrix", "with 99; if that stands for no rating"),
        ("baskets.csv --separator ,", "--layout baskets"),
        ("event_kinds.csv --columns label=event", "20 'view', 10 'dislike', 10 'purchase'"),
        ("event_kinds.csv --events purchse", "Did you mean 'purchase'"),
        ("invoices.csv", "left out: 5 with no user"),
        ("invoices.csv", "unused: 'InvoiceNo', 'Description', 'Quantity', 'UnitPrice', 'Country'"),
        ("reviews.jsonl", "unused: 'reviewText', 'style'"),
        (f"{EDGES} features_total.csv", "'Total', is skipped"),
        ("base_test --columns label=5", "no such label column"),
    ],
)
def test_what_is_said(line, said, show):
    assert said in "".join(show(line)[1:])


@pytest.mark.parametrize(
    ("file", "count"),
    [
        ("features_total.csv", 2),
        ("features_grouped.csv", 2),
        ("features_lists.json", 8),
        ("features_id_last.csv", 2),
        ("features_id_last.csv --id-column new_id", 2),
        ("features_word2vec.txt", 4),
    ],
)
def test_features(file, count, show):
    facts = json.loads(show(f"{EDGES} {file} --json")[1])
    assert (facts["nodes"], facts["edges"]) == (16, 30)
    assert facts["files"][-1].endswith(f"; {count} features")
