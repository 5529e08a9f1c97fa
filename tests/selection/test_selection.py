"""Confirmation, baselines and the blend."""

from dataclasses import asdict, replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from scipy import stats

from search import api, train
from search.selection.baselines import Baselines, tune_baselines
from search.selection.finalists import _best_on_average
from search.selection.outcome import Candidate
from search.selection.significance import compare, paired_interval, sign
from search.storage.trial import Trial
from tests.helpers import make_trainer, write_split
from tests.launching import trials
from tests.without_ray import OneWorker, without_ray
from trainables.evaluation.metrics import Metric
from trainables.graph import ones_at
from trainables.recommender import Recommender
from trainables.scoring import Dot
from trainables.training.blend_weights import choose_weights
from trainables.training.final import Final
from trainables.training.trainer import Recipe

POWERS = ("l2_power", "user_power", "item_power")
LIKE = Recipe(model="", params={}, metric="recall@20", seed=0)
QUICK = {"embedding_dim": 8, "epochs": 16}


@pytest.fixture(scope="module")
def refitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refitted")
    with without_ray():
        data = write_split(folder / "data")
        return api.search("lightgcn", data, trials=6, seed=5, set=QUICK, out=folder / "out")


@pytest.fixture
def trained(command):
    def trained(line):
        code, out, err = command(train, f"{line} --json")
        assert code == 0, err
        return yaml.safe_load(out)

    return trained


def test_the_winner_has_the_best_mean_and_each_seed_can_be_repeated(refitted, trained):
    found = refitted.summary["confirmation"]
    assert (found["seeds"], len(found["finalists"])) == ([5, 6, 7], 3)
    assert found["valid"]["mean"] == max(one["valid"]["mean"] for one in found["finalists"])
    assert [one["trial"] for one in found["finalists"] if one["test"]] == [found["trial"]]
    assert len(set(found["test"]["values"])) == len(found["default"]["test"]["values"]) == 3
    assert found["test"]["spread"] == pytest.approx(np.std(found["test"]["values"], ddof=1))
    assert found["test"]["values"][0] == refitted.test["recall@20"]
    again = trained(f"{refitted.folder} --seed 7")
    assert again["valid"]["recall@20"] == found["valid"]["values"][2]
    assert again["test"]["recall@20"] == found["test"]["values"][2]


def test_baselines_are_tuned_and_refitted_as_the_winner_is(refitted, trained):
    summary, data = refitted.summary, refitted.folder.parent / "data"
    assert summary["baselines"].keys() == {"popularity", "itemknn", "ease"}
    tuned = summary["baseline_tuning"]["ease"]["params"].items()
    line = f"--model ease --data {data} --set " + " ".join(f"{k}={v}" for k, v in tuned)
    assert trained(line)["test"] == summary["baselines"]["ease"]
    assert trained(f"{line} --no-refit")["test"] != summary["baselines"]["ease"]
    untuned = trained(f"--model ease --data {data}")["valid"]["recall@20"]
    assert summary["baseline_tuning"]["ease"]["valid"]["recall@20"] > untuned


def test_a_baseline_that_does_not_fit_is_skipped_with_the_reason(samples, monkeypatch):
    data = samples["recommend"].training
    hurried = tune_baselines(LIKE, 0.0, Baselines(), data, "cpu")
    assert ([*hurried.best], hurried.unfinished) == (["popularity"], True)
    assert "s more --time" in hurried.skipped["ease"]
    later = tune_baselines(LIKE, 1000.0, hurried, data, "cpu")
    assert (later.tried, later.unfinished) == ({"popularity": 1, "itemknn": 6, "ease": 9}, False)
    assert later.best["popularity"] is hurried.best["popularity"]
    monkeypatch.setattr("search.selection.baselines.total_memory", lambda: 10**10)
    large = replace(data, users=10**5, items=10**5)
    skipped = tune_baselines(LIKE, 0.0, Baselines(), large, "cpu").skipped
    assert "s more --time" in skipped["ease"]  # it is sparse, and fits
    monkeypatch.setattr("search.selection.baselines.total_memory", lambda: 2 * 10**9)
    skipped = tune_baselines(LIKE, 0.0, Baselines(), large, "cpu").skipped
    assert skipped["ease"] == "it needs about 2.2 GB of memory"


def test_a_baseline_too_slow_to_tune_takes_no_time_from_the_trials(samples, monkeypatch):
    monkeypatch.setattr("trainables.models.ease.EASE.core_seconds", lambda *_: 12)
    data = samples["recommend"].training
    found = tune_baselines(LIKE, 55.0, Baselines(), data, "cpu")
    ease = found.best["ease"]
    assert (ease.result.scores, ease.closing_seconds, ease.params["l2"]) == ({}, 18, 150)
    assert (found.undertuned()["ease"], found.skipped, found.unfinished) == ((1, 9), {}, True)
    assert tune_baselines(LIKE, 55.0, Baselines(), data, "cpu", validate_all=True).tried["ease"]
    later = tune_baselines(LIKE, 1000.0, Baselines.restore(asdict(found)), data, "cpu")
    assert later.best["ease"].result.scores["recall@20"] > 0
    assert not later.undertuned()


@pytest.fixture
def slow_ease(no_ray, monkeypatch):
    """As a baseline it has no time for a second setting. There are two slots."""
    monkeypatch.setattr("trainables.models.ease.EASE.core_seconds", lambda *_: 200)
    monkeypatch.setattr(OneWorker.capacity, "slots_last_seen", 2)


def test_in_a_single_slot_a_slow_baseline_is_validated(slow_ease, monkeypatch):
    monkeypatch.setattr(OneWorker.capacity, "slots_last_seen", 1)
    found = api.search("mf", "sample", trials=1, confirm_seeds=0, set=QUICK)
    assert found.summary["baseline_tuning"]["ease"]["valid"]["recall@20"] > 0


def test_a_baseline_that_was_only_tested_is_a_rival(slow_ease, trained):
    found = api.search("mf", "sample", trials=1, confirm_seeds=0, set=QUICK)
    tuning = found.summary["baseline_tuning"]["ease"]
    assert (tuning["valid"], tuning["cut_short"]) == ({}, [1, 9])
    line = "--model ease --data sample --set "
    line += " ".join(f"{k}={v}" for k, v in tuning["params"].items())
    assert trained(line)["test"] == found.summary["baselines"]["ease"]
    assert "loses to the baseline ease" in " ".join(found.verdict)
    assert (found.folder / "report.html").exists()


def test_the_searchs_own_trials_tune_a_baseline_that_had_no_time(slow_ease):
    found = api.search("ease", "sample", trials=9)
    tuning = found.summary["baseline_tuning"]["ease"]
    assert (tuning["valid"], tuning["cut_short"]) == (found.valid, None)


def test_links_have_baselines_of_their_own(no_ray, tmp_path):
    options = {"trials": 2, "confirm_seeds": 0, "set": QUICK}
    summary = api.search("gcn", "sample", **options).summary
    assert summary["baselines"].keys() == {
        "degree",
        "common_neighbours",
        "adamic_adar",
        "resource_allocation",
        "pagerank",
        "feature_similarity",
    }
    assert summary["confirmation"]["seeds"] == [0]
    edges = np.random.default_rng(0).integers(60, size=(300, 2))
    np.savetxt("edges.txt", edges, "%d")
    bare = api.search("gcn", "edges.txt", **options)
    assert "feature_similarity was skipped: the graph has no features" in " ".join(bare.verdict)


def test_a_lucky_seed_does_not_win_nor_one_that_fails_on_another():
    def finalist(*scores, failure=None):
        return Candidate(
            Trial(number=0, model="mf", params={}, seeded=True), [*scores], [], failure
        )

    lucky, steady = finalist(0.5, 0.1, 0.1), finalist(0.3, 0.3, 0.3)
    assert _best_on_average([lucky, finalist(0.9, failure="diverged"), steady]) is steady


def final(samples):
    return Final({"m": samples.mean()}, samples)


def test_with_one_seed_the_interval_is_the_paired_t_tests():
    one, other = np.random.default_rng(0).random((2, 30))
    found = paired_interval([final(one)], [final(other)], "m")
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(one, other).confidence_interval()
    )
    assert paired_interval([final(one[:1])], [final(other[:1])], "m")["low"] is None
    assert paired_interval([final(one)], [final(one)], "m")["high"] == 0


def test_a_gap_that_every_seed_shows_is_not_put_down_to_noise():
    users = np.random.default_rng(0).random((3, 500)) / 5
    ours = [final(users[0]), final(users[1] + 0.2)]
    found = compare(ours, [final(users[2] + 0.7)], "m")
    assert (sign(found), found["each_seed"]) == (0, -1)
    assert compare(ours, [final(users[2] + 0.1)], "m")["each_seed"] == 0


def test_equal_models_are_seldom_told_apart_even_if_seeds_differ_much():
    rng, told = np.random.default_rng(0), []
    for _ in range(400):
        users = rng.random(200)
        sides = [
            [final(users + rng.normal(0, 0.02) + rng.normal(0, 0.1, 200)) for _ in range(3)]
            for _ in range(2)
        ]
        found = paired_interval(*sides, "m")
        told.append(not found["low"] <= 0 <= found["high"])
    assert 0.005 < fmean(told) < 0.07


def test_a_grid_is_tried_once_and_a_baseline_is_not_its_own_rival(no_ray):
    space, plain = {"l2": [7, 70, 150, 700, 9000]}, dict.fromkeys(POWERS, 0)
    result = api.search("ease", "sample", trials=20, space=space, set=plain)
    assert sorted(float(row["l2"]) for row in trials(result.folder)) == [7, 70, 150, 700, 9000]
    assert result.summary["confirmation"]["best_baseline"] == "itemknn"


def test_more_time_confirms_what_there_was_no_time_for(no_ray, monkeypatch):
    options = {"trials": 3, "set": QUICK, "baselines": False}
    with monkeypatch.context() as patch:
        patch.setattr("search.selection.cost._START_SECONDS", 1000)
        assert "on one seed alone" in " ".join(
            api.search("mf", "sample", time=500, **options).verdict
        )
    for time, seeds in ((500, [0]), (600, [0, 1, 2])):
        assert (
            api.search("mf", "sample", time=time, **options).summary["confirmation"]["seeds"]
            == seeds
        )


def test_blend_weights_find_what_helps_and_drop_what_harms(samples):
    data, rng = samples["recommend"].training, torch.Generator().manual_seed(0)
    truth = torch.tensor(ones_at(data.valid.pairs, data.users, data.items).toarray())
    one, other, harmful = (
        Dot(scale * (sign * truth + torch.randn(truth.shape, generator=rng)), torch.eye(data.items))
        for scale, sign in ((1, 2), (1000, 2), (1, -3))
    )
    weights = choose_weights([one, other, harmful], data, Metric.parse("recommend"), truth.device)
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.11)


def test_auto_keeps_each_models_best_and_its_blend_retrains(no_ray, trained):
    fixed = QUICK | dict.fromkeys(POWERS, 0)  # with them, ease leaves a blend nothing to gain
    result = api.search("auto", "sample", trials=8, set=fixed, confirm_seeds=1, refit=True)
    rows = trials(result.folder)
    assert {row["model"] for row in rows} >= {"ease", "filter", "lightgcn", "ngcf", "mf", "xsimgcl"}
    assert result.model == "blend"
    assert result.valid["recall@20"] > max(float(row["score"]) for row in rows)
    again = trained(result.folder)
    assert (again["valid"], again["test"]) == (result.valid, result.test)
    for model in ("ease", "ngcf"):
        best = max(float(row["score"]) for row in rows if row["model"] == model)
        assert trained(result.folder / f"best-{model}.yaml")["valid"]["recall@20"] == best


def test_a_blend_trains_its_members_as_they_train_alone(samples):
    data, own = samples["recommend"].training, {"embedding_dim": 4, "dropout": 0.2}
    members = [{"model": m, "weight": 1, "epochs": 1.5, "params": own} for m in ("mf", "lightgcn")]
    blend, alone = (
        make_trainer("blend", data, members=members),
        make_trainer("lightgcn", data, **own),
    )
    blend.advance(), alone.train(round(1.5 * alone.model.steps_per_epoch))
    assert torch.equal(blend.model.models[1].embedding, alone.model.embedding)


def test_a_blends_member_trains_on_the_threads_that_its_trial_had(samples, monkeypatch):
    own, seen = {"embedding_dim": 4}, []
    members = [{"model": m, "weight": 1, "epochs": 1, "params": own} for m in ("mf", "lightgcn")]
    members[0]["threads"], backward = 2, Recommender.backward

    def noting(model, batch):
        seen.append((type(model).__name__, torch.get_num_threads()))
        return backward(model, batch)

    monkeypatch.setattr(Recommender, "backward", noting)
    make_trainer("blend", samples["recommend"].training, members=members).advance()
    assert set(seen) == {("MF", 2), ("LightGCN", 1)}


def test_a_setting_goes_to_the_models_that_it_names(no_ray):
    fixed = QUICK | {"lr": 0.02, "mf.lr": 0.03}
    result = api.search(["ease", "mf", "ngcf"], "sample", trials=3, set=fixed, confirm_seeds=0)
    rates = {row["model"]: row["lr"] for row in trials(result.folder)}
    assert rates == {"ease": "", "mf": "0.03", "ngcf": "0.02"}


def test_a_warm_start_tries_the_earlier_best_first(no_ray, refitted):
    options = {"trials": 3, "set": QUICK, "confirm_seeds": 0, "warm_start": refitted.folder}
    earlier = sorted(trials(refitted.folder), key=lambda row: -float(row["score"]))
    rows = trials(api.search("lightgcn", "sample", **options).folder)
    assert [(r["lr"], r["l2"]) for r in rows[::2]] == [(r["lr"], r["l2"]) for r in earlier[:2]]
    assert rows[1]["lr"] == "0.001"  # the published default
    with pytest.raises(ValueError, match="no scored trial of ngcf"):
        api.search("ngcf", "sample", **options)


def test_the_real_baselines_have_their_known_scores(no_ray, real_data):
    data = real_data / "movielens-small-split"
    summary = api.search("mf", data, trials=1, set={"epochs": 1}, confirm_seeds=0).summary
    scores = {name: test["recall@20"] for name, test in summary["baselines"].items()}
    assert (scores["popularity"], scores["ease"]) == pytest.approx((0.127, 0.272), abs=0.005)
    assert "The winner loses to the baseline ease" in " ".join(summary["verdict"])


def test_the_winner_is_tested_here_if_the_cluster_has_no_room_left(no_ray, monkeypatch):
    options = {"trials": 1, "baselines": False, "set": QUICK}
    expected = api.search("mf", "sample", out="room", **options)
    nowhere = SimpleNamespace(run=lambda jobs, data, stop: ())
    monkeypatch.setattr("tests.without_ray.OneWorker.executor", nowhere)
    stranded = api.search("mf", "sample", out="none", **options)
    assert stranded.test == expected.test
    assert [one.summary["confirmation"]["seeds"] for one in (expected, stranded)] == [
        [0, 1, 2],
        [0],
    ]
