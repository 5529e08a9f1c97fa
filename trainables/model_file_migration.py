"""An output folder keeps its model file as it was, with the imports of the release it ran on."""

import re

_MOVED = {
    "data.parts": "data.dataset",
    "backends": "ops.backends",
    "dropout": "ops.dropout",
    "unit": "ops.normalize",
    "evaluation": "evaluation.evaluator",
    "metrics": "evaluation.metrics",
    "ranking": "evaluation.ranking",
}
# Today `evaluation` is a folder, from which these are imported.
_IMPORT = re.compile(
    rf"^(\s*from trainables\.)({'|'.join(map(re.escape, _MOVED))})"
    r"(?= import (?!(?:evaluator|metrics|ranking)\b))",
    re.MULTILINE,
)


def with_current_imports(code: str) -> str:
    """Covers each module that format 1's built-in models imported, since users copy those."""
    return _IMPORT.sub(lambda found: found[1] + _MOVED[found[2]], code)
