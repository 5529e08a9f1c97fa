"""Users in chunks and items in tiles, with the cells of each block that may not be offered."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.data.dataset import Pairs
from trainables.sparse import group


class Tiling:
    def __init__(
        self,
        users: Tensor,
        order: np.ndarray,
        seen: Pairs,
        chunk: int,
        tiles: int,
        width: int,
    ) -> None:
        """`order` has the offered items. `seen` pairs a place in `users` with such an item."""
        self.users, self.items = users, len(order)
        self.chunk, self.tiles, self.width = chunk, tiles, width
        # The last tile is filled up with item 0.
        self.order = pad(torch.tensor(order, device=users.device), (0, tiles * width - len(order)))
        place = np.zeros(order.max(initial=0) + 1, np.int32)
        place[order] = np.arange(len(order))
        part, row = np.divmod(seen[:, 0], chunk)
        tile, column = np.divmod(place[seen[:, 1]], width)
        # With no users there is still one chunk, an empty one.
        blocks = max(1, -(-len(users) // chunk)) * tiles
        offsets, by_block = group(torch.from_numpy(part * tiles + tile), blocks)
        cells = torch.from_numpy(row * width + column).index_select(0, by_block)
        self._hidden = cells.to(users.device, torch.int64).split(offsets.diff().tolist())
        self._marks: Tensor | None = None

    def parts(self) -> Iterator[tuple[Tensor, Sequence[Tensor]]]:
        """Each chunk's users and, for each tile, the cells of what they have seen."""
        for index, users in enumerate(self.users.split(self.chunk)):
            yield users, self._hidden[index * self.tiles : (index + 1) * self.tiles]

    def cells(self, hidden: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The seen pairs of a chunk, as rows and places in `order`."""
        cells = torch.cat(list(hidden))
        starts = torch.arange(0, len(self.order), self.width, device=cells.device)
        counts = torch.tensor(list(map(len, hidden)), device=cells.device)
        places = starts.repeat_interleave(counts, output_size=len(cells)) + cells % self.width
        return cells // self.width, places

    def barred(self, hidden: Sequence[Tensor], places: Tensor) -> Tensor:
        """Which of these places, a row for each user of a chunk, are seen or only fill a tile."""
        if self._marks is None:
            height = min(self.chunk, len(self.users))
            self._marks = places.new_zeros(height, len(self.order), dtype=torch.bool)
        cells = self.cells(hidden)
        self._marks[cells] = True
        barred = self._marks.gather(1, places) | (places >= self.items)
        self._marks[cells] = False
        return barred
