"""Two nodes score the cosine of their features."""

from typing import Annotated

from trainables.features import IDF, scaled_features
from trainables.model import Model
from trainables.params import Choice, Params
from trainables.scoring import SparseDot


class FeatureSimilarityParams(Params):
    idf: Annotated[IDF, Choice((False, True))] = False

    presets = ({"idf": True},)


class FeatureSimilarity(Model):
    task = "link"
    uses_device = False
    Params = FeatureSimilarityParams

    def scorer(self) -> SparseDot:
        unit = scaled_features(self.data.features, idf=self.params.idf, norm=2)
        return SparseDot(unit, unit)


MODEL = FeatureSimilarity
