"""Which columns are the pair, and which rows count. In doubt, the flags for each reading."""

import csv
import io
import unicodedata
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from tests.helpers import random_pairs
from tests.reading import ROWS, all_pairs, flags_in, read, read_folder, text
from trainables.data.dataset import Survey
from trainables.data.readers.archive import File
from trainables.data.readers.pairs import read_events
from trainables.data.source import Source
from trainables.errors import InputError

PAIRS = [row[:2] for row in ROWS]
LIKED = {pair for place, pair in enumerate(PAIRS) if place % 3}
EDGES = [(a, b) for a, b in random_pairs(60, 60, 400).tolist() if a < b]


def marked(no, yes, name):
    """Two of three rows say `yes`."""
    rows = [(*pair, yes if pair in LIKED else no) for pair in PAIRS]
    return text(rows, header=name and ("user", "item", name))


def readings(folder, content, task="recommend", cause=""):
    """The pairs of each reading that the refusal offers and that can be made."""
    with pytest.raises(InputError, match=cause) as refusal:
        read(folder, content, task=task)
    for flags in flags_in(str(refusal.value)):
        try:
            yield all_pairs(read(folder, content, task=task, **flags))
        except InputError:
            continue


@pytest.mark.parametrize(
    ("no", "yes", "name"),
    [
        ("Negative", "Positive", "label"),
        ("thumbs_down", "thumbs_up", "rating"),
        ("-", "+", "sign"),
        ("f", "t", "liked"),
        ("Not Recommended", "Recommended", "label"),
        ("False", "True", "voted_up"),
        ("false", "true", None),
    ],
)
def test_dislikes_are_left_out_and_never_offered(no, yes, name, tmp_path):
    dataset = read(tmp_path, marked(no, yes, name))
    assert all_pairs(dataset) == LIKED
    assert len(dataset.unwanted) == len(PAIRS) - len(LIKED)


@pytest.mark.parametrize(
    ("no", "yes", "name"),
    [
        ("no", "yes", "would_buy_again"),
        ("0", "1", "converted"),
        ("-2", "3", "opinion"),
        ("-7.5", "4", "rating"),
        ("-3", "5", None),
        ("0", "2", "label"),
        ("dislike", "like", None),
        ("dislike", "like", "feedback"),
        ("down", "up", "vote"),
        ("remove_from_cart", "purchase", "event_type"),
        ("RemoveFromCart", "AddToCart", "type"),
        ("cancelled", "completed", "status"),
        ("not_interested", "watch", None),
        ("impression", "click", "action"),
        ("cartremove", "cartadd", "action"),
        ("bad_review", "good_review", "event"),
        ("foe", "friend", "relation"),
    ],
)
def test_what_may_be_dislikes_is_refused_with_both_readings(no, yes, name, tmp_path):
    offered = list(readings(tmp_path, marked(no, yes, name), cause=no))
    assert (offered[0], offered[-1]) == (LIKED, set(PAIRS))


def test_the_summary_gives_the_flag_that_ignores_a_label(tmp_path):
    content = marked("dislike", "like", "label")
    (flags,) = flags_in(read(tmp_path, content).survey.notes[0])
    assert all_pairs(read(tmp_path, content, **flags)) == set(PAIRS)


def test_unknown_label_words_are_shown_and_chosen(tmp_path):
    content = marked("schlecht", "gut", "label")
    with pytest.raises(InputError, match=r"'gut', \d+ 'schlecht'.*--events"):
        read(tmp_path, content)
    assert all_pairs(read(tmp_path, content, events=["gut"])) == LIKED


def test_a_column_that_marks_dislikes_can_be_turned_round(tmp_path):
    content = marked("true", "false", "is_skipped")
    assert all_pairs(read(tmp_path, content, columns="event=is_skipped", events="false")) == LIKED


@pytest.mark.parametrize(
    "content",
    [
        marked("view", "addtocart", "event"),
        marked("pv", "buy", None),
        marked("1", "4", "behavior_type"),
        marked("mobile", "Returning visitor", "segment"),
        text(
            [(*row[:3], place % 2) for place, row in enumerate(ROWS)],
            header=("user", "item", "stars", "verified"),
        ),
        text(PAIRS, header=("user", "event")),
    ],
    ids=lambda content: content[:24],
)
def test_columns_that_mark_no_dislikes_change_nothing(content, tmp_path):
    assert all_pairs(read(tmp_path, content)) == set(PAIRS)


def test_kinds_are_counted_and_those_left_out_are_remembered(tmp_path):
    content, others = marked("view", "buy", "event"), len(PAIRS) - len(LIKED)
    assert f"{len(LIKED)} 'buy', {others} 'view'" in read(tmp_path, content).survey.notes[0]
    dataset = read(tmp_path, content, events="buy")
    assert (dataset.survey.dropped, len(dataset.unwanted)) == ({"of other kinds": others}, others)
    with pytest.raises(InputError, match="--columns event="):
        read(tmp_path, text(), events="buy")


def test_a_held_out_file_need_not_have_every_kind(tmp_path):
    files = {"train.csv": marked("view", "buy", "event"), "test.csv": "user,item,event\nu0,x,buy\n"}
    assert all_pairs(read_folder(tmp_path, files, events="view,buy")) == {*PAIRS, ("u0", "x")}


def test_pairs_to_score_are_read_whatever_their_labels():
    file = File("pairs.csv", marked("no", "yes", "converted").encode())
    events = read_events(file, Source(location="x"), "recommend", Survey(), every_row=True)
    assert list(zip(events.left, events.right, strict=True)) == PAIRS


@pytest.mark.parametrize(
    ("row", "header"),
    [
        (lambda n, a, b: (a, n % 7, b), None),
        (lambda n, a, b: (a, f"r{n % 40}", b), None),
        (lambda n, a, b: (n % 2, a, b), None),
        (lambda n, a, b: (f"e{n}", a, b), None),
        (lambda n, a, b: (a, n / 7, b), None),
        (lambda n, a, b: (1_600_000_000 + 7 * n, a, b), None),
        (
            lambda n, a, b: (a, "cites" if n % 2 else "extends", b),
            ("subject", "predicate", "object"),
        ),
    ],
)
def test_edges_in_other_columns(row, header, tmp_path):
    content = text([row(n, *edge) for n, edge in enumerate(EDGES)], "\t", header)
    with pytest.raises(InputError, match="may not be the") as refusal:
        read(tmp_path, content, task="link")
    flags = flags_in(str(refusal.value))[0]
    if row(1, 0, 0)[0] == 1:  # types 0 and 1 could be labels too
        flags = {"columns": "-,source,target"}
    found = all_pairs(read(tmp_path, content, task="link", **flags))
    assert {tuple(sorted(map(int, edge))) for edge in found} == set(EDGES)


@pytest.mark.parametrize(
    ("row", "header"),
    [
        (lambda n, u, i: (u, 1 + n % 5, i), None),
        (lambda n, u, i: (u, ("view", "buy")[n % 2], i), None),
        (lambda n, u, i: (f"2024-03-{1 + n % 28:02}", u, i), None),
        (lambda n, u, i: (f"r{n * 7}", u, i), None),
        (lambda n, u, i: (u, f"c{n % 90}", i), ("user", "campaign", "offer_id")),
    ],
)
def test_users_and_items_in_other_columns(row, header, tmp_path):
    content = text([row(n, *pair) for n, pair in enumerate(PAIRS)], header=header)
    assert next(readings(tmp_path, content, cause="may not be the")) == set(PAIRS)


@pytest.mark.parametrize(
    "extra",
    [lambda n: (n * 37 % 900 + 2,), lambda n: (n % 5 + 1, n), lambda n: (n % 9 + 2, n % 5, 3)],
)
def test_counts_and_times_are_not_taken_for_ids(extra, tmp_path):
    for task, pairs in (("recommend", PAIRS), ("link", EDGES)):
        content = text([(*pair, *extra(n)) for n, pair in enumerate(pairs)], " ", None)
        assert len(all_pairs(read(tmp_path, content, task=task))) == len(pairs)


def test_a_first_row_that_may_be_no_pair(tmp_path):
    words = [("ab"[a % 2] * (1 + a // 2), "xy"[b % 2] * (1 + b // 2)) for a, b in EDGES]
    for first, rows in ((("plant", "pollinator"), words), ((60, len(EDGES)), EDGES)):
        with pytest.raises(InputError, match=r"line 1: .*--header.*--no-header"):
            read(tmp_path, text(rows, header=first), task="link")
        dataset = read(tmp_path, text(rows, header=first), task="link", header=True)
        assert dataset.survey.rows == len(rows)


RATED = pd.DataFrame(ROWS).pivot(index=0, columns=1, values=2).rename_axis(index="user")
NUMBERED = RATED.set_axis(range(1, 26), axis=1)


@pytest.mark.parametrize(
    ("content", "item"),
    [
        (RATED.to_csv(), str),
        (RATED.reset_index().to_csv(), str),
        ("".join(f",{line}\n" for line in RATED.to_csv().splitlines()), str),
        (RATED.to_csv(na_rep="NA", sep=";", decimal=","), str),
        (RATED.fillna(0).rename_axis(index=None).to_csv(sep="\t"), str),
        (RATED.fillna(0).add_prefix("i").to_csv(sep=" ", index_label=False), "i{}".format),
        (RATED.notna().add_prefix("film ").to_csv(), "film {}".format),
        (NUMBERED.rename_axis(index="who").to_csv(), lambda item: str(int(item) + 1)),
        (RATED.notna().astype(int).to_csv(sep=" ", header=False), lambda item: str(int(item))),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_wide_matrices(content, item, tmp_path):
    found = next(readings(tmp_path, content, cause="looks like a matrix"))
    assert found == {(user, item(one)) for user, one in PAIRS}


def test_a_matrix_holds_ratings_and_may_be_a_graph(tmp_path):
    rated = read(tmp_path, RATED.to_csv(), layout="matrix", min_rating=3)
    assert rated.fingerprint == read(tmp_path, text(), min_rating=3, split="random").fingerprint
    adjacency = np.zeros((60, 60), int)
    adjacency[tuple(np.array(EDGES).T)] = 1
    frame = pd.DataFrame(adjacency + adjacency.T)
    edges = read(tmp_path, text(EDGES, header=None), task="link").fingerprint
    for content in (frame.to_csv(), frame.to_csv(index=False), frame.to_csv(header=False)):
        assert read(tmp_path, content, task="link", layout="matrix").fingerprint == edges


BASKETS = [[f"item {(n * k) % 17}" for k in range(1, 2 + n % 5)] for n in range(1, 17)] * 2


@pytest.mark.parametrize(
    "content",
    [
        text(BASKETS, header=None),
        text([[f'"{item}"' for item in basket] for basket in BASKETS], header=None),
        text(BASKETS, "\t", None),
        pd.DataFrame(BASKETS).to_csv(index=False, header=False),
        text(BASKETS, ";", None).replace(" ", "_").replace(";", " "),
    ],
    ids=lambda content: repr(content[:20]),
)
def test_baskets(content, tmp_path):
    with pytest.raises(InputError, match="--layout baskets"):
        read(tmp_path, content)
    found = all_pairs(read(tmp_path, content, layout="baskets"))
    expected = {(str(n), item) for n, basket in enumerate(BASKETS, 1) for item in basket}
    assert {(user, item.replace("_", " ")) for user, item in found} == expected


def test_baskets_of_one_size(tmp_path):
    with pytest.raises(InputError, match="looks like baskets"):
        read(tmp_path, text(list(permutations(["tea", "jam", "rye", "figs"], 3)), header=None))


def test_a_list_in_a_cell_is_not_an_item(tmp_path):
    rows = [(f"u{n}", f'"[{n}, {n + 1}]"') for n in range(30)]
    with pytest.raises(InputError, match="a list in each cell of 'items'"):
        read(tmp_path, text(rows, header=("user", "items")))


def test_pairs_in_both_directions_are_not_trained_on_twice(tmp_path):
    pairs = [(user, 20 + item) for user, item in random_pairs(20, 20, 90).tolist()]
    both = text(pairs + [pair[::-1] for pair in pairs], header=None)
    once = read(tmp_path, text(pairs, header=None))
    assert read(tmp_path, both).fingerprint == once.fingerprint
    friends = text(EDGES + [edge[::-1] for edge in EDGES], header=None)
    assert len(next(readings(tmp_path, friends, cause="both directions"))) == 2 * len(EDGES)


def test_rows_with_no_id_and_totals_are_left_out(tmp_path):
    extra = text([("", "001", 3, 1), ("u1", "", 3, 1), ("u2", " ", "", "")], header=None)
    dataset = read(tmp_path, text() + extra + f"Summe,0,{sum(row[2] for row in ROWS) + 6},0\n")
    assert dataset.fingerprint == read(tmp_path, text()).fingerprint
    assert dataset.survey.dropped == {"with no user": 1, "with no item": 2}
    assert "'Summe', is skipped as totals" in dataset.survey.notes[0]


@pytest.mark.parametrize("odd", ['a\\"b', "ends in \\", 'x, "y"', "x, ", '\\"q\\"', "a;b|c"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_valid_csv_is_read_as_the_standard_says(odd, quoting, tmp_path):
    rows = [(user, f"{item}{odd}", "a,b,c\nd,e,f\ng,h,i") for user, item in PAIRS]
    csv.writer(file := io.StringIO(), quoting=quoting).writerows([("user", "item", "note"), *rows])
    assert all_pairs(read(tmp_path, file.getvalue())) == {(u, i.strip()) for u, i, _ in rows}


def test_quotes_escaped_with_backslashes(tmp_path):
    content = text([(f'"{user}"', f'"\\"{item}\\""') for user, item in PAIRS], ";", None)
    assert all_pairs(read(tmp_path, content)) == {(user, f'"{item}"') for user, item in PAIRS}


def test_a_quote_left_open_in_an_unused_column_loses_no_rows(tmp_path):
    notes = {5: '"Great', 9: 'a 5" disk'}
    rows = [(*pair, notes.get(place, "fine")) for place, pair in enumerate(PAIRS)]
    with pytest.raises(InputError, match="line 7: a quote is left open"):
        read(tmp_path, text(rows, header=("user", "item", "note")))


def test_a_stray_byte_garbles_nothing_else(tmp_path):
    rows = [(user, f"語é{item}") for user, item in PAIRS]
    content = text(rows, header=None).encode() + "Müller,x\nMöller,x\n".encode("cp1252")
    dataset = read(tmp_path, content)
    assert all_pairs(dataset) == {*rows, ("Müller", "x"), ("Möller", "x")}
    assert "Windows-1252" in dataset.survey.notes[0]


def test_one_name_in_two_unicode_forms_is_one_id(tmp_path):
    def spelt(form, pairs):
        return [(unicodedata.normalize(form, f"é{user}"), item) for user, item in pairs]

    train, test = spelt("NFD", PAIRS[::2]), spelt("NFC", PAIRS[1::2])
    files = {"train.csv": text(train, header=None), "test.csv": text(test, header=None)}
    assert all_pairs(read_folder(tmp_path, files)) == set(spelt("NFD", PAIRS))
