"""Callbacks and logging, as a program that calls the API sees them."""

import logging

import optuna
import pytest
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage

from search import api
from search.storage.study import read_journal
from tests.launching import trials
from trainables.errors import InputError

QUICK = {"trials": 3, "confirm_seeds": 0, "baselines": False}
QUICK |= {"set": {"embedding_dim": 4, "epochs": 24}}


class Recorder(api.Callback):
    def __init__(self):
        self.events = []

    def on_trial_start(self, trial):
        self.events.append(("start", trial.number, trial.params["lr"]))

    def on_validation(self, trial, epoch, score):
        self.events.append(("validation", trial.number, epoch, score))

    def on_trial_end(self, trial):
        self.events.append(("end", trial.number, trial.state, trial.score))

    def on_search_end(self, summary):
        self.events.append(("search", summary))


def test_a_callback_hears_every_event_in_order(no_ray):
    result = api.search("mf", "sample", callbacks=[heard := Recorder()], **QUICK)
    expected = []
    for trial in read_journal(result.folder / "journal.log"):
        assert len(trial.curve) > 1
        expected.append(("start", trial.number, trial.params["lr"]))
        expected += [("validation", trial.number, epoch, score) for epoch, score, _ in trial.curve]
        expected.append(("end", trial.number, trial.state, trial.score))
    assert heard.events == [*expected, ("search", result.summary)]


def test_a_callback_can_neither_change_nor_end_the_search(no_ray, capsys):
    class Meddler(api.Callback):
        def on_validation(self, trial, epoch, score):
            trial.params.clear(), trial.curve.clear()

        def on_trial_end(self, trial):
            raise RuntimeError("the tracker is down")

    calm = api.search("mf", "sample", out="calm", **QUICK)
    callbacks = [Meddler(), heard := Recorder()]
    shaken = api.search("mf", "sample", out="shaken", callbacks=callbacks, **QUICK)
    one, other = ([row | {"seconds": 0} for row in trials(r.folder)] for r in (calm, shaken))
    assert (one, heard.events[-1][0]) == (other, "search")
    assert capsys.readouterr().err.count("Meddler.on_trial_end failed") == 1


def test_what_is_no_callback_is_refused_before_anything_is_written(no_ray, tmp_path):
    with pytest.raises(InputError, match="is neither"):
        api.search("mf", "sample", callbacks=[Recorder], **QUICK)
    assert not any(tmp_path.iterdir())


def test_optuna_has_the_learning_curves(no_ray):
    folder = api.search("gcn", "sample", **QUICK | {"set": {"epochs": 250, "patience": 0}}).folder
    storage = JournalStorage(JournalFileBackend(str(folder / "journal.log")))
    stored = optuna.load_study(study_name="graphtune", storage=storage).trials
    for theirs, ours in zip(stored, read_journal(folder / "journal.log"), strict=True):
        curve = {epoch: score for epoch, score, _ in ours.curve}
        assert theirs.intermediate_values.items() <= curve.items()
        assert min(len(curve), 50) <= len(theirs.intermediate_values) <= 102
        assert (max(theirs.intermediate_values.values()), theirs.last_step) == (
            theirs.value,
            ours.epochs,
        )


@pytest.fixture
def log():
    log = logging.getLogger("graphtune")
    yield log
    log.setLevel(logging.NOTSET), log.handlers.clear()


def test_progress_is_printed_and_the_process_is_left_as_it_was(no_ray, log, capsys):
    def state():
        denormal = torch.tensor(1e-40).mul(1).item()
        ours = log.level, [*log.handlers], log.propagate
        return ours, optuna.logging.get_verbosity(), torch.get_rng_state().tolist(), denormal

    before = state()
    api.report(api.search("mf", "sample", **QUICK).folder)
    assert state() == before
    out, err = capsys.readouterr()
    assert (out, err.count("\ntrial "), "study" in err) == ("", 3, False)


def test_progress_can_be_silenced(no_ray, log, capsys):
    log.setLevel(logging.WARNING)
    api.search("mf", "sample", **QUICK)
    assert capsys.readouterr() == ("", "")


def test_progress_goes_to_the_programs_own_handler(no_ray, log, capsys, tmp_path):
    log.addHandler(handler := logging.FileHandler(tmp_path / "own.log"))
    api.search("mf", "sample", **QUICK)
    handler.close()
    assert ((tmp_path / "own.log").read_text().count("\ntrial "), capsys.readouterr().err) == (
        3,
        "",
    )


def test_progress_goes_to_the_root_logger_if_that_takes_it(no_ray, caplog, capsys):
    with caplog.at_level(logging.INFO):
        api.search("mf", "sample", **QUICK)
    assert sum(line.startswith("trial ") for line in caplog.messages) == 3
    assert capsys.readouterr().err == ""
