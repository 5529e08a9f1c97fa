"""An output folder loses nothing: to damage, to a full disk or to an extension."""

import errno
import shutil
from pathlib import Path

import pytest

from search import api, recommend, report, run
from search.storage.study import read_journal
from tests import made_up
from tests.helpers import SLOW_MODEL
from tests.launching import summary, trials
from tests.without_ray import without_ray

LINE = "--out out --trials"
OUT = Path("out")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with without_ray():
        options = {"trials": 3, "confirm_seeds": 1, "set": {"embedding_dim": 4, "epochs": 8}}
        table, out = made_up.dislikes(), tmp_path_factory.mktemp("finished") / "first"
        return api.search("mf", table, reading={"min_rating": 4}, seed=2, out=out, **options).folder


@pytest.fixture
def lists(finished, command):
    """Of a copy of that folder, in `out`."""
    shutil.copytree(finished, OUT)
    return command(recommend, "out")[1]


def contents():
    return {file: file.read_bytes() for file in OUT.rglob("*") if file.is_file()}


def damage(file, how):
    file.unlink() if how == "deleted" else file.write_bytes(
        file.read_bytes()[: file.stat().st_size // 2]
    )


@pytest.mark.parametrize("how", ["deleted", "cut", "garbled"])
def test_a_folder_without_its_whole_journal_is_refused_and_untouched(how, lists, command):
    journal = OUT / "journal.log"
    if how == "garbled":
        journal.write_bytes(journal.read_bytes().replace(b'"op_code"', b"\0\0", 5))
    else:
        damage(journal, how)
    before = contents()
    code, _, err = command(run, f"{LINE} 9")
    assert (code, "journal.log" in err, contents()) == (2, True, before)
    assert command(recommend, "out")[1] == lists
    assert how == "cut" or command(report, "out")[0] == 2


@pytest.mark.parametrize("how", ["deleted", "cut"])
@pytest.mark.parametrize(
    "name", ["data.npz", "ids.json", "embeddings.npz", "best.yaml", "summary.json"]
)
def test_a_damaged_file_is_named_and_then_written_again(name, how, lists, command):
    damage(OUT / name, how)
    code, out, err = command(recommend, "out")
    assert (code, out, name in err) == (2, "", True)
    assert command(run, "--out out")[0] == 0
    assert command(recommend, "out")[1] == lists
    assert (len(trials(OUT)), summary(OUT)["test_looks"]) == (3, 1)


def test_damaged_weights_are_named_and_then_written_again(lists, command):
    before = command(recommend, "out --tested")[1]
    damage(OUT / "tested.safetensors", "cut")
    assert "tested.safetensors is damaged" in command(recommend, "out --tested")[2]
    assert command(run, "--out out")[0] == 0
    assert command(recommend, "out --tested")[1] == before


@pytest.mark.parametrize("how", ["deleted", "cut"])
def test_lost_weights_are_trained_again(how, lists, command):
    shutil.copytree(OUT, "whole")
    for file in [file for file in OUT.glob("state/**/*") if file.is_file()]:
        damage(file, how)
    for name in ("out", "whole"):
        assert command(run, f"--out {name} --trials 5 --confirm-seeds 2")[0] == 0
    assert summary(OUT)["confirmation"] == summary(Path("whole"))["confirmation"]


def test_the_first_export_stands_until_the_second_is_whole(lists, command, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("search.storage.saving.write_arrays", full)
        code, _, err = command(run, "--out out --refit")
    assert (code, "no room to write" in err) == (1, True)
    assert command(recommend, "out")[1] == lists
    assert not list(OUT.glob(".export*"))
    assert (command(run, "--out out")[0], summary(OUT)["refit"]) == (0, True)


def test_flags_that_are_left_out_take_the_folders_values(finished, lists, command):
    code, _, err = command(run, f"{LINE} 4")
    assert (code, len(trials(OUT))) == (0, 4)
    assert all(flag in err for flag in ("--model mf", "--min-rating 4", "--seed 2", "epochs=8"))
    assert summary(OUT)["confirmation"]["seeds"] == [2, 3]
    assert "its seed is 2, not 1" in command(run, f"{LINE} 4 --seed 1")[2]
    assert "its model is mf, not gcn" in command(run, f"{LINE} 4 --model gcn --data sample")[2]


def test_an_extension_that_finds_nothing_better_repeats_nothing(no_ray, monkeypatch):
    fixed = {"embedding_dim": 16, "epochs": 48}
    first = api.search("auto", "sample", trials=4, set=fixed, confirm_seeds=1, out="out")
    assert (first.model, first.summary["confirmation"]["seeds"]) == ("blend", [0, 1])
    before = (OUT / "weights.safetensors").stat().st_mtime_ns
    for name in ("rerun", "final", "serve", "blend"):
        monkeypatch.setattr(
            f"search.selection.tasks.{name}", lambda *_, **__: pytest.fail("done twice")
        )
    # Something has changed, so the closing stage runs.
    monkeypatch.setattr("search.results.publishing.Publisher.export_stands", lambda _: False)
    again = api.search(out="out", trials=4)
    assert again.summary["confirmation"] == first.summary["confirmation"]
    assert (again.summary["test_looks"], (OUT / "weights.safetensors").stat().st_mtime_ns) == (
        1,
        before,
    )


def test_each_new_winner_is_one_more_look_at_test(no_ray):
    looks = [
        api.search("ease", "sample", trials=count, baselines=False).summary for count in (1, 2, 2)
    ]
    assert [one["trial"] for one in looks] == [0, 1, 1]
    assert [one["test_looks"] for one in looks] == [1, 2, 2]
    assert "look number 2" in " ".join(looks[2]["verdict"])


def test_a_leader_that_time_cut_short_goes_on_where_it_was(no_ray, tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(SLOW_MODEL.replace("0.02", "0"))
    fixed = {"embedding_dim": 4, "epochs": 64, "patience": 0, "lr": 0.01, "averaging": True}
    options = {"set": fixed, "confirm_seeds": 0, "baselines": False}
    # Paced by the clock, it would validate at other steps than the run that it is compared with.
    monkeypatch.setattr(
        "search.execution.trial_loop._validation_is_due",
        lambda t, _: t.step % (t.validate_every * t.model.steps_per_epoch) == 0,
    )
    with monkeypatch.context() as patch:
        # The time is up at its 160th step.
        patch.setattr(
            "trainables.training.trainer.Trainer.validation_seconds",
            lambda t, users: 1e6 * (t.step == 160),
        )
        patch.setattr("trainables.training.trainer.Trainer.closing_seconds", lambda _: 0.01)
        patch.setattr("search.tuning.ladder.Ladder.can_promote", lambda _: False)
        cut = api.search("slow.py", "sample", trials=1, time=500, out="out", **options)
    assert "It goes on if you run this again" in " ".join(cut.verdict)
    longer = api.search(out="out", trials=1, time=600)
    first, second = read_journal(OUT / "journal.log")
    assert (first.reason, second.continues, second.reason) == ("time", 0, "epochs")
    assert second.curve[: len(first.curve)] == first.curve
    whole = api.search("slow.py", "sample", trials=1, out="whole", **options)
    assert (longer.valid, longer.test) == (whole.valid, whole.test)
    assert longer.summary["trial"] == 1


def test_a_moved_folder_reads_its_own_copy_of_data_from_memory(no_ray):
    options = {"trials": 1, "baselines": False, "set": {"neighbours": [10, 20]}}
    first = api.search("itemknn", made_up.dislikes(), out="out", **options)
    OUT.rename("saved")
    api.search("itemknn", made_up.newcomers(), out="out", **options)
    assert api.search(out="saved", trials=2).summary["data"] == first.summary["data"]
