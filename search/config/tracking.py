"""`--track`: which experiment tracker, and where its store is."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from search.config.options import Options
from trainables.errors import InputError

_LIBRARIES = {"mlflow": "mlflow", "tensorboard": "tensorboardX"}


@dataclass(frozen=True)
class Tracking:
    tracker: str
    # A folder, or a URI that the user has named. It may hold a password, and so is never stored.
    store: Path | str

    @classmethod
    def of(cls, options: Options, out: Path) -> Self | None:
        tracker, named = options.get("track"), str(options.get("track_to", ""))
        if not tracker:
            if named:
                raise InputError("--track-to needs --track mlflow or --track tensorboard")
            return None
        if not importlib.util.find_spec(_LIBRARIES[tracker]):
            raise InputError(
                f"--track {tracker} needs an extra: pip install 'graphtune[{tracker}]'"
            )
        if tracker == "mlflow" and not named and (uri := os.environ.get("MLFLOW_TRACKING_URI")):
            return cls(tracker, uri)
        if "://" not in named and not named.startswith("file:"):
            return cls(tracker, (Path(named).expanduser() if named else out / tracker).absolute())
        if tracker != "mlflow":
            raise InputError(f"--track {tracker} writes to a folder, and --track-to is a URI")
        return cls(tracker, named)
