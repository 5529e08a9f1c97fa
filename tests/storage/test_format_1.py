"""What users stored with format 1 opens whole."""

import io
import json
import re
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from search import api, recommend, report, run, train
from search.storage.study import read_journal
from tests.launching import summary, trials
from trainables.models import find_model

DATA = {
    "blend": "--data ratings.csv",
    "own": "--data ratings.csv",
    "plain": "--data ratings.csv",
    "interrupted": "--data ratings.csv",
    "link": "--data edges.csv --features nodes.csv",
    "two-sided": "--data two_sides.csv",
}
# As they were typed.
COMMANDS = {
    "blend": "--model auto --min-rating 4 --trials 10 --confirm-seeds 1 --split-seed 1 "
    "--set embedding_dim=8 epochs=96 l2=0.001",
    "own": "--model last_layer.py --metric ndcg@10 --trials 3 --confirm-seeds 0 "
    "--set embedding_dim=4 epochs=32",
    "plain": "--model itemknn --trials 2",
    "link": "--model gcn --trials 4 --confirm-seeds 1 --seed 3 --set embedding_dim=4 epochs=20",
    "two-sided": "--model gcn --trials 2 --confirm-seeds 0 --set embedding_dim=4 epochs=10",
}
# Their data has items without a training pair, which validation then ranked.
OUTDATED = ("blend", "own", "plain", "interrupted")


@pytest.fixture(autouse=True)
def stored(tmp_path, no_ray):
    shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def succeeds(command):
    def succeeds(module, line):
        code, out, err = command(module, line)
        assert code == 0, err
        return out

    return succeeds


def export_of(name):
    files = ("best.yaml", "summary.json", "weights.safetensors", "data.npz", "ids.json")
    return [Path(name, file).read_bytes() for file in files]


@pytest.mark.parametrize("name", DATA)
def test_it_recommends_what_it_did(name, succeeds):
    now = pd.read_csv(io.StringIO(succeeds(recommend, f"{name} --k 3")))
    then = pd.read_csv(f"{name}.top.csv")
    # The blend's filter asks for more vectors than so small a matrix has, and rounding picks those.
    slack, share = (0.1, 0.8) if name == "blend" else (1e-4, 0.97)
    pd.testing.assert_frame_equal(now.drop(columns="item"), then.drop(columns="item"), atol=slack)
    assert (now["item"] == then["item"]).mean() > share


@pytest.mark.parametrize("name", DATA)
def test_it_is_reported_on(name, succeeds):
    succeeds(report, name)
    assert summary(Path(name))["verdict"][0][:25] in Path(name, "report.html").read_text()


@pytest.mark.parametrize("name", DATA)
def test_it_retrains(name, command):
    code, out, err = command(train, f"{name}/best.yaml {DATA[name]} --json")
    then, now = summary(Path(name)), json.loads(out)
    assert (code, now["best_epoch"]) == (0, then["best_epoch"])
    assert ("score a little differently" in err) == (name in OUTDATED)
    metric, slack = then["metric"], 0.05 if name in OUTDATED else 0.005
    for part in ("valid", "test"):
        assert now[part][metric] == pytest.approx(then[part][metric], abs=slack)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_leaves_a_finished_export_as_it_is(name, succeeds):
    before, rows = export_of(name), trials(Path(name))
    for _ in range(2):
        assert "Verdict" in succeeds(run, f"{COMMANDS[name]} {DATA[name]} --out {name}")
    assert export_of(name) == before
    assert [row["score"] for row in trials(Path(name))] == [row["score"] for row in rows]


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("spelt_out", [False, True])
def test_it_is_extended_and_old_scores_are_ranked_only_if_they_still_hold(
    name, spelt_out, succeeds
):
    folder, then, rows = Path(name), summary(Path(name)), trials(Path(name))
    total = len(rows) + 8
    succeeds(run, f"{COMMANDS[name] * spelt_out} {DATA[name]} --out {name} --trials {total}")
    now, later = summary(folder), trials(folder)
    assert (len(later), now["data"]["fingerprint"]) == (total, then["data"]["fingerprint"])
    assert [row["score"] for row in later[: len(rows)]] == [row["score"] for row in rows]
    assert [bool(row["outdated"]) for row in later] == [name in OUTDATED] * len(rows) + [False] * 8
    assert (now["format_version"], now["served"]["method"], now["test_looks"]) == (2, "refit", 2)
    assert now["valid"][now["metric"]] > 0.9 * then["valid"][then["metric"]]
    if name in OUTDATED:
        finalists = [one["trial"] for one in now["confirmation"]["finalists"]]
        assert all(number is None or number >= len(rows) for number in finalists)
        storage = JournalStorage(JournalFileBackend(str(folder / "journal.log")))
        assert optuna.load_study(study_name="graphtune", storage=storage).best_trial.number >= len(
            rows
        )
        assert "Outdated trials" in (folder / "report.html").read_text()
    again = json.loads(succeeds(train, f"{name} --json"))
    assert again["test"] == pytest.approx(now["test"], abs=0.02)
    assert not api.load(name).recommend().empty


def test_the_old_leader_is_scored_again_and_not_trained_again(succeeds):
    old = max(read_journal(Path("own/journal.log")), key=lambda record: record.score)
    succeeds(run, "--out own --data ratings.csv --trials 4")
    new = read_journal(Path("own/journal.log"))[-1]
    assert (new.continues, new.result.step, len(new.curve)) == (old.number, old.result.step, 1)


def test_an_interrupted_search_goes_on_from_its_checkpoint(succeeds):
    succeeds(run, "--out interrupted --data ratings.csv")
    records = read_journal(Path("interrupted/journal.log"))
    assert [(r.outdated, r.continues) for r in records] == [(True, None)] * 2 + [
        (False, None),
        (False, 1),
    ]
    # It has no validation from before the checkpoint, since those followed the old rule.
    assert records[2].curve[0][0] > records[1].curve[0][0]
    assert not summary(Path("interrupted"))["interrupted"]


@pytest.mark.parametrize("name", ["own", "link"])
def test_a_damaged_export_is_written_again(name, succeeds):
    Path(name, "embeddings.npz").write_bytes(b"PK")
    succeeds(run, f"--out {name} {DATA[name]}")
    assert not api.load(name).recommend().empty


@pytest.mark.parametrize("line", ["--trials 11", "--time 1s"])
def test_a_blend_is_still_a_blend_after_the_least_extension_or_a_repair(
    line, succeeds, monkeypatch
):
    monkeypatch.setattr("search.pipeline.Pipeline._poll_baselines", lambda _: None)
    Path("blend/ids.json").unlink()
    succeeds(run, f"--out blend --data ratings.csv {line}")
    assert None in [one["trial"] for one in summary(Path("blend"))["confirmation"]["finalists"]]


def test_two_sides_that_were_merged_are_named_in_the_next_verdict(succeeds):
    out = succeeds(run, "--out two-sided --data two_sides.csv --trials 3")
    assert "seems to have two sides" in out


def test_it_gives_a_warm_start():
    options = {"trials": 2, "set": {"epochs": 2}, "confirm_seeds": 0, "baselines": False}
    found = api.search("lightgcn", "ratings.csv", warm_start="interrupted", **options)
    assert trials(found.folder)[0]["lr"] == "0.05"


def test_a_file_that_is_now_refused_retrains_with_the_flag_that_the_message_gives(command):
    table = pd.read_csv("ratings.csv", dtype=str)
    table.assign(event=["view", "remove"] * (len(table) // 2)).to_csv("log.csv", index=False)
    code, _, err = command(train, "plain --data log.csv")
    flag = re.search(r"--columns \S+", err)[0]
    assert (code, command(train, f"plain --data log.csv {flag}")[0]) == (2, 0)


def test_a_model_file_with_the_imports_of_that_release_still_loads():
    code = """
from trainables.backends import BACKENDS
from trainables.data.parts import Interactions
from trainables.dropout import dropout
from trainables.evaluation import Scores
from trainables.evaluation import metrics
from trainables.metrics import Metric
from trainables.ranking import Ranker
from trainables.unit import unit_rows
from trainables.models.mf import MF as MODEL
"""
    assert find_model("old", code) is find_model("mf")
