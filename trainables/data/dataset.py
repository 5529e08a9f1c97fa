"""The parts of a split. Trials get `TrainingData`; the test part lives only in `Dataset`."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, SupportsInt

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trainables.data.details import Details, joined
from trainables.data.directions import without_edges
from trainables.data.pair_keys import Pairs as Pairs
from trainables.data.pair_keys import distinct as distinct
from trainables.data.pair_keys import keys_of as keys_of
from trainables.data.pair_keys import no_pairs as no_pairs
from trainables.data.source import Source

Task = Literal["recommend", "link"]


@dataclass(frozen=True)
class HeldOut:
    """Pairs to be found and, for links, the fixed non-edges that they are set against."""

    pairs: Pairs = field(default_factory=no_pairs)
    negatives: Pairs = field(default_factory=no_pairs)
    details: Details | None = None
    # If not 0, each pair is set against only so many of the non-edges, which follow in turn.
    each: int = 0


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    train: Pairs
    valid: HeldOut
    # Of the training pairs, where a recommender's data has times, counts, kinds or repeats.
    details: Details | None = None

    @property
    def train_size(self) -> int:
        """How many of the training pairs came from the data."""
        return len(self.train)

    def merged(self) -> Self:
        """The same data with the validation pairs moved into training."""
        train = distinct(np.concatenate([self.train, self.valid.pairs]))
        details = joined(self.details, self.valid.details)
        return replace(self, train=train, valid=HeldOut(), details=details and details.of(train))

    def including(self, test: Pairs, details: Details | None = None) -> Self:
        """The same with these pairs too."""
        pairs = np.concatenate([self.valid.pairs, test])
        held = HeldOut(pairs, details=joined(self.valid.details, details))
        return replace(self, valid=held).merged()


@dataclass(frozen=True, kw_only=True)
class Interactions(TrainingData):
    """Users and items are those of the train and validation parts, each numbered from 0."""

    users: int
    items: int
    # In validation and test, a user without a training pair is scored on the fallback list.
    serves_cold_users: bool = False

    def including(self, test: Pairs, details: Details | None = None) -> Self:
        users, items = np.maximum(test.max(0, initial=0) + 1, (self.users, self.items)).tolist()
        return replace(super().including(test, details), users=users, items=items)

    def trained(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which users, and which items, have a training pair. A model knows no others."""
        user, item = self.train.T
        return (
            np.bincount(user, minlength=self.users) > 0,
            np.bincount(item, minlength=self.items) > 0,
        )


@dataclass(frozen=True, kw_only=True)
class Network(TrainingData):
    nodes: int
    features: csr_array
    # With two sides, the first has the nodes below this number. 0 means that there are no sides.
    left: int = 0
    # Whether a model that is tested propagates over the validation edges too.
    valid_edges: bool = True
    # The two sides are then the same nodes: see `directions`.
    directed: bool = False

    @property
    def train_size(self) -> int:
        return len(self.train) - self.left * self.directed

    def at_test(self) -> Self:
        return self.merged() if self.valid_edges else self

    def isolated(self) -> NDArray[np.bool_]:
        return without_edges(self.train, self.nodes, self.directed)

    def real_edges(self) -> NDArray[np.intp]:
        """The rows of `train` that are not a directed graph's ties."""
        return np.flatnonzero(self.train[:, 1] - self.train[:, 0] != self.left * self.directed)

    def degrees(self) -> NDArray[np.intp]:
        return np.bincount(self.train.ravel(), minlength=self.nodes)

    @property
    def featureless(self) -> bool:
        """Each node has one feature, of its own."""
        return bool(self.features.nnz == np.count_nonzero(self.features.diagonal()) == self.nodes)


@dataclass
class Survey:
    """What reading understood, filled in on the way."""

    # For each file: its form, and the columns chosen.
    files: list[str] = field(default_factory=list)
    # What was decided for the user, and why.
    notes: list[str] = field(default_factory=list)
    rows: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    # Over all three parts.
    totals: dict[str, int] = field(default_factory=dict)
    # Those that are held out and have no training pair.
    cold: dict[str, int] = field(default_factory=dict)

    def drop(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Test pairs may number users and items beyond those that `training` and `ids` know.

    Their details are numbered as `test_pairs` are.
    """

    training: TrainingData
    test: HeldOut
    ids: dict[str, list[str]]
    # With all that the data has settled.
    source: Source
    # Validation was taken out of a given train file, so the winner is refitted by default.
    carved: bool = False
    # The test part is the user's own file, and so is never trained on.
    given: bool = False
    # The users and items that only test has, in the order of their numbers.
    test_only: dict[str, list[str]] = field(default_factory=dict)
    # Pairs that the file has and that do not count, such as low ratings. No list may offer them.
    unwanted: Pairs = field(default_factory=no_pairs)
    survey: Survey

    @property
    def all_ids(self) -> dict[str, list[str]]:
        return {side: ids + self.test_only.get(side, []) for side, ids in self.ids.items()}

    @cached_property
    def test_pairs(self) -> Pairs:
        """The test pairs as rows of `all_ids`. A k-core leaves gaps in their own numbers."""
        pairs = self.test.pairs.copy()
        for column, side in zip(pairs.T, self.test_only, strict=False):
            beyond = column >= (known := len(self.ids[side]))
            column[beyond] = known + np.unique(column[beyond], return_inverse=True)[1]
        return pairs

    @cached_property
    def unwanted_digest(self) -> str:
        """Those pairs change the lists but no score, so the fingerprint leaves them out."""
        return hashlib.sha256(self.unwanted.tobytes()).hexdigest()[:16]

    @cached_property
    def details_digest(self) -> str | None:
        """Of the times and amounts. Folders older than they are have fingerprints without them."""
        parts = self.training.details, self.training.valid.details, self.test.details
        digest = hashlib.sha256()
        for array in (array for part in parts if part for array in part.arrays().values()):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16] if any(parts) else None

    def whole(self) -> TrainingData:
        """All three parts as training pairs, for the model that is served."""
        return self.training.including(self.test_pairs, self.test.details)

    def unsplit(self) -> "Dataset":
        """The same data with nothing held out."""
        return replace(self, training=self.whole(), test=HeldOut(), ids=self.all_ids, test_only={})

    @cached_property
    def fingerprint(self) -> str:
        """Of the ids, the parts and the features; the layout of the files plays no part."""
        data = self.training
        arrays = [data.train, data.valid.pairs, data.valid.negatives]
        arrays += [self.test.pairs, self.test.negatives]
        if isinstance(data, Network):
            arrays += [data.features.data, data.features.indices.astype(np.int32)]
            arrays += [data.features.indptr.astype(np.int64)]
            arrays += [np.array([data.left], np.int64)] if data.left else []
            if any(
                protocol := (data.valid.each, self.test.each, not data.valid_edges, data.directed)
            ):
                arrays += [np.array(protocol, np.int64)]
        elif getattr(data, "serves_cold_users", False):
            arrays += [np.ones(1, np.int32)]  # such scores compare with no others
        digest = hashlib.sha256(json.dumps([self.ids, [a.shape for a in arrays]]).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
