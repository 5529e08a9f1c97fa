"""`--holdout`: where validation and test begin, as dates or as lengths of time."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
_RULE = (
    "give a length such as 7d, 12h or 2w; one for validation and one for test, as in 14d,7d; "
    "or the dates on which they begin, as in 2024-05-01,2024-05-08"
)


@dataclass(frozen=True)
class Holdout:
    """For validation and for test: seconds since 1970 if `dated`, else how many each lasts."""

    valid: float
    test: float
    dated: bool

    @classmethod
    def parse(cls, text: str) -> "Holdout":
        words = [word.strip() for word in text.split(",")]
        lengths = [re.fullmatch(r"(\d+\.?\d*) ?([hdw])", word.lower()) for word in words]
        seconds = [float(found[1]) * _SECONDS[found[2]] for found in lengths if found]
        if len(seconds) == len(words) <= 2 and all(seconds):
            return cls(seconds[0], seconds[-1], dated=False)
        try:
            dates = map(datetime.fromisoformat, words)
            valid, test = (one.replace(tzinfo=one.tzinfo or UTC).timestamp() for one in dates)
        except ValueError:
            raise ValueError(_RULE) from None
        if valid >= test:
            raise ValueError("validation must begin before test")
        return cls(valid, test, dated=True)
