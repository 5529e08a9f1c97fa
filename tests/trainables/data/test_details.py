"""Times and amounts: how they are read, which part gets them, and splits by dates."""

import numpy as np
import pandas as pd
import pytest

from search import data
from tests import made_up
from tests.reading import named, parts, read, read_folder
from trainables.data.times import DAY, as_seconds, end_of
from trainables.errors import InputError
from trainables.weighting import idle_weighting

LOG = made_up.fashions()
START, END = 1_704_067_200, LOG.timestamp.max()


def csv(table):
    return table.to_csv(index=False)


def by_pair(dataset, name):
    """Of all three parts together."""
    whole, ids = dataset.whole(), dataset.all_ids
    pairs = [(ids["users"][user], ids["items"][item]) for user, item in whole.train]
    return dict(zip(pairs, getattr(whole.details, name).tolist(), strict=True))


def column(table, name):
    return table.set_index(["user", "item"])[name].to_dict()


@pytest.mark.parametrize(
    ("holdout", "valid", "test"),
    [
        ("7d", END - 14 * DAY + 1, END - 7 * DAY + 1),
        ("2w,36h", END - 15.5 * DAY + 1, END - 1.5 * DAY + 1),
        ("2024-02-20,2024-03-01", START + 50 * DAY, START + 60 * DAY),
        ("2024-02-20T02:00+02:00, 2024-03-01", START + 50 * DAY, START + 60 * DAY),
    ],
)
def test_holdout_cuts_where_it_says(holdout, valid, test, tmp_path):
    dataset = read(tmp_path, csv(LOG), holdout=holdout)
    part = (LOG.timestamp >= valid).astype(int) + (LOG.timestamp >= test)
    found = [*parts(dataset)[:2], dataset.test_pairs]
    assert [named(dataset, pairs) for pairs in found] == [
        set(column(LOG[part == index], "timestamp")) for index in range(3)
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--holdout soon", "give a length such as 7d"),
        ("--holdout 0d", "give a length such as 7d"),
        ("--holdout 2024-03-01", "give a length such as 7d"),
        ("--holdout 2024-03-01,2024-02-01", "validation must begin before test"),
        ("--holdout 7d --split random", "it splits by time"),
        ("--holdout 7d --ratios 70/20/10", "--ratios does not apply"),
        ("--holdout 7d --columns user,item", "no time column"),
        ("--weights plays", "plays"),
        ("--weights user", "holds ids"),
        ("--weights buy=0", "above 0"),
        ("--weights buy=2", "no kinds of event"),
        ("--task link --cold-users fallback", "it is for recommenders"),
    ],
)
def test_bad_flags_are_refused(flags, message, command):
    LOG.to_csv("log.csv", index=False)
    code, _, err = command(data, f"log.csv {flags}")
    assert (code, message in err) == (2, True)


@pytest.mark.parametrize(
    "times",
    [
        [19_723, 19_725],
        [START, START + 2 * DAY],
        [1e3 * START, 1e3 * (START + 2 * DAY)],
        [1e9 * START, 1e9 * (START + 2 * DAY)],
        [20_231_231, 20_240_102],
    ],
    ids=["days", "seconds", "milliseconds", "nanoseconds", "written out"],
)
def test_numbers_show_their_unit(times):
    assert np.ptp(as_seconds(np.array(times, float))) == pytest.approx(2 * DAY)


def test_a_stray_date_far_ahead_does_not_end_the_log():
    assert end_of(np.append(LOG.timestamp, 2.0 * END)) == END


@pytest.mark.parametrize("reading", [{}, {"k_core": 9}, {"split": "latest"}])
def test_each_pair_keeps_its_own_time_and_count(reading, tmp_path):
    table = LOG.assign(plays=np.arange(len(LOG)) % 50 + 1).sample(frac=1, random_state=0)
    table.loc[table.timestamp > END - DAY, "user"] += "late"
    dataset = read(tmp_path, csv(table), **reading)
    for name, given in (("times", "timestamp"), ("amounts", "plays")):
        assert by_pair(dataset, name).items() <= column(table, given).items()


def test_repeats_add_up_but_training_does_not_know_of_later_ones(tmp_path):
    first = LOG[:100]
    repeats = [first.assign(timestamp=time) for time in (START + 9 * DAY, END)]
    dataset = read(tmp_path, csv(pd.concat([LOG, *repeats])), holdout="7d")
    details = dataset.training.details
    assert details.times.max() < END - 14 * DAY
    assert np.bincount(details.amounts.astype(int))[2:].tolist() == [100]
    amounts, times = by_pair(dataset, "amounts"), by_pair(dataset, "times")
    assert {(amounts[pair], times[pair]) for pair in column(first, "timestamp")} == {(3, END)}


@pytest.mark.parametrize(
    ("weights", "worth"),
    [
        (None, {"view": 1, "add_to_cart": 3, "Purchase": 8}),
        ("purchase=5,view=0.5", {"view": 0.5, "add_to_cart": 1, "Purchase": 5}),
    ],
)
def test_kinds_of_event_count_for_their_worth(weights, worth, tmp_path):
    table = LOG.assign(event=np.resize([*worth], len(LOG)))
    dataset = read(tmp_path, csv(table), weights=weights)
    assert by_pair(dataset, "amounts") == column(table.assign(n=table.event.map(worth)), "n")
    with pytest.raises(InputError, match="Did you mean 'purchase'"):
        read(tmp_path, csv(table), weights="purchse=5")


def test_a_bad_count_stops_the_reading_only_if_its_column_was_asked_for(tmp_path):
    table = LOG.assign(plays=["lots", *range(1, len(LOG))])
    dataset = read(tmp_path, csv(table))
    assert dataset.training.details.amounts is None
    assert "counts are not used as weights" in " ".join(dataset.survey.notes)
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, csv(table), weights="plays")


def test_stars_are_weights_only_if_asked_for(tmp_path):
    table = LOG.assign(rating=np.arange(len(LOG)) % 5 + 1)
    assert "confidence_power" in idle_weighting(read(tmp_path, csv(table)).training)
    asked = read(tmp_path, csv(table), weights="rating")
    assert by_pair(asked, "amounts") == column(table, "rating")


def test_a_split_folder_has_times_only_with_a_validation_file(tmp_path):
    files = {"train.csv": csv(LOG[:1500]), "test.csv": csv(LOG[1800:][["user", "item"]])}
    assert read_folder(tmp_path, files).training.details is None
    dataset = read_folder(tmp_path, {"valid.csv": csv(LOG[1500:1800])})
    assert sorted(dataset.training.details.times) == LOG.timestamp[:1500].tolist()
