"""The same list for everybody: the items that most users have taken up lately."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Interactions
from trainables.models.popularity import Popularity
from trainables.params import Params
from trainables.trends import recent_counts
from trainables.weighting import HALF_LIVES, HalfLife, idle_weighting


class RecentPopularityParams(Params):
    half_life_days: Annotated[HalfLife, HALF_LIVES] = 7.0

    presets = tuple({"half_life_days": days} for days in (3.0, 30.0, 1.0, 120.0, 500.0))


class RecentPopularity(Popularity):
    Params = RecentPopularityParams
    needs_times = True
    params: RecentPopularityParams

    @classmethod
    def idle_on(cls, data: Interactions) -> set[str]:
        return idle_weighting(data)

    def counts(self) -> NDArray[np.float64]:
        return recent_counts(self.data, self.params.half_life_days)


MODEL = RecentPopularity
