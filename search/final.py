"""The last step, and the only one that reaches the test part."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from trainables.data.parts import Dataset
from trainables.model import Model, Scores
from trainables.trainer import Recipe, Trainer


@dataclass(frozen=True)
class Final:
    model: Model
    test: Scores
    refitted: bool


def refit_ratio(dataset: Dataset) -> float:
    """How much longer an epoch gets when the validation pairs join it."""
    return 1 + len(dataset.training.valid.pairs) / len(dataset.training.train)


def finalise(
    recipe: Recipe,
    dataset: Dataset,
    *,
    weights: dict[str, Tensor],
    steps: int,
    refit: bool,
    device: str,
    cut: Callable[[], bool] = lambda: False,
) -> Final:
    """Test the `weights` that `steps` steps gave, or refit for as many epochs and test that.

    A refit that is `cut` gives way to the `weights`.
    """
    trainer = Trainer(recipe, dataset.training, device)
    if refit:
        per_epoch = trainer.model.steps_per_epoch
        del trainer
        trainer = Trainer(recipe, dataset.training.merged(), device)
        if trainer.train(steps * trainer.model.steps_per_epoch // per_epoch, cut):
            del trainer
            return finalise(
                recipe, dataset, weights=weights, steps=steps, refit=False, device=device
            )
    else:
        trainer.model.load_state_dict(weights)
    return Final(trainer.model, trainer.model.test(dataset.test, trainer.metric), refit)
