"""Two nodes score the number of neighbours that they share."""

from trainables.graph import undirected
from trainables.model import Model
from trainables.scoring import SparseDot


class CommonNeighbours(Model):
    task = "link"

    def scorer(self) -> SparseDot:
        links = undirected(self.data.train, self.data.nodes)
        return SparseDot(links, links)


MODEL = CommonNeighbours
