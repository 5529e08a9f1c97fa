"""Whole comparisons, in this process."""

import json
import re
import shutil
import signal
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from search import api, compare, train
from search.storage.study import read_journal
from tests.helpers import write_split
from tests.own_models import documented_model, write_model
from trainables.data.datasets.synthetic import sample_interactions
from trainables.errors import InputError

QUICK = "--set epochs=2 embedding_dim=8 --out out"


def table(folder="out"):
    return pd.read_csv(Path(folder, "table.csv")).set_index(["data", "model", "metric"])


def journal(data, model, folder="out"):
    return read_journal(Path(folder, "searches", data, model, "journal.log"))


@pytest.fixture
def small(no_ray):
    sample_interactions(80, 60).to_csv("small.csv", index=False)
    return "small.csv"


def by_hand(export, split, k):
    """Recall and NDCG from the exported vectors and the split's own files."""
    known, test = (pd.read_csv(split / f"{part}.csv") for part in ("train", "test"))
    with np.load(export / "embeddings.npz") as saved:
        scores = pd.DataFrame(
            saved["users"] @ saved["items"].T, saved["user_ids"], saved["item_ids"]
        )
    recalls, ndcgs = [], []
    for user, wanted in test.groupby("user")["item"]:
        unseen = scores.loc[user].drop(known["item"][known.user == user])
        hits = unseen.nlargest(k).index.isin(wanted)
        gains = 1 / np.log2(np.arange(k) + 2)
        recalls.append(hits.sum() / len(wanted))
        ndcgs.append(gains[hits].sum() / gains[: len(wanted)].sum())
    return np.mean(recalls), np.mean(ndcgs)


def test_the_documented_command(command, clock, small, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "compare.md").read_text()
    line = re.search(r"python -m search.compare (.*?)\n```", page, re.DOTALL)[1].replace("\\\n", "")
    split = write_split(tmp_path / "split")
    Path("last_layer.py").write_text(documented_model())
    clock.tick = 1 / 16
    line = line.replace("movielens-small sample", f"{split} {small}")
    code, out, _ = command(compare, f"{line} --set embedding_dim=8")
    found, models = table("table"), ["mf", "ngcf", "lightgcn", "ease", "last_layer"]
    assert code == 0 and len(found) == 2 * 5 * 2 and found["mean"].gt(0).all()
    assert Path("table/table.md").read_text() in out and out.count("**") >= 2 * 4

    for data in "split", "small":
        for model in models:
            trials = journal(data, model, "table")
            assert 27 <= max(one.started + one.seconds for one in trials) <= 33
            assert "start" not in {one.origin for one in trials}
            row = found.loc[data, model, "recall@10"]
            assert row.trials == sum(one.continues is None for one in trials) > 1
            assert row.seeds == (1 if model == "ease" else 3)
    assert found.seconds.max() <= 1.1 * found.seconds.min()

    best, scores = "table/searches/split/lightgcn/best.yaml", []
    for seed in range(3):
        assert command(train, f"{best} --seed {seed} --out seed-{seed}")[0] == 0
        export = Path(f"seed-{seed}")
        scores.append((by_hand(export, split, 10)[0], by_hand(export, split, 50)[1]))
    for metric, values in zip(["recall@10", "ndcg@50"], zip(*scores, strict=True), strict=True):
        cell = found.loc["split", "lightgcn", metric]
        assert cell["mean"] == pytest.approx(statistics.mean(values))
        assert cell.spread == pytest.approx(statistics.stdev(values)) and cell.spread > 0


def test_it_resumes_and_extends_to_what_one_command_gives(command, small, monkeypatch):
    whole = f"--model mf,itemknn --data {small} --trials 3 --seeds 3 --metric recall@20"
    metrics = "--metrics ndcg@5,coverage@5"
    assert command(compare, f"{whole} {metrics} {QUICK.replace('out out', 'out whole')}")[0] == 0

    def interrupt(self, trial):
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr("search.results.trials_csv.TrialsCsv.on_trial_end", interrupt)
        assert command(compare, f"--model mf --data {small} --trials 2 --seeds 1 {QUICK}")[0] == 130
    assert len(journal("small", "mf")) == 1 and not Path("out/table.csv").exists()
    assert command(compare, "--out out")[0] == 0
    assert table().spread.isna().all() and table().trials.eq(2).all()
    assert command(compare, f"--out out --model mf,itemknn --trials 3 --seeds 3 {metrics}")[0] == 0
    assert table().drop(columns="seconds").equals(table("whole").drop(columns="seconds"))

    before = Path("out/table.csv").read_text()
    with monkeypatch.context() as patch:
        patch.setattr("search.pipeline.connect", None)  # nothing is left to run
        assert command(compare, "--out out")[0] == 0
    shutil.rmtree("out/searches/small/mf/state")
    assert command(compare, "--out out")[0] == 0
    assert Path("out/table.csv").read_text() == before


def test_more_time_goes_to_every_search(command, small, clock):
    clock.tick = 1 / 32
    line = f"--model mf,ease --data {small} --seeds 1 --time 20s --set embedding_dim=8 --out out"
    assert command(compare, line)[0] == 0
    before = table()
    assert command(compare, "--out out --time 40s")[0] == 0
    looks = [json.loads(one.read_text())["test_looks"] for one in Path().glob("**/summary.json")]
    assert ("extended after a test" in Path("out/table.md").read_text()) == (max(looks) > 1)
    assert table().seconds.between(36, 44).all()
    # At this clock's pace, one model gets more trials, and the other more steps.
    more = table()[["trials", "mean"]] > before[["trials", "mean"]]
    assert more.any(axis=1).all()
    code, _, err = command(compare, "--out out --model mf,ease,itemknn --time 20s")
    assert code == 2 and "more than the others would get" in err
    assert not Path("out/searches/small/itemknn").exists()


def test_ranges_and_values_hold_for_models_that_come_and_go(no_ray, small):
    terms = {"space": {"lr": [0.01, 0.02]}, "set": {"epochs": 1, "ngcf.layers": 1}}
    api.compare("ngcf", small, trials=2, seeds=1, out="out", **terms)
    assert set(api.compare("mf", out="out").table.model) == {"mf"}
    for trial in journal("small", "mf"):
        assert trial.params["lr"] in (0.01, 0.02) and trial.params["epochs"] == 1
    assert not api.compare("ease", out="out").failed
    assert not api.compare("ngcf,mf,ease", out="out").failed


def test_no_test_is_scored_before_every_search_has_ended(command, small):
    _, _, err = command(compare, f"--model mf,ease --data {small} sample --trials 1 {QUICK}")
    assert err.count("Testing") == 4 and err.rindex("\ntrial ") < err.index("Testing")


def test_a_model_that_fails_leaves_its_cells_blank(command, small, tmp_path):
    write_model(tmp_path, "backward", "raise ValueError('broken')")
    code, out, _ = command(compare, f"--model own.py,mf --data {small} --trials 2 {QUICK}")
    assert code == 1 and "There is no result for own on small: every trial failed" in out
    found = table().loc["small"]
    assert found.loc["own"]["mean"].isna().all() and found.loc["mf"].best.all()


def test_links_and_data_from_memory(no_ray):
    edges = pd.DataFrame(np.random.default_rng(0).integers(60, size=(400, 2)))
    data = {"../ring": edges.set_axis(["source", "target"], axis=1), "sample": "sample"}
    result = api.compare("gcn,adamic_adar", data, trials=1, seeds=2, set={"epochs": 3}, out="out")
    assert result.table.metric.tolist() == ["auc", "ap"] * 4 and not result.failed
    assert result.table.data[0] == "../ring" and len(list(Path("out/searches").iterdir())) == 2
    assert "paired over the test edges" in result.protocol
    Path("out").rename("moved")
    assert api.compare(out="moved").rows == result.rows
    with pytest.raises(InputError, match="with its names"):
        api.compare("gcn", [edges])


def test_files_of_one_name_are_told_apart(command, small):
    for folder in "a", "b":
        Path(folder).mkdir()
        shutil.copy(small, folder)
    line = "--model popularity --data a/small.csv b/small.csv --json --out out"
    rows = json.loads(command(compare, line)[1])["rows"]
    assert [row["data"] for row in rows] == ["a/small", "a/small", "b/small", "b/small"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--model is required"),
        ("--model auto", "cannot stand in a list"),
        ("--model mf,gcn", "link model"),
        ("--model mf --data sample missing.csv", "no such file"),
        ("--model mf --seeds 0", "from 1 to 100"),
        ("--model mf --metrics recal@5", "Did you mean 'recall@5'"),
        ("--model mf,ease --set ease.l2=-1", "l2"),
        ("--model mf --grid", "unrecognized arguments"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, message, command):
    code, _, err = command(compare, f"--data sample --out out {flags}")
    assert code == 2 and message in err and not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 1", "its --seed is 0, not 1"),
        ("--no-presets", "its --presets is True, not False"),
        ("--metric ndcg@20", "its --metric is recall@20"),
        ("--split-seed 1", "its data, or the way that was read or split, differs"),
        ("--trials 1", "more than the others would get"),
    ],
)
def test_other_terms_are_refused(flags, message, command, small):
    assert command(compare, f"--model itemknn --data {small} --trials 2 --out out")[0] == 0
    code, _, err = command(compare, f"--model popularity,itemknn --out out {flags}")
    assert code == 2 and message in err
    assert command(compare, "--model popularity,itemknn --out out")[0] == 0
