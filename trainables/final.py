"""The last step, and the only one that reaches the test part."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.parts import Dataset
from trainables.evaluation import Scores
from trainables.scoring import Dot
from trainables.trainer import Question, Recipe, Trainer, never


@dataclass(frozen=True)
class Final:
    test: Scores
    # See `Outcome.samples`.
    samples: NDArray[np.float64]
    refitted: bool
    weights: dict[str, Tensor]
    # Both sides' vectors, if the model's score is their dot product.
    vectors: tuple[NDArray[np.float32], NDArray[np.float32]] | None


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
    cut: Question = never,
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
    model = trainer.model
    scorer = model.deployed()
    outcome = model.test(dataset.test, trainer.metric, scorer)
    return Final(
        test=outcome.scores,
        samples=outcome.samples(),
        refitted=refit,
        weights={name: weight.cpu() for name, weight in model.weights_copy().items()},
        vectors=(scorer.users.cpu().numpy(), scorer.items.cpu().numpy())
        if isinstance(scorer, Dot)
        else None,
    )
