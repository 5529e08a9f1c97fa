"""Opening an export: its ids, the data that it was trained on, and its model."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from search.storage import export_files as files
from search.storage.arrays import restore_data
from search.storage.best import Best
from search.storage.export_files import naming, read_arrays, read_weights
from search.storage.files import checksum, read_json
from trainables import runtime
from trainables.data.dataset import Interactions, Network, no_pairs
from trainables.data.new_nodes import with_new_nodes
from trainables.errors import InputError
from trainables.scoring import Dot
from trainables.training.answers import Answers, OfVectors

_NO_SEARCH = "name the --out folder of search.run or search.train"


class OpenExport:
    def __init__(self, folder: Path, tested: bool, features: Path | None = None) -> None:
        """With `tested`, it is the model that gave the test score. `features` may add nodes."""
        if not (folder / "summary.json").is_file():
            unfinished = (folder / "search.json").is_file()
            advice = "run its search again to finish it" if unfinished else _NO_SEARCH
            raise InputError(f"{folder} holds no whole export (no summary.json); {advice}")
        self.folder, self.tested = folder, tested
        with naming(folder / "summary.json") as file:
            summary = read_json(file)
            self._files: dict[str, str] = dict(summary.get("files", {}))
        with naming(folder / files.BEST) as file:
            self.best = Best.read(file)
        if tested and self.best.all_rows:
            raise InputError(f"{folder} was trained on every row, and so was never tested")
        with naming(self._whole(files.DATA)) as file:
            stored = restore_data(read_arrays(file))
        # Format 1 offers every item to every user, and goes on giving the lists that it gave.
        self.as_stored = summary["format_version"] == 1
        self._given_back = files.TESTED_WEIGHTS in self._files
        self.data = stored.training.merged() if self.best.refit else stored.training
        if self._given_back and not tested:
            self.data = self.data.including(stored.test, stored.test_details)
        data = self.data
        self.had = np.concatenate(
            [data.train, data.valid.pairs, no_pairs() if tested else stored.test]
        )
        self.unwanted = no_pairs() if tested else stored.unwanted
        self.device = torch.device(runtime.device_like(self.best.device))
        with naming(self._whole(files.IDS)) as file:
            ids = read_json(file)
            if isinstance(data, Interactions):
                self.users = pd.Index(ids["users"][: data.users], dtype="str")
                self.items = pd.Index(ids["items"][: data.items], dtype="str")
            else:
                self.users = self.items = pd.Index(ids["nodes"], dtype="str")
        self._has_grown = features is not None
        if features is not None:
            self.data, self.users = with_new_nodes(data, self.users, features, self.best.data)
            self.items = self.users

    @property
    def has_vectors(self) -> bool:
        unlisted = self.as_stored and (self.folder / files.EMBEDDINGS).exists()
        return not (self.tested or self._has_grown) and (
            files.EMBEDDINGS in self._files or unlisted
        )

    def answers(self) -> Answers:
        if self.has_vectors:
            sides = ("nodes", "nodes") if isinstance(self.data, Network) else ("users", "items")
            with naming(self._whole(files.EMBEDDINGS)) as file:
                saved = read_arrays(file)
                scorer = Dot(*(torch.from_numpy(saved[side]).to(self.device) for side in sides))
            if "partial" not in saved:
                return OfVectors(scorer, self.data, self.device)
        name = files.TESTED_WEIGHTS if self.tested and self._given_back else files.WEIGHTS
        weights = read_weights(self._whole(name))
        model = self.best.recipe(self.folder).build(self.data, str(self.device))
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            raise InputError(
                f"{self.folder / files.BEST} does not describe the model in {name}; "
                f"{files.remedy(self.folder)}"
            ) from None
        return Answers.of(model)

    def _whole(self, name: str) -> Path:
        """A file from another export can be read, and would give wrong lists without a word."""
        with naming(self.folder / name) as file:
            if name in self._files and checksum(file) != self._files[name]:
                raise ValueError
        return file
