"""An exported model, ready to recommend."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array

from search.serving.export import OpenExport
from search.serving.lists import Lister, Lists, Mask, Numbers
from trainables.data.dataset import Interactions, Network, Pairs, Task
from trainables.data.ids import as_ids, as_pairs
from trainables.data.sides import find_nodes
from trainables.errors import InputError
from trainables.evaluation.evaluator import as_columns
from trainables.evaluation.link_lists import audiences, not_new
from trainables.evaluation.metrics import MAX_K
from trainables.graph import ones_at
from trainables.log import log
from trainables.scoring import Scorer
from trainables.training.served import for_everyone
from trainables.trends import fallback_counts

Ids = Iterable[object]
_SHOWN_IDS = 5


class Fitted:
    """For a link model, `users` and `items` are both the graph's nodes. Ids are text."""

    def __init__(self, folder: Path, tested: bool = False, features: Path | None = None) -> None:
        """With `tested`, the model and the lists are those that gave the test score."""
        export = OpenExport(folder, tested, features)
        self._data, self._device = data, _ = export.data, export.device
        self.model, self.params = export.best.model, export.best.params
        self.task: Task = "link" if isinstance(data, Network) else "recommend"
        self.users, self.items = export.users, export.items
        self._answers = export.answers()
        # Where the model has nothing to say, similar users or popularity speak for it.
        self._mends = not (tested or export.as_stored)
        self._is_raw = self._mends and not export.has_vectors  # stored vectors are mended already
        self._scorer = self._mended(self._answers.scorer)
        self._complete: Scorer | None = None

        # Users, and the items that they may be offered. A new user counts as one of the first.
        self._groups: list[tuple[Mask, Mask]]
        self._lists_everyone, self._left = False, 0
        if isinstance(data, Interactions):
            users, items = data.trained()
            self._groups = [(users | (export.as_stored or not tested), items | export.as_stored)]
            self._lists_everyone = export.best.data.cold_users == "fallback"
            seen, unwanted = self._matrix(export.had), self._matrix(export.unwanted)
            popularity = fallback_counts(data)
        else:
            assert isinstance(data, Network)
            # Where the sides share ids, a list for the second side could not be told apart.
            self._groups = audiences(data)[: 2 if self.users.is_unique else 1]
            self._left = data.left
            seen = self._matrix(np.concatenate([export.had, export.had[:, ::-1]]))
            unwanted = self._matrix(not_new(export.unwanted, data.nodes))
            popularity = data.degrees().astype(float)
        self._seen, self._lister = seen + unwanted, Lister(popularity, self._device)
        # One who viewed an item and then bought it has a dropped row too, and may buy it again.
        self._unwanted = csr_array(unwanted > seen * unwanted)
        if isinstance(data, Network) and data.directed:  # a node's own copy is no link
            self._unwanted += eye_array(data.nodes, k=data.left, dtype=bool, format="csr")

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        history: Ids | Mapping[object, Ids] | None = None,
        among: Ids | None = None,
        keep_seen: bool = False,
        strict: bool = False,
    ) -> pd.DataFrame:
        """Each user's k best items, leaving out all that they have anywhere in the data.

        `history` is the items of someone whom the model need not know, or a mapping from names to
        such items. `among` is the only items to offer. An unknown user gets the fallback list,
        whose scores are NaN; with `strict`, any unknown id is an error.
        """
        k, allowed = self._length(k), self._allowed(among, strict)
        if history is not None:
            if users is not None:
                raise InputError("give users or a history, not both")
            return self._for_histories(history, k, allowed, keep_seen, strict)
        if users is None:
            served = np.any([served for served, _ in self._groups], 0)
            asked = np.flatnonzero(served | self._lists_everyone)
            names = self.users[asked]
        else:
            names = self._ids(users, "user").unique()
            asked = self._numbers(names, "user", None if strict else "given the fallback list")

        scorer = self._scorer
        if keep_seen or among is not None:
            scorer = self._complete = self._complete or self._mended(self._answers.complete)
        hidden = self._unwanted if keep_seen else self._seen
        lists, waiting = Lists.empty(len(asked), k), np.ones(len(asked), bool)
        for served, offered in self._groups:
            rows = np.flatnonzero(served[asked] & (asked >= 0))
            found = self._lister.best(
                scorer, asked[rows], offered & allowed, hidden, k, self._mends
            )
            lists.put(rows, found)
            waiting[rows] = False
        if len(rows := np.flatnonzero(waiting)):
            own = csr_array(hidden[asked[rows]] * (asked[rows] >= 0)[:, None])
            own.eliminate_zeros()
            lists.put(rows, self._lister.fallback(self._groups[0][1] & allowed, own, k))
        return self._table(names, lists)

    def similar(self, items: Ids, k: int = 10, *, among: Ids | None = None) -> pd.DataFrame:
        """For each of these items, or nodes, the k most like it. They are in the column `user`."""
        k, allowed = self._length(k), self._allowed(among, strict=False)
        names = self._ids(items, "item").unique()
        asked, lists = self._numbers(names, "item"), Lists.empty(len(names), k)
        itself = eye_array(len(self.items), format="csr")
        sides = audiences(self._data) if isinstance(self._data, Network) else self._groups
        for _, side in sides:
            rows = np.flatnonzero(side[asked] | (self.task == "recommend"))
            scorer = self._answers.likeness
            lists.put(rows, self._lister.best(scorer, asked[rows], side & allowed, itself, k, True))
        return self._table(names, lists)

    def score(self, pairs: Iterable[tuple[object, object]], strict: bool = False) -> pd.DataFrame:
        """The score of each (user, item) or (node, node), in the order given.

        It is NaN for a pair with an unknown id; with `strict`, that is an error.
        """
        rows = as_pairs(pairs)
        if not len(rows) or rows.shape[1] != 2:
            raise InputError("give one pair of ids or more")
        outcome = None if strict else "their pairs have no score"
        names = {side: self._ids(rows.iloc[:, n], side) for n, side in enumerate(("user", "item"))}
        numbers = np.stack([self._numbers(ids, side, outcome) for side, ids in names.items()], 1)
        scores = np.full(len(rows), np.nan, np.float32)
        if (known := (numbers >= 0).all(1)).any():
            columns = as_columns(numbers[known].astype(np.int32), self._device)
            scores[known] = self._scorer.pairs(*columns).cpu().numpy()
        return pd.DataFrame(names | {"score": scores})

    def _for_histories(
        self,
        history: Ids | Mapping[object, Ids],
        k: int,
        allowed: Mask,
        keep_seen: bool,
        strict: bool,
    ) -> pd.DataFrame:
        if self.task == "link":
            raise InputError(
                "a link model has no lists for a history; give a new node its features"
            )
        named = history if isinstance(history, Mapping) else {"": history}
        listed = [_listed(items, "item") for items in named.values()]
        items = self._ids([item for own in listed for item in own], "item")
        numbers = self._numbers(items, "item", None if strict else "left out of the history")
        owners = np.arange(len(listed)).repeat(list(map(len, listed)))
        offered, shape = self._groups[0][1], (len(listed), len(self.items))
        usable = (numbers >= 0) & offered[numbers]
        rows = ones_at(np.stack([owners, numbers], 1)[usable], *shape).sign()
        hidden = csr_array(shape) if keep_seen else rows
        lists = self._lister.fallback(offered & allowed, csr_array(shape), k)
        if len(told := np.flatnonzero(np.diff(rows.indptr))):
            scorer = self._answers.for_histories(rows)
            lists.put(told, self._lister.best(scorer, told, offered & allowed, hidden, k, True))
        if blank := len(listed) - len(told):
            log.warning(f"histories with no known item, given the fallback list: {blank:,}")
        return self._table(pd.Index(list(map(str, named)), dtype="str"), lists)

    def _mended(self, scorer: Scorer) -> Scorer:
        return for_everyone(scorer, self._data, self._device) if self._is_raw else scorer

    def _matrix(self, pairs: Pairs) -> csr_array:
        shape = len(self.users), len(self.items)
        return ones_at(pairs[(pairs < shape).all(axis=1)], *shape)

    def _length(self, k: int) -> int:
        if not (isinstance(k, int | np.integer) and 1 <= k <= MAX_K):
            raise InputError(f"k must be from 1 to {MAX_K:,}, not {k}")
        return min(int(k), len(self.items))

    def _allowed(self, among: Ids | None, strict: bool) -> Mask:
        allowed = np.full(len(self.items), among is None)
        if among is None:
            return allowed
        if not len(ids := self._ids(among, "item")):
            raise InputError("among is empty, so there is nothing to offer")
        if not ids.isin(self.items).any():
            raise InputError(f"among has no item that the model knows: it has {_some(ids)}")
        numbers = self._numbers(ids, "item", None if strict else "left out of among")
        allowed[numbers[numbers >= 0]] = True
        return allowed

    def _table(self, names: pd.Index, lists: Lists) -> pd.DataFrame:
        row, place = np.nonzero(lists.items >= 0)
        columns = {
            "user": names.array.take(row),
            "item": self.items.array.take(lists.items[row, place]),
            "rank": place + 1,
            "score": lists.scores[row, place],
        }
        return pd.DataFrame(columns, copy=False)

    def _ids(self, values: Ids, side: str) -> pd.Index:
        return as_ids(_listed(values, side), self.users if side == "user" else self.items)

    def _numbers(self, ids: pd.Index, side: str, outcome: str | None = None) -> Numbers:
        """-1 for an unknown id. The `outcome` for those is logged; without one they are refused."""
        known = self.users if side == "user" else self.items
        numbers = find_nodes(known, self._left, ids, side == "item")
        if (numbers < 0).any():
            unknown, kind = ids[numbers < 0].unique(), "node" if self.task == "link" else side
            if outcome is None:
                raise InputError(
                    f"unknown {kind} {_some(unknown)}: the model knows only the ids that have a "
                    "row that counts, outside any test file; ids.json lists them"
                )
            share = f"{len(unknown):,} of {ids.nunique():,} {kind}s"
            log.warning(f"{share} unknown, {outcome}: {_some(unknown)}")
        return numbers


def _listed(values: Any, side: str) -> Any:
    """One id stands for a list of one."""
    if isinstance(values, pd.DataFrame):
        raise InputError(f"give the {side}s as one column, not as a table")
    if hasattr(values, "detach"):
        return values.reshape(-1).tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    return values if isinstance(values, pd.Series) else list(values)


def _some(ids: pd.Index) -> str:
    more = f" and {len(ids) - _SHOWN_IDS:,} more" if len(ids) > _SHOWN_IDS else ""
    return ", ".join(map(repr, ids[:_SHOWN_IDS])) + more
