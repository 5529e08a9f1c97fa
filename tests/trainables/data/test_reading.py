"""Files as people save them: the same data, or a message that names the cause."""

import csv
import gzip
import io
import random
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from tests.helpers import as_set
from tests.reading import HEADER, ROWS, named, parts, read, read_folder, text
from trainables.data.load import load
from trainables.data.source import Source
from trainables.errors import InputError

FRAME = pd.DataFrame(ROWS, columns=HEADER)
# Under these, the fingerprint depends on all four columns.
ALL = {"min_rating": 2.5, "split": "time"}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def dated(form):
    return text(
        [(*row[:3], datetime.fromtimestamp(row[3], UTC).strftime(form)) for row in ROWS], ";"
    )


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["About this file"]).to_excel(book, sheet_name="Notes", index=False)
        table = FRAME.assign(timestamp=pd.to_datetime(FRAME.timestamp, unit="s"))
        table.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


SAVED = {
    "tabs": text(sep="\t"),
    "crlf": text(sep=";", end="\r\n"),
    "cr": text(end="\r"),
    "pipes": text(sep="|"),
    "colons": text(sep="::", header=None),
    "spaces": text(sep=" ", header=None),
    "aligned": FRAME.to_string(index=False),
    "space after comma": text(sep=", "),
    "quoted after space": text([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "no header": text(header=None),
    "unknown header": text(header=("who", "what", "how", "when")),
    "reversed": text(ROWS[::-1]),
    "bom and blanks": "\ufeff\n" + text(end="\n\n") + ",,,\n  \n",
    "utf-16": text().encode("utf-16"),
    "comments": "# made, by, hand, today\n%\n"
    + text(ROWS[:9])
    + "# more\n"
    + text(ROWS[9:], header=None),
    "commented header": "# " + text(sep=" "),
    "title": "Ratings, March 2024\n\n" + text(),
    "padded title": "Ratings,,,\n,,,\n" + text(),
    "title without header": "Our ratings\n" + text(header=None),
    "padded title without header": "Our ratings,,,\n" + text(header=None),
    "excel's hint": "sep=;\n" + text(sep=";"),
    "index": FRAME.to_csv(),
    "shuffled index": FRAME.sample(frac=1, random_state=0).set_axis(list("abcd"), axis=1).to_csv(),
    "index without header": FRAME.to_csv(header=False),
    "index and no names": pd.DataFrame(ROWS).to_csv(),
    "r's row names": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "trailing columns": text(end=",,\n"),
    "trailing separator": ",".join(HEADER) + "\n" + text(header=None, end=",\n"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=",", index=False),
    "decimal commas without header": FRAME.to_csv(sep=";", decimal=",", index=False, header=False),
    "quoted decimal commas": FRAME.to_csv(decimal=",", index=False),
    "other names": text(
        [row[::-1] for row in ROWS], header=("Date", "STARS", "movieId", "User ID")
    ),
    "joined files": text(ROWS[:50]) + text(ROWS[50:]),
    "reviews": FRAME.assign(review='Good, "mostly";\nsee it').to_csv(index=False),
    "iso dates": dated("%Y-%m-%dT%H:%M:%SZ"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "dates in words": dated("%B %d, %Y"),
    "milliseconds": text([(*row[:3], row[3] * 1000) for row in ROWS]),
    "a.inter": text(
        sep="\t", header=("user_id:token", "item_id:token", "rating:float", "timestamp:float")
    ),
    "a.csv.gz": gzip.compress(text().encode()),
    "a.zip": zipped(
        {"set/ratings.csv": text(), "set/movies.csv": "a,b", "__MACOSX/._ratings.csv": ""}
    ),
    "a.parquet": FRAME.sample(frac=1, random_state=0).to_parquet,
    "a.xlsx": workbook,
}


@pytest.mark.parametrize("form", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(form, tmp_path):
    clean = read(tmp_path, text(), **ALL)
    assert clean.survey.totals["interactions"] == sum(row[2] >= 2.5 for row in ROWS)
    saved = read(tmp_path, SAVED[form], form if form.startswith("a.") else "data.txt", **ALL)
    assert (saved.fingerprint, saved.survey.rows) == (clean.fingerprint, len(ROWS))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (
            text([(i, u, t, r) for u, i, r, t in ROWS], header=None),
            {"columns": "item,user,time,rating"},
        ),
        (text([(0, *row) for row in ROWS], header=None), {"columns": "-,user,item,rating,time"}),
        (
            text([(i, u, r, t) for u, i, r, t in ROWS], header=["b", "a", "rating", "time"]),
            {"columns": "user=A,item=1"},
        ),
        (text(sep="~"), {"separator": "~"}),
        (text().encode("utf-16-le"), {"encoding": "utf-16-le"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_flags_settle_what_the_file_cannot(content, flags, tmp_path):
    assert (
        read(tmp_path, content, **ALL, **flags).fingerprint
        == read(tmp_path, text(), **ALL).fingerprint
    )


def with_line(line):
    """As line 22 of the file."""
    return text(ROWS[:20]) + line + "\n" + text(ROWS[20:], header=None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv has no rows"),
        ("user,item\n", "data.csv has no rows"),
        ("one\ncolumn\nonly\n", "--separator"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text.*--encoding"),
        ('{"user": 1, "item": 2}\n' * 9 + '{"user": 1, 2}\n', "JSON.*line 10"),
        ("<html>\n<body>a, b</body>\n</html>", "markup"),
        (text([("", *row[1:]) for row in ROWS]), "no row has a user in 'user'"),
        (with_line("u1,001,good,1600000000"), "line 22: rating 'good' is not a number"),
        (with_line("u1,001,3,5,1600000000"), "line 22: 5 cells where other lines have 4"),
        (text(header=HEADER[:3]), "line 2: 4 cells, but the header has 3 names"),
        (with_line('u1,001,3,"1600000000'), "line 22: a quote is left open"),
        (
            text(
                [(7 * n, *row) for n, row in enumerate(ROWS)],
                header=("review", "author", *HEADER[1:]),
            ),
            "--columns user=",
        ),
        (
            text([(n, n % 2, 1, 0) for n in range(30)], header=("user", "a", "b", "c")),
            "--columns item=",
        ),
        (text([range(n, n + 6) for n in range(30)], " ", None), "--layout"),
        (with_line('u1,001,"3,1\nu2,002,3,1\nu3,003,3",1'), "line 22: a quote is left open"),
        (with_line("u1,0"), "line 22: 2 cells"),
        (with_line('u1,"001,3,1600000000'), "line 22"),
        (with_line('u1,"001,3,1\nu1,002",3,1'), "line 22: .*quote"),
        (with_line("u1,001,3,soon"), "line 22: 'soon' is not a time"),
        (text([(*row[:2], 5, "01/02/2024") for row in ROWS]), "line 2: .*--date-order"),
        (dated("%d/%m/%Y") + "u1;001;3;12/25/2020\n", "is not day/month"),
        (text([(*row[:2], "1,234", 1) for row in ROWS], ";"), "thousands or decimals"),
        (text(header=("user", "movie_id", "product_id", "time")), "--columns item=movie_id"),
        (text([row[:2] for row in ROWS], header=None), "no rating column"),
        (text([row[:3] for row in ROWS], header=None), "no time column"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **ALL)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.gz", gzip.compress(text().encode())[:99], "cannot read a.gz"),
        ("a.zip", zipped({"x.csv": "", "y.csv": ""}), "x.csv, y.csv; name one with --sheet"),
        ("a.xlsx", b"PK", "workbook"),
        ("a.parquet", b"PAR1", "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_container_is_refused(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_a_file_too_large_for_memory_is_refused(name, pack, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.memory.total_memory", lambda: 10_000)
    with pytest.raises(InputError, match="needs about"):
        read(tmp_path, pack(text().encode()), name)


def test_the_date_order_decides_the_split(tmp_path):
    rows = [("u", item, 5, "01/02/2024") for item in range(9)] + [("u", "late", 5, "02/01/2024")]
    for order, is_last in (("mdy", True), ("dmy", False)):
        dataset = read(tmp_path, text(rows), split="time", date_order=order)
        assert ("late" not in dataset.ids["items"]) == is_last


def test_a_date_in_the_year_1_is_the_oldest(tmp_path):
    dataset = read(tmp_path, dated("%Y-%m-%d") + "u1;first;3;0001-01-01\n", split="time")
    assert ("u1", "first") in named(dataset, dataset.training.train)


def test_repeats_are_merged_before_the_split_and_counted(tmp_path):
    later = [(*row[:3], 2 * 10**9) for row in ROWS[:30]]
    dataset = read(tmp_path, text(later + ROWS), split="time")
    assert dataset.fingerprint == read(tmp_path, text(), split="time").fingerprint
    assert dataset.survey.dropped == {"repeated": 30}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_ids_are_text(encoding, tmp_path):
    users = sorted(["007", "7", "7.0", "NA", "null", "é", "#tag", "=1+1", "dom\\user", "a b"])
    rows = [(user, item) for user in users for item in range(9)]
    assert read(tmp_path, text(rows, header=None).encode(encoding)).ids["users"] == users


@pytest.mark.parametrize("seed", range(25))
def test_any_ids_come_back_from_any_dialect(seed, tmp_path):
    rng = random.Random(seed)
    pool = [
        f"{n}" + "".join(rng.choices("ab0,;\t|\"' é語-_/.", k=rng.randrange(6))) + "x"
        for n in range(30)
    ]
    pairs = {(rng.choice(pool), rng.choice(pool)) for _ in range(200)}
    buffer = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(buffer, delimiter=rng.choice(",;\t|"), quoting=quoting)
    writer.writerows([HEADER[:2]] * rng.randrange(2) + sorted(pairs))
    dataset = read(tmp_path, buffer.getvalue(), ratios=(1, 1e-9, 1e-9 * 2))
    assert named(dataset, dataset.training.train) == pairs


def test_thresholds_and_labels(tmp_path):
    assert read(tmp_path, text(), min_rating=3.5).survey.totals["interactions"] == sum(
        r[2] >= 3.5 for r in ROWS
    )
    for words in (("0", "1"), ("0.0", "1.0"), ("-1", "1"), ("False", "TRUE"), ("N", "Y")):
        rows = [(user, item, words[rating > 2]) for user, item, rating, _ in ROWS]
        survey = read(tmp_path, text(rows, header=("user", "item", "label"))).survey
        assert survey.dropped == {"labelled 0": sum(row[2] <= 2 for row in ROWS)}
    zeros = [(user, item, int(rating)) for user, item, rating, _ in ROWS]
    assert read(tmp_path, text(zeros, header=None)).survey.dropped == {}
    assert read(tmp_path, with_line("u1,999,NA,1"), min_rating=0).survey.dropped == {
        "with no rating": 1
    }


def test_a_label_and_a_rating_both_count(tmp_path):
    rows = [(user, item, place % 2, rating) for place, (user, item, rating, _) in enumerate(ROWS)]
    dataset = read(tmp_path, text(rows, header=("user", "item", "label", "rating")), min_rating=3)
    assert dataset.survey.totals["interactions"] == sum(row[2] and row[3] >= 3 for row in rows)


def test_users_that_count_up_are_not_taken_for_a_saved_index(tmp_path):
    survey = read(
        tmp_path, text([(n, 100 + n % 17, 1 + n % 5) for n in range(40)], header=None)
    ).survey
    assert survey.totals == {"users": 40, "items": 17, "interactions": 40}


def test_held_out_files_without_a_header_follow_train(tmp_path):
    rows = [(item, user) for user, item, *_ in ROWS]
    files = {
        "train.csv": text(rows[::2], header=("item", "user")),
        "test.csv": text(rows[1::2], header=None),
    }
    assert read_folder(tmp_path, files).survey.totals["users"] == 15


def test_a_given_split_is_used_as_given_less_its_overlap(tmp_path):
    pairs = [row[:2] for row in ROWS]
    train, valid, test = pairs[::2], pairs[1::4], pairs[3::4]
    files = {
        "set.train.inter": train,
        "val.txt": valid + train[:2],
        "Test.csv": test + valid[:3] + [("new", "001")],
    }
    dataset = read_folder(tmp_path, {name: text(rows, "\t", None) for name, rows in files.items()})
    assert named(dataset, dataset.training.train) == set(train)
    assert named(dataset, dataset.training.valid.pairs) == set(valid)
    assert len(dataset.test.pairs) == len(test) + 1
    assert not dataset.carved
    assert list(dataset.survey.dropped.values()) == [2, 3]
    assert (dataset.survey.cold["users"], "new" in dataset.ids["users"]) == (1, False)


def test_lists_without_a_validation_file(tmp_path):
    # Two items a user: alone, the test file would pass for user, item, rating.
    files = {"train.txt": "a 1 2 3 4 5 6\nb 2 3 4 7 \nc 1 5\nd\n", "test.txt": "a 7 8\nb 1 5\n"}
    dataset = read_folder(tmp_path, files)
    assert dataset.carved
    assert list(map(len, parts(dataset))) == [11, 1, 4]
    assert dataset.ids == {"users": list("abc"), "items": list("1234567")}


def test_a_folder_needs_train_and_test_and_is_not_split_again(tmp_path):
    with pytest.raises(InputError, match=r"no test\.\* file"):
        read_folder(tmp_path, {"train.csv": text()})
    with pytest.raises(InputError, match="--split does not apply"):
        read_folder(tmp_path, {"test.csv": text()}, split="time")


@pytest.mark.parametrize(
    ("file", "totals", "flags"),
    [
        ("movietweetings.dat", (3794, 3096, 10_000), {}),
        ("filmtrust.txt", (1508, 2071, 35_494), {}),
        ("lastfm-plays.dat", (1892, 17_632, 92_834), {}),
        ("bookcrossing.csv", (4287, 29_248, 39_268), {}),
        ("amazon-magazines.csv", (535, 22, 546), {"columns": "item,user"}),
        ("../gowalla", (29_858, 40_981, 810_128 + 217_242), {}),
    ],
)
def test_real_files(file, totals, flags, real_data):
    dataset = load(Source(location=str(real_data / "samples" / file), **flags), "recommend")
    assert tuple(dataset.survey.totals.values()) == totals


def test_movielens(real_data):
    dataset = load(Source(location="movielens-small"), "recommend")
    assert dataset.survey.totals == {"users": 609, "items": 6298, "interactions": 48_580}
    assert len(as_set(np.concatenate(parts(dataset)))) == 48_580
