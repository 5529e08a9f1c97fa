"""An exported model, ready to recommend."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.typing import NDArray

from search.best import Best
from search.files import read_json
from search.stored_data import restore_data
from trainables import runtime
from trainables.data.parts import Network, Task
from trainables.errors import InputError
from trainables.evaluation import as_columns
from trainables.metrics import MAX_K
from trainables.ranking import Ranker
from trainables.scoring import Dot, Scorer

_SHOWN_IDS = 5


class Fitted:
    """For a link model, `users` and `items` are both the graph's nodes. Ids are text."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "summary.json").is_file():
            unfinished = (folder / "search.json").is_file()
            advice = "run its search again to finish it" if unfinished else "name a search's folder"
            raise InputError(f"{folder} holds no whole export; {advice}")
        best, ids = Best.read(folder / "best.yaml"), read_json(folder / "ids.json")
        data, test = restore_data(folder / "data.npz")
        self.model, self.params = best.model, best.params
        self.task: Task = "link" if isinstance(data, Network) else "recommend"
        sides = ("nodes", "nodes") if self.task == "link" else ("users", "items")
        self.users, self.items = (pd.Index(ids[side], dtype="str") for side in sides)
        self._device = torch.device(runtime.device_like(best.device))

        test = test[(test[:, 0] < len(self.users)) & (test[:, 1] < len(self.items))]
        self._seen = np.concatenate([data.train, data.valid.pairs, test])
        if self.task == "link":
            loops = np.arange(len(self.users), dtype=np.int32).repeat(2).reshape(-1, 2)
            self._seen = np.concatenate([self._seen, self._seen[:, ::-1], loops])

        self._scorer: Scorer
        if (vectors := folder / "embeddings.npz").exists():
            with np.load(vectors, allow_pickle=False) as saved:
                self._scorer = Dot(*(torch.from_numpy(saved[s]).to(self._device) for s in sides))
        else:
            trained_on = data.merged() if best.refit else data
            model = best.recipe(folder).build(trained_on, str(self._device))
            model.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))
            self._scorer = model.deployed()

    def recommend(self, users: Iterable[object] | None = None, k: int = 10) -> pd.DataFrame:
        """Each user's k best items, leaving out all that they have anywhere in the data."""
        if not 1 <= k <= MAX_K:
            raise InputError(f"k must be from 1 to {MAX_K:,}, not {k}")
        if users is None:
            asked = np.arange(len(self.users))
        else:
            asked = pd.unique(self._numbers([users] if isinstance(users, str) else users, "user"))
        ascending, k = np.sort(asked), min(k, len(self.items))
        ranker = Ranker(ascending, len(self.items), self._seen, k, self._device)
        order = np.searchsorted(ascending, asked)
        items, scores = (part.cpu().numpy()[order] for part in ranker.top(self._scorer))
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
        rows = pd.DataFrame(pairs if isinstance(pairs, pd.DataFrame) else list(pairs))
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
        texts = pd.Index([str(one).strip() for one in ids], dtype="str")
        numbers = (self.users if side == "user" else self.items).get_indexer(texts)
        if len(unknown := texts[numbers < 0].unique()):
            listed = ", ".join(map(repr, unknown[:_SHOWN_IDS]))
            more = f" and {len(unknown) - _SHOWN_IDS:,} more" if len(unknown) > _SHOWN_IDS else ""
            kind = "node" if self.task == "link" else side
            raise InputError(
                f"unknown {kind} {listed}{more}: the model knows only the ids of its training and "
                "validation data, which ids.json lists"
            )
        return numbers.astype(np.int32)
