"""Which of a search's models get trials."""

from search.config import policy
from search.config.search_config import SearchConfig
from trainables.errors import InputError
from trainables.log import log
from trainables.memory import require_memory
from trainables.model import Learner


def affordable_models(
    config: SearchConfig, time_limit: float, *, local: bool, on_gpus: bool
) -> list[str]:
    """Training-free models go first: they soon give the others a score to beat."""
    models = []
    for name, spec in config.models.items():
        kind, first = spec.kind, spec.space.first_points[:2][-1]
        seconds = kind.core_seconds(kind.Params.parse(first), config.dataset.training)
        too_slow = seconds > policy.UNBROKEN_TRIAL_SHARE * time_limit
        try:
            if local:
                what = f"the largest {name} trial in this space"
                require_memory(config.trial_memory[name], what, "narrow it with --set or --space")
            if len(config.models) > 1 and too_slow and not (on_gpus and kind.uses_device):
                raise InputError(f"one trial needs about {seconds:,.0f} s; give it more --time")
            models.append(name)
        except InputError as error:
            if not models and name == list(config.models)[-1]:
                raise
            log.info(f"Leaving out {name}: {error}")
    return sorted(models, key=lambda name: issubclass(config.models[name].kind, Learner))
