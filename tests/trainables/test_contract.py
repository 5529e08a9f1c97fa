"""What every model must do. A new file in trainables/models is tested here without being named."""

import gc
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from tests.helpers import as_set, make_trainer, network_with_hubs, to_dense
from trainables.data.dataset import HeldOut
from trainables.errors import DivergedError
from trainables.model import Learner
from trainables.models import find_model, model_names
from trainables.ops.backends import BACKENDS, DEFAULT_BACKEND, available_backends
from trainables.params import Range
from trainables.training.final import finalise
from trainables.training.trainer import Recipe

NOISY = {"dropout": 0.3, "edge_dropout": 0.3, "embedding_dim": 16, "lr": 0.02, "epochs": 6}
LEARNERS = [name for name in model_names() if issubclass(find_model(name), Learner)]
every_model = pytest.mark.parametrize("name", model_names())
every_graph_model = pytest.mark.parametrize(
    "name", [name for name in LEARNERS if "layers" in find_model(name).Params.model_fields]
)


@pytest.fixture(params=LEARNERS)
def name(request):
    return request.param


def noisy(name):
    return {key: NOISY[key] for key in NOISY.keys() & find_model(name).Params.model_fields.keys()}


@pytest.fixture
def dataset(name, samples):
    return samples[find_model(name).task]


def curve(trainer):
    return [(result.epoch, result.scores) for result in trainer.run()]


def test_learns_the_planted_pattern(name, dataset, device):
    start = find_model(name).Params.presets[0] | {"embedding_dim": 32, "epochs": 100}
    trainer = make_trainer(name, dataset.training, device, **start)
    # A smoothed start knows part of the pattern already.
    blank = {key: value for key, value in start.items() if key != "smoothing"}
    untrained = make_trainer(name, dataset.training, device, **blank).validate().score
    at_first = trainer.validator()[trainer.metric.name]
    curve(trainer)
    assert trainer.best.score > untrained + 0.12
    assert trainer.best.score > at_first + 0.1


def test_a_seed_fixes_the_training(name, dataset):
    first, again, other = (
        curve(make_trainer(name, dataset.training, seed=seed, **noisy(name))) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_evaluations_agree_and_leave_training_alone(name, dataset):
    watched, unwatched = (make_trainer(name, dataset.training, **noisy(name)) for _ in range(2))
    validate = watched.validator
    for step in range(1, 4):
        watched.train(step)
        assert validate() == validate()
        assert watched.validation_seconds(None) > 0
    unwatched.train(3)
    assert torch.equal(watched.model.vectors(), unwatched.model.vectors())


@every_graph_model
def test_only_training_pairs_are_propagated_over(name, dataset):
    data = dataset.training
    offset = [0, getattr(data, "users", 0)]
    graph = to_dense(make_trainer(name, data, self_loops=False).model.graph)
    train = data.train + offset
    assert as_set(graph.nonzero()) == as_set(train) | as_set(train[:, ::-1])
    for held in (data.valid, dataset.test):
        assert not as_set(held.pairs) & as_set(data.train)


def test_validation_pairs_do_not_shape_the_weights(name, dataset):
    data = dataset.training
    fewer = replace(data, valid=HeldOut(data.valid.pairs[::2], data.valid.negatives[::2]))
    one, other = (make_trainer(name, part, **noisy(name)) for part in (data, fewer))
    curve(one), curve(other)
    assert torch.equal(one.model.vectors(), other.model.vectors())


def test_best_weights_give_the_best_score(name, dataset):
    trainer = make_trainer(name, dataset.training, lr=0.3, epochs=300, embedding_dim=8, patience=3)
    scores = [result.score for result in trainer.run()]
    assert trainer.ended == "patience"
    assert trainer.best.score == max(scores) == scores[-4]
    fresh = make_trainer(name, dataset.training, seed=9, embedding_dim=8)
    fresh.model.load_state_dict(trainer.best_weights)
    assert fresh.validator() == trainer.best.scores


def test_a_cut_validates_where_it_falls(name, dataset):
    trainer = make_trainer(name, dataset.training)
    *_, last = trainer.run(lambda: trainer.step == 3)
    assert (last.step, trainer.ended) == (3, "cut")


def test_divergence_is_a_named_error(name, dataset):
    with pytest.raises(DivergedError):
        curve(make_trainer(name, dataset.training, lr=1e38, epochs=9))


def test_refit_trains_on_validation_too_for_as_many_epochs(name, dataset):
    trainer = make_trainer(name, dataset.training, **noisy(name))
    recipe = Recipe(model=name, params=noisy(name), metric=trainer.metric.name, seed=0)
    steps = 4 * trainer.model.steps_per_epoch
    final = finalise(
        recipe, dataset, weights={}, steps=steps, refit=True, device="cpu", keep_model=True
    )
    by_hand = make_trainer(name, dataset.training.merged(), **noisy(name))
    by_hand.train(4 * by_hand.model.steps_per_epoch)
    both = as_set(dataset.training.train) | as_set(dataset.training.valid.pairs)
    assert as_set(by_hand.model.data.train) == both
    torch.testing.assert_close(final.model.weights, by_hand.model.state_dict(), rtol=0, atol=0)


@every_graph_model
@pytest.mark.parametrize("backend", sorted(BACKENDS.keys() - {DEFAULT_BACKEND}))
@pytest.mark.parametrize("batch", [{"batch_size": 32}, {}])
def test_every_back_end_gives_the_same_gradients(name, dataset, backend, batch, device):
    if backend not in available_backends():
        pytest.skip(f"{backend} is not installed")
    settings = noisy(name) | (batch if "batch_size" in find_model(name).Params.model_fields else {})
    gradients = []
    for one in (DEFAULT_BACKEND, backend):
        model = make_trainer(name, dataset.training, device, backend=one, **settings).model
        assert model.graph.thinned(0.5, torch.Generator(device)).transpose().backend == one
        model.backward(next(model.batches()))
        gradients.append([weight.grad for weight in model.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_cuda_step_never_waits_for_the_host(name, dataset):
    trainer = make_trainer(name, dataset.training, "cuda", **noisy(name))
    trainer.take_step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [trainer.take_step() for _ in range(15)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


def test_a_refit_that_is_cut_gives_way_to_the_trials_weights(name, dataset):
    trainer = make_trainer(name, dataset.training, **noisy(name))
    trainer.train(3)
    recipe = Recipe(model=name, params=noisy(name), metric=trainer.metric.name, seed=0)
    weights = trainer.model.state_dict()
    final = finalise(
        recipe, dataset, weights=weights, steps=3, refit=True, device="cpu", cut=lambda: True
    )
    assert not final.refitted
    assert final.test.items() >= trainer.model.test(dataset.test, trainer.metric).scores.items()


def test_a_finished_training_is_freed_without_a_collection(name, dataset):
    gc.disable()
    try:
        trainer = make_trainer(name, dataset.training, **noisy(name))
        curve(trainer)
        model = weakref.ref(trainer.model)
        del trainer
        assert model() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("start", [False, True], ids=["published", "first start"])
@pytest.mark.parametrize("pause", [1, 7, 24])
def test_a_checkpoint_goes_on_as_the_training_would_have(name, dataset, start, pause):
    settings = (find_model(name).Params.presets[0] if start else {}) | noisy(name) | {"epochs": 30}
    settings |= {"batch_size": 4096} if find_model(name).task == "recommend" else {}
    whole, first, second = (make_trainer(name, dataset.training, **settings) for _ in range(3))
    curve(whole)
    while first.step < pause:
        first.advance(pause=lambda: first.step == pause)
    second.restore(safetensors.torch.load(safetensors.torch.save(first.checkpoint())))
    curve(second)
    assert [point[:2] for point in second.curve] == [point[:2] for point in whole.curve]
    assert (second.best.step, second.ended) == (whole.best.step, whole.ended)
    torch.testing.assert_close(second.best_weights, whole.best_weights, rtol=0, atol=0)
    assert torch.equal(second.model.vectors(), whole.model.vectors())


@pytest.mark.parametrize("name", [name for name in model_names() if not find_model(name).seeded])
def test_a_closed_form_beats_chance_and_ends_at_once(name, dataset, device):
    # The sample graph has no hubs.
    data = network_with_hubs() if name == "degree" else dataset.training
    trainer = make_trainer(name, data, device)
    assert len(curve(trainer)) == 1
    assert trainer.best.score > (0.53 if find_model(name).task == "link" else 0.1)
    assert curve(make_trainer(name, data, device, seed=1)) == [(1, trainer.best.scores)]


@every_model
def test_declares_its_space(name):
    params = find_model(name).Params
    domains = params.domains()
    shared = {"embedding_dim", "layers", "l2", "dropout"} & params.model_fields.keys()
    assert shared <= domains.keys()
    for key, domain in domains.items():
        if isinstance(domain, Range):
            assert type(domain.low) is type(domain.high) is params.model_fields[key].annotation
    # A preset's half-life comes from the data.
    timed = {"half_life_days": 7} if "half_life_days" in domains else {}
    for start in params.presets:
        values = params.parse(timed | start).model_dump()
        assert all(domain.nearest(values[key]) == values[key] for key, domain in domains.items())


@every_model
def test_is_documented(name):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    section = page.split(f"(`{name}`)")[1].split("\n## ")[0]
    for key, default, searched, meaning in find_model(name).Params.table():
        assert meaning
        assert f"| `{key}` | {default} | {searched} | {meaning} |" in section


def test_trains_without_ray_or_optuna():
    code = (
        "import sys, trainables.data.load, trainables.training.trainer, trainables.models as m;"
        "[m.find_model(name) for name in m.model_names()];"
        "print(sorted({'ray', 'optuna', 'search'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
