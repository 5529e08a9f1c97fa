"""Parameters that do nothing are not searched, and Optuna is told only what ran."""

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from search import api
from search.config.build import build_config
from search.config.space import Space
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from search.tuning.sampler import Sampler
from tests import made_up
from tests.helpers import make_trainer
from tests.launching import trials
from trainables.models import find_model, model_names
from trainables.models.lightgcn import LightGCNParams
from trainables.params import Choice, Unless
from trainables.training.trainer import Validation

QUICK = {"confirm_seeds": 0, "baselines": False}
SOFTMAX = {"negatives", "temperature", "norm_power"}


def scored(number, params, score=0.1):
    best = Validation(epoch=1, step=1, score=score, scores={}, train_seconds=0)
    return Trial(
        number=number,
        model="lightgcn",
        params=params,
        best=best,
        level_score=score,
        state="complete",
    )


@pytest.mark.parametrize("left_open", [(), ("averaging",)])
def test_a_list_with_all_else_fixed_is_tried_once_each(left_open, no_ray):
    fixed = LightGCNParams(embedding_dim=4, epochs=2).model_dump(exclude={*SOFTMAX, *left_open})
    found = api.search(
        "lightgcn", "sample", space=fixed | {"layers": [1, 2, 3, 4]}, trials=9, **QUICK
    )
    rows = trials(found.folder)
    assert sorted(row["layers"] for row in rows) == ["1", "2", "3", "4"]
    assert {row["temperature"] for row in rows} == {""}
    assert not SOFTMAX & found.params.keys()
    assert "few for" not in " ".join(found.verdict)


def test_the_journal_holds_only_values_that_ran(no_ray):
    found = api.search("mf", "sample", trials=8, set={"embedding_dim": 4, "epochs": 2}, **QUICK)
    storage = JournalStorage(JournalFileBackend(str(found.folder / "journal.log")))
    stored = optuna.load_study(study_name="graphtune", storage=storage).trials
    for trial in stored:
        ran = trial.user_attrs["record"]["params"]
        assert trial.params.items() <= ran.items()
        assert ("temperature" in trial.params) == (ran["loss"] == "softmax")
    assert "lr" not in stored[0].params  # the published rate lies below the range


def test_the_sampler_is_not_told_of_a_point_outside_the_ranges():
    space = Space.build(LightGCNParams, {})
    told, untold = (Sampler(space, 0, lambda level: 1) for _ in range(2))
    told.learn(scored(0, space.first_points[0], 0.9))
    for number in range(1, 9):
        drawn = told.draw(number, None)
        assert drawn == untold.draw(number, None)
        for sampler in (told, untold):
            sampler.learn(scored(number, drawn, drawn["lr"]))


def test_a_configuration_takes_one_place_among_the_finalists():
    records = [scored(n, {"lr": lr}, s) for n, (lr, s) in enumerate([(1, 0.3), (1, 0.4), (2, 0.1)])]
    assert [record.number for record in Leaderboard(records).finalists] == [1, 2]


@pytest.mark.parametrize("name", [n for n in model_names() if find_model(n).Params.conditions()])
def test_what_is_declared_idle_changes_no_score(name, samples):
    kind = find_model(name)
    domains, data = kind.Params.domains(), samples[kind.task].training
    for only in set(kind.Params.conditions().values()):
        others = () if isinstance(only, Unless) else domains[only.name].values
        off = {only.name: next((v for v in others if v != only.value), only.value)}
        off |= {"embedding_dim": 4, "epochs": 2} if "epochs" in kind.Params.model_fields else {}
        ends = {
            key: domain.values[-1] if isinstance(domain, Choice) else domain.high
            for key, domain in domains.items()
            # Dropping edges that nothing reads still draws random numbers, as another seed would.
            if kind.Params.conditions().get(key) == only and key != "edge_dropout"
        }
        one, other = (make_trainer(name, data, **off | more).advance() for more in ({}, ends))
        assert one.scores == pytest.approx(other.scores, abs=1e-3), only


def test_idf_is_not_searched_without_features(no_ray):
    def varied(data):
        return build_config("gcn", data, {})[0].models["gcn"].space.varied

    assert varied("sample").keys() - varied(made_up.noise(30, 30, 200)).keys() == {"idf"}


def test_a_setting_goes_only_where_it_means_the_same(no_ray):
    def fixed(models, settings):
        models = build_config(models, "sample", {"set": settings})[0].models
        return {
            name: one.space.fixed["l2"] for name, one in models.items() if "l2" in one.space.fixed
        }

    assert fixed("auto", {"l2": 1e-4}).keys() == {"lightgcn", "ngcf", "mf", "xsimgcl"}
    assert fixed("ease,mf", {"l2": 1e-4, "ease.l2": 50}) == {"ease": 50, "mf": 1e-4}
    assert fixed("ease,itemknn", {"l2": 50}) == {"ease": 50}


def test_a_model_file_gets_every_parameter_that_the_user_names(no_ray, tmp_path):
    (tmp_path / "own.py").write_text("from trainables.models.mf import MF as MODEL")
    options = {"set": {"loss": "bpr"}, "space": {"temperature": [1, 5]}}
    models = build_config("own.py,mf", "sample", options)[0].models
    assert SOFTMAX & models["own"].space.varied.keys() == {"temperature"}
    assert not SOFTMAX & models["mf"].space.varied.keys()
