"""Model files: the documented one, and some that hang or exit."""

import re
from pathlib import Path

MODEL = """
import sys, time
from pathlib import Path
from trainables.models.mf import MF

class MODEL(MF):
    def {method}(self, *arguments):
        if {when}:
            Path({marker!r}).touch()
            {fault}
        return super().{method}(*arguments)
"""


HANG = "time.sleep(10_000)"


SMALL = "--data sample --no-baselines --confirm-seeds 0 --set epochs=2"


def documented_model():
    page = Path(__file__).parents[1] / "docs" / "own-model.md"
    return re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1]


def write_model(folder, method, fault, when="True"):
    text = MODEL.format(method=method, fault=fault, when=when, marker=str(folder / "reached"))
    (folder / "own.py").write_text(text)
