"""The model that is served: it has every row of the data, and a sensible list for every user."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor

from trainables.data.dataset import Dataset, Interactions, TrainingData, no_pairs
from trainables.errors import DivergedError
from trainables.evaluation.ranking import Ranker
from trainables.graph import by_degrees, ones_at
from trainables.model import Model
from trainables.scoring import Computed, Dot, Scorer, Shortlisted, SparseDot
from trainables.sparse import SparseMatrix
from trainables.training.fold_in import fold_in
from trainables.training.trainer import Recipe, StopCondition, never, train_again

# A user who was not trained on is served as the mean of so many who have the same items.
_STAND_INS = 8


@dataclass(frozen=True)
class Served:
    weights: dict[str, Tensor]
    # Both sides' vectors, if the model's score is their dot product.
    vectors: tuple[NDArray[np.float32], NDArray[np.float32]] | None
    # How it took in the held-out rows. None for a model that is served as it was tested.
    method: Literal["refit", "fold-in"] | None = None
    # The score adds more to the vectors' dot product.
    partial: bool = False

    @classmethod
    def of(
        cls, model: Model, scorer: Scorer, method: Literal["refit", "fold-in"] | None = None
    ) -> "Served":
        weights = {name: weight.cpu() for name, weight in model.weights_copy().items()}
        dot = scorer.dot if isinstance(scorer, Shortlisted) else scorer
        if not isinstance(dot, Dot):
            return cls(weights, None, method)
        whole = for_everyone(dot, model.data, model.device)
        assert isinstance(whole, Dot)
        users = whole.users.cpu().numpy()
        # A graph has one array for both sides, which is then sent between processes once.
        items = users if whole.items is whole.users else whole.items.cpu().numpy()
        return cls(weights, (users, items), method, partial=dot is not scorer)


def give_back(
    recipe: Recipe,
    dataset: Dataset,
    *,
    weights: dict[str, Tensor],
    steps: int,
    refit: bool,
    device: str,
    cut: StopCondition = never,
) -> Served:
    """The model on all three parts, given the `weights` that `steps` steps gave on the first.

    It is trained anew for as many epochs; or, failing that, the new rows are folded in.
    """
    whole = dataset.whole()
    if refit or not weights:
        try:
            stop = cut if weights else never
            if model := train_again(recipe, dataset.training, whole, steps, device, stop):
                return Served.of(model, model.deployed(), "refit")
        except DivergedError:
            pass
    model = recipe.build(whole, device)
    model.load_state_dict(fold_in(weights, model.state_dict(), dataset.training, whole))
    return Served.of(model, model.deployed(), "fold-in")


def for_everyone(scorer: Scorer, data: TrainingData, device: torch.device) -> Scorer:
    """`scorer`, mended for the users of whom it could learn nothing.

    One who has only validation pairs gets the scores of the most similar users. One who shares no
    item with anybody gets scores of 0, which leaves their list to popularity.
    """
    if not isinstance(data, Interactions):
        return scorer
    shape = data.users, data.items
    trained, known = ones_at(data.train, *shape), ones_at(data.merged().train, *shape)
    counts, (users, items) = trained.sum(0), data.trained()
    connected = trained @ (counts > 1).astype(np.float32) > 0
    if connected.all() and items.all():
        return scorer
    mix = diags_array(connected.astype(np.float32), format="csr")
    if len(waiting := np.flatnonzero(~users)):
        shares = similar_users(known[waiting], csr_array(trained * connected[:, None]))
        mix += eye_array(data.users, dtype=np.float32, format="csc")[:, waiting] @ shares
    mix.eliminate_zeros()
    offered, mixed = torch.tensor(items[:, None], device=device), mixed_users(mix, scorer, device)
    if isinstance(mixed, Dot):
        return Dot(mixed.users, mixed.items * offered)
    return Computed(lambda few: mixed.columns(few) * offered)


def mixed_users(mix: csr_array, scorer: Scorer, device: torch.device) -> Scorer:
    """Its users are the rows of `mix`, each made of shares of the users of `scorer`."""
    if isinstance(scorer, Dot):
        return Dot(SparseMatrix.from_scipy(mix, device).multiply(scorer.users), scorer.items)

    def columns(few: Tensor) -> Tensor:
        rows = mix[few.cpu().numpy()]
        needed = np.unique(rows.indices) if rows.nnz else np.zeros(1, int)
        found = scorer.columns(torch.tensor(needed, dtype=torch.int64, device=device))
        return SparseMatrix.from_scipy(rows[:, needed], device).multiply(found.T).T

    return Computed(columns)


def similar_users(histories: csr_array, trained: csr_array) -> csr_array:
    """For each history, shares of the trained users that sum to 1, by the cosine of their items."""
    shape, trained = (histories.shape[0], trained.shape[0]), trained.copy()
    trained.eliminate_zeros()
    cosine = SparseDot(histories, by_degrees(trained, 0.5, 0))
    ranker = Ranker(np.arange(shape[0]), shape[1], no_pairs(), _STAND_INS, torch.device("cpu"))
    nearest, likeness = (part.numpy() for part in ranker.top(cosine))
    row, place = np.nonzero(likeness > 0)
    shares = likeness[row, place] / likeness.clip(0).sum(1)[row]
    return csr_array((shares, (row, nearest[row, place])), shape)
