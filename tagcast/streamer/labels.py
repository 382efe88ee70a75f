"""Heat ids and grades as text, whichever way they were sent."""

import math

from tagcast.events import Series


def label(value: float | str) -> str:
    """Empty for a bad sample.

    >>> label(102.0), label(" H7 "), label(math.nan)
    ('102', 'H7', '')
    """
    if isinstance(value, str):
        return value.strip()
    return "" if math.isnan(value) else f"{value:.15g}"


def labels_of(series: Series) -> list[str]:
    return series.labels or [label(value) for value in series.values.tolist()]
