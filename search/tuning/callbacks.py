"""What happens in a search, for whoever wants to know."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trainables.log import log

if TYPE_CHECKING:
    from search.storage.trial import Trial


class Callback:
    """Override any of these. They run in the search's own process, which waits for them."""

    def on_trial_start(self, trial: "Trial") -> None:
        """Called again for a trial that is resumed, or whose worker was lost."""

    def on_validation(self, trial: "Trial", epoch: int, score: float) -> None:
        """A trial that starts again repeats its validations."""

    def on_trial_end(self, trial: "Trial") -> None:
        """The trial is complete, pruned or failed, and is in the journal."""

    def on_search_end(self, summary: Mapping[str, Any]) -> None:
        """The winner is exported. `summary` is the content of summary.json."""


class Callbacks(Callback):
    """Calls several, in order."""

    def __init__(self, callbacks: Iterable[Callback]) -> None:
        self.callbacks = list(callbacks)

    def on_trial_start(self, trial: "Trial") -> None:
        self._call("on_trial_start", trial)

    def on_validation(self, trial: "Trial", epoch: int, score: float) -> None:
        self._call("on_validation", trial, epoch, score)

    def on_trial_end(self, trial: "Trial") -> None:
        self._call("on_trial_end", trial)

    def on_search_end(self, summary: Mapping[str, Any]) -> None:
        self._call("on_search_end", summary)

    def _call(self, event: str, subject: Any, *more: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(subject, *more)


class UserCallbacks(Callbacks):
    """They get copies, and one that raises is dropped: none can change or end the search."""

    def _call(self, event: str, subject: Any, *more: Any) -> None:
        for callback in list(self.callbacks):
            try:
                getattr(callback, event)(_copy(subject), *more)
            except Exception:
                name = f"{type(callback).__name__}.{event}"
                log.warning(f"{name} failed, and that callback is dropped", exc_info=True)
                self.callbacks.remove(callback)


def _copy(subject: Any) -> Any:
    if isinstance(subject, Mapping):
        return deepcopy(subject)
    # A curve is long, and its points cannot be changed.
    return replace(deepcopy(replace(subject, curve=[])), curve=list(subject.curve))
