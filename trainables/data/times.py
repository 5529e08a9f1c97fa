"""What a file's times mean: their unit, and when the log ends."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

DAY = 86_400.0
Times = NDArray[np.float64]
# Seconds in a unit, for numbers below each size: days, then seconds down to nanoseconds since 1970.
_UNITS = {1e5: DAY, 1e11: 1.0, 1e14: 1e-3, 1e17: 1e-6, np.inf: 1e-9}
_WRITTEN_OUT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def as_seconds(times: Times) -> Times:
    """Dates were read as seconds. Plain numbers show their unit by their size.

    A row without a time gets that of the oldest one.
    """
    if not len(known := times[np.isfinite(times)]):
        return np.zeros(len(times))
    times, usual = np.maximum(times, known.min()), float(np.median(abs(known)))
    digits = f"{usual:.0f}"
    if len(digits) in _WRITTEN_OUT and digits.startswith(("19", "20")):
        distinct, place = np.unique(times, return_inverse=True)
        text = pd.Series(distinct.astype(np.int64)).astype(str)
        dates = pd.to_datetime(text, format=_WRITTEN_OUT[len(digits)], errors="coerce")
        if dates.notna().all():
            return (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy()[place]
    return times * next(unit for size, unit in _UNITS.items() if usual < size)


def end_of(times: Times) -> float:
    """The latest time. A few rows that are dated far beyond all others are mistakes."""
    near, last = np.quantile(times, [0.9, 0.995], method="lower")
    if near == last:  # so coarse a clock says nothing of how far apart its ticks are
        near = times[times < last].max(initial=times.min())
    return float(times[times <= last + 2 * (last - near)].max() if last > near else times.max())
