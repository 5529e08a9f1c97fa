from threading import Event

import pytest

from search.config.budget import Budget
from search.config.search_config import ModelSpec, SearchConfig
from search.config.space import Space
from search.storage.folder import Folder
from search.storage.store import Store
from search.storage.study import Study
from search.tuning.callbacks import Callback
from search.tuning.scheduler import Scheduler
from tests.tuning.progress import costs
from trainables.data.source import Source
from trainables.models import find_model


@pytest.fixture
def open_search(tmp_path, samples):
    def open_search(settings=(), folder=tmp_path, models=("lightgcn",), reruns=None, **limits):
        (folder / "state").mkdir(exist_ok=True, parents=True)
        kinds, data = {name: find_model(name) for name in models}, samples["recommend"].training
        spaces = {
            name: Space.build(kind.Params, dict(settings), idle=kind.idle_on(data))
            for name, kind in kinds.items()
        }
        config = SearchConfig(
            models={name: ModelSpec(name, space) for name, space in spaces.items()},
            metric="recall@20",
            seed=3,
            source=Source(location="sample"),
            dataset=samples["recommend"],
            reruns=reruns,
        )
        store = Store(Folder(folder), Study(Folder(folder).journal), "")
        return Scheduler(
            config,
            spaces,
            store,
            Budget(start=0, **{"clock": lambda: 0} | limits),
            interrupted=Event(),
            reserve=lambda leaderboard, budget: costs(config, store, budget).reserve(leaderboard),
            callback=Callback(),
        )

    return open_search
