"""`--grid`: every point, in full, each with a test score that chooses nothing."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from search import run, train
from search.storage.study import read_journal
from tests.helpers import write_split

QUICK = "--model lightgcn --no-baselines --confirm-seeds 0 --out out"
FIXED = "embedding_dim=8 batch_size=256 patience=0"


def points():
    return pd.read_csv("out/grid.csv")


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture
def data(no_ray, tmp_path):
    return write_split(tmp_path / "split")


@pytest.mark.parametrize("flags", ["--no-refit", "--refit --time 1h"])
def test_every_point_runs_in_full_and_is_tested(flags, command, data):
    """The slow rate is so far behind that a search would stop it."""
    Path("space.yaml").write_text("layers: [2, 0, 1]")
    fixed = f"--data {data} --metrics ndcg@5 --set {FIXED} epochs=12"
    code, out, _ = command(
        run, f"{QUICK} --grid --space space.yaml {flags} {fixed} lr=0.00001,0.05"
    )
    table = points()
    assert code == 0 and len(table) == 6 == out.count("  test 0.")
    assert table.layers.tolist() == [2, 0, 1] * 2 and table.lr.tolist() == [1e-5] * 3 + [0.05] * 3
    trials = read_journal(Path("out/journal.log"))
    assert {(one.state, one.epochs, one.level) for one in trials} == {("complete", 12, None)}
    assert {one.params["loss"] for one in trials} == {"bpr"}  # the default, and no preset's

    best = table.loc[table["valid_recall@20"].idxmax()]
    assert summary()["trial"] == best.number
    assert summary()["test"]["recall@20"] == pytest.approx(best["test_recall@20"], abs=1e-12)
    worst = table.loc[table["valid_recall@20"].idxmin()]
    alone = f"--model lightgcn --json --threads 1 {flags.split()[0]} {fixed}"
    tested = json.loads(command(train, f"{alone} lr={worst.lr} layers={worst.layers}")[1])["test"]
    assert tested["ndcg@5"] == pytest.approx(worst["test_ndcg@5"], abs=1e-12)
    assert "test" not in Path("out/trials.csv").read_text()
    page = Path("out/report.html").read_text()
    assert page.count('"text": "test recall@20"') == 2 and "<h2>The grid</h2>" in page


def test_the_test_part_does_not_choose_the_winner(command, data, tmp_path):
    other = write_split(tmp_path / "other", test_rows=slice(0, None, 24))
    line = f"--model mf --no-baselines --grid --set {FIXED} epochs=3 lr=0.01 l2=0,0.001,0.1"
    for folder in data, other:
        assert command(run, f"{line} --data {folder} --out {folder}-out")[0] == 0
    one, two = (summary(f"{folder}-out") for folder in (data, other))
    assert one["trial"] == two["trial"]
    assert [p["valid"] for p in one["grid"]] == [p["valid"] for p in two["grid"]]
    assert all(a["test"] != b["test"] for a, b in zip(one["grid"], two["grid"], strict=True))


def test_a_grid_that_is_cut_short_says_so_and_goes_on(command, data):
    line = f"{QUICK} --data {data} --no-refit --grid --set {FIXED} epochs=3 layers=0,1,2,3"
    assert command(run, line.replace("out out", "out whole"))[0] == 0
    assert "Only 3 of the grid's 4 points" in command(run, f"{line} --trials 3")[1]
    shutil.rmtree("out/state")
    code, out, _ = command(run, "--out out --trials 4")
    assert code == 0 and "Only" not in out
    assert points().equals(pd.read_csv("whole/grid.csv"))
    assert command(run, "--out out --no-grid")[0] == 2


def test_the_time_limit_holds_and_an_extension_finishes_the_grid(command, data, clock):
    line = f"{QUICK} --data {data} --no-refit --grid --set {FIXED} epochs=20 layers=0,1,2,3"
    began = clock.now
    code, out, _ = command(run, f"{line} --time 30s")
    assert code == 0 and "of the grid's 4 points" in out and clock.now - began <= 30
    assert command(run, "--out out --time 1h")[0] == 0
    assert points().reason.tolist() == ["epochs"] * 4 and points()["test_recall@20"].notna().all()


def test_a_grid_may_lie_around_an_earlier_winner(command, data):
    first = f"--model lightgcn --data {data} --no-baselines --trials 2 --set epochs=2 --out first"
    assert command(run, first)[0] == 0
    line = f"{QUICK} --data {data} --warm-start first --grid --set last_layer=false,true"
    assert command(run, line)[0] == 0
    earlier = summary("first")["params"]
    plain, single = (trial.params for trial in read_journal(Path("out/journal.log")))
    del earlier["last_layer"]
    assert {name: plain[name] for name in earlier} == earlier
    assert single["last_layer"] and single["lr"] == earlier["lr"]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("lr: {low: 0.1, high: 0.2}", "lr has a range"),
        ("lr: 0.1", "needs a list"),
        ("temperature: [0.1, 0.2]", "that have an effect"),
    ],
)
def test_a_grid_needs_lists(space, message, command):
    Path("space.yaml").write_text(space)
    code, _, err = command(run, f"{QUICK} --data sample --grid --space space.yaml")
    assert code == 2 and message in err
