"""An exported model, ready to recommend."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from search.storage import export_files as files
from search.storage.arrays import restore_data
from search.storage.best import Best
from search.storage.export_files import naming, read_arrays, read_weights
from search.storage.files import read_json
from trainables import runtime
from trainables.data.dataset import Interactions, Network, Task
from trainables.data.ids import as_ids, as_pairs
from trainables.data.sides import find_nodes
from trainables.errors import InputError
from trainables.evaluation.evaluator import as_columns
from trainables.evaluation.link_lists import audiences, not_new
from trainables.evaluation.metrics import MAX_K
from trainables.evaluation.ranking import Ranker
from trainables.scoring import Computed, Dot, Scorer
from trainables.training.served import for_everyone

Mask = NDArray[np.bool_]
_SHOWN_IDS = 5
# Added for each pair that an item has. It is lost in any score but 0, so it only breaks those ties.
_NUDGE = 1e-30


class Fitted:
    """For a link model, `users` and `items` are both the graph's nodes. Ids are text."""

    def __init__(self, folder: Path, tested: bool = False) -> None:
        """With `tested`, the model and the lists are those that gave the test score."""
        if not (folder / "summary.json").is_file():
            unfinished = (folder / "search.json").is_file()
            advice = "run its search again to finish it" if unfinished else "name a search's folder"
            raise InputError(f"{folder} holds no whole export (no summary.json); {advice}")
        with naming(folder / "summary.json") as file:
            summary = read_json(file)
        with naming(folder / files.BEST) as file:
            best = Best.read(file)
        with naming(folder / files.IDS) as file:
            ids = read_json(file)
        stored = restore_data(read_arrays(folder / files.DATA))
        listed = summary.get("files", ())
        given_back = files.TESTED_WEIGHTS in listed
        data = stored.training.merged() if best.refit else stored.training
        if given_back and not tested:
            data = data.including(stored.test)

        self.model, self.params = best.model, best.params
        self.task: Task = "link" if isinstance(data, Network) else "recommend"
        self._device = torch.device(runtime.device_like(best.device))
        had = [data.train, data.valid.pairs, *(() if tested else (stored.test, stored.unwanted))]
        self._seen, self._left = np.concatenate(had), 0
        # Format 1 offers every item to every user, and goes on giving the lists that it gave.
        as_stored = summary["format_version"] == 1
        if isinstance(data, Interactions):
            self.users, self.items = (
                pd.Index(ids[side][:count], dtype="str")
                for side, count in (("users", data.users), ("items", data.items))
            )
            self._seen = self._seen[(self._seen < (data.users, data.items)).all(axis=1)]
            users, items = data.trained()
            groups = [(users | (as_stored or not tested), items | as_stored)]
            counts = np.bincount(data.train[:, 1], minlength=data.items)
        else:
            assert isinstance(data, Network)
            self.users = self.items = pd.Index(ids["nodes"], dtype="str")
            self._seen, self._left = not_new(self._seen, data.nodes), data.left
            # Where the sides share ids, a list for the second side could not be told apart.
            groups = audiences(data)[: 2 if self.users.is_unique else 1]
            counts = np.bincount(data.train.ravel(), minlength=data.nodes)

        self._scorer: Scorer
        vectors = folder / files.EMBEDDINGS
        if not tested and (files.EMBEDDINGS in listed or (as_stored and vectors.exists())):
            saved = read_arrays(vectors)
            sides = ("nodes", "nodes") if self.task == "link" else ("users", "items")
            self._scorer = Dot(*(torch.from_numpy(saved[s]).to(self._device) for s in sides))
        else:
            name = files.TESTED_WEIGHTS if tested and given_back else files.WEIGHTS
            model = best.recipe(folder).build(data, str(self._device))
            model.load_state_dict(read_weights(folder / name))
            self._scorer = model.deployed()
            if not (tested or as_stored):
                self._scorer = for_everyone(self._scorer, data, self._device)
        # Users, the items that they may be offered, and what ranks those.
        self._groups: list[tuple[Mask, Mask, Scorer]] = [
            (*audience, self._scorer) for audience in groups
        ]
        if not (tested or as_stored):
            self._leave_ties_to_popularity(counts)

    def _leave_ties_to_popularity(self, counts: NDArray[np.intp]) -> None:
        """Where the model has nothing to say, and so scores 0, the popular items come first."""
        scorer = self._scorer
        nudge = torch.tensor(_NUDGE * counts[:, None], dtype=torch.float32, device=self._device)
        nudged = Computed(lambda few: scorer.columns(few) + nudge)
        # Of dot products, only a zero vector's tie.
        tied = np.ones(len(self.users), bool)
        if isinstance(scorer, Dot):
            tied = ~scorer.users.any(1).cpu().numpy()
        self._groups = [
            (served & part, offered, own)
            for served, offered, _ in self._groups
            for part, own in ((~tied, scorer), (tied, nudged))
        ]

    def recommend(self, users: Iterable[object] | None = None, k: int = 10) -> pd.DataFrame:
        """Each user's k best items, leaving out all that they have anywhere in the data."""
        if not 1 <= k <= MAX_K:
            raise InputError(f"k must be from 1 to {MAX_K:,}, not {k}")
        if users is None:
            asked = np.arange(len(self.users))
        else:
            asked = pd.unique(self._numbers([users] if isinstance(users, str) else users, "user"))
        k = min(k, len(self.items))
        items, scores = np.full((len(asked), k), -1), np.zeros((len(asked), k), np.float32)
        for served, offered, scorer in self._groups:
            if not len(rows := np.flatnonzero(served[asked])):
                continue
            rows = rows[np.argsort(asked[rows])]
            ranker = Ranker(asked[rows], offered, self._seen, k, self._device)
            items[rows], scores[rows] = (part.cpu().numpy() for part in ranker.top(scorer))
        scores[abs(scores) < _NUDGE * 2**31] = 0
        row, place = np.nonzero(items >= 0)
        return pd.DataFrame(
            {
                "user": self.users[asked[row]],
                "item": self.items[items[row, place]],
                "rank": place + 1,
                "score": scores[row, place],
            }
        )

    def score(self, pairs: Iterable[tuple[object, object]]) -> pd.DataFrame:
        """The score of each (user, item) or (node, node), in the order given."""
        rows = as_pairs(pairs)
        if not len(rows) or rows.shape[1] != 2:
            raise InputError("give one pair of ids or more")
        users, items = (
            self._numbers(rows.iloc[:, 0], "user"),
            self._numbers(rows.iloc[:, 1], "item"),
        )
        scores = self._scorer.pairs(*as_columns(np.stack([users, items], 1), self._device))
        return pd.DataFrame(
            {"user": self.users[users], "item": self.items[items], "score": scores.cpu().numpy()}
        )

    def _numbers(self, ids: Iterable[object], side: str) -> NDArray[np.int32]:
        known = self.users if side == "user" else self.items
        texts = as_ids(ids, known)
        numbers = find_nodes(known, self._left, texts, side == "item")
        if len(unknown := texts[numbers < 0].unique()):
            listed = ", ".join(map(repr, unknown[:_SHOWN_IDS]))
            more = f" and {len(unknown) - _SHOWN_IDS:,} more" if len(unknown) > _SHOWN_IDS else ""
            kind = "node" if self.task == "link" else side
            raise InputError(
                f"unknown {kind} {listed}{more}: the model knows only the ids that have a row "
                "that counts, outside any test file; ids.json lists them"
            )
        return numbers.astype(np.int32)
