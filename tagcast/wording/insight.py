"""Sentences about gains, dead times, and why a forecast moved."""

import math
from collections.abc import Sequence

from tagcast.reasons import Reason
from tagcast.reasons.insight import Disagreement, GainNote, WhatIfCause
from tagcast.times import DAY, HOUR, MINUTE, SECOND, format_duration
from tagcast.wording.template import Templates

_MOST_PARTS = 4  # named in one sentence


def rough_duration(millis: float) -> str:
    """An estimated duration, without digits that mean nothing.

    >>> rough_duration(134.6 * MINUTE), rough_duration(9.26 * HOUR), rough_duration(0)
    ('135min', '9h', '0s')
    """
    unit = next((size for size in (DAY, HOUR, MINUTE, SECOND) if millis >= 6 * size), 1)
    return format_duration(round(millis / unit) * unit)


def movement_sentence(
    change: float,
    span: int,
    inputs: Sequence[tuple[str, float]],
    labs: float,
    new_results: int,
    grade_changed: bool,
    heat: str = "",
) -> str:
    """The largest parts by name, to two digits of the largest. `heat` is the one compared with, if any.

    >>> movement_sentence(0.04, HOUR, [("ore_sio2", 0.03), ("lime_pct", 0.00001)], 0.01, 1, False)
    'Up 0.040 in the last hour: ore_sio2 +0.030, a new lab +0.010'
    """
    source = {0: "the labs' level", 1: "a new lab"}.get(new_results, f"{new_results} new labs")
    parts = sorted(
        [*inputs, ("the change of grade" if grade_changed else source, labs)], key=lambda part: -abs(part[1])
    )
    period = {MINUTE: "minute", HOUR: "hour", DAY: "day"}.get(span) or rough_duration(span)
    since = f"from heat {heat}" if heat else f"in the last {period}"
    largest = abs(parts[0][1])
    if not largest:
        return f"No change {since}"
    decimals = max(1 - math.floor(math.log10(largest)), 0)
    shown = [*parts[:_MOST_PARTS], ("others", sum(part for _, part in parts[_MOST_PARTS:]))]
    listed = ", ".join(f"{name} {part:+,.{decimals}f}" for name, part in shown if round(part, decimals))
    moved = f"{'Up' if change > 0 else 'Down'} {abs(change):,.{decimals}f}" if round(change, decimals) else "No change"
    return f"{moved} {since}: {listed}"


def _beyond_search(reason: Reason) -> str:
    return f"it acts about {rough_duration(reason.numbers[0])} later or more, which is as far back as the sensor looks"


def _other_dead_time(reason: Reason) -> str:
    low, high, stated = map(rough_duration, reason.numbers)
    return f"the results give {reason.tags[0]} a dead time of {low} to {high}, but `known` says {stated}"


_FOUND_GAIN = "the results give {tags} a gain of {0:+.3g} to {1:+.3g}, but `known` says "

TEMPLATES: Templates = {
    GainNote.TOO_FEW_RESULTS: "too few lab results to tell",
    GainNote.NEVER_MOVED: "it never moved",
    GainNote.NO_CLEAR_EFFECT: "no effect that stands out from chance",
    GainNote.NO_SLOPE: "it acts along a curve, with no clear slope at the usual operating point",
    GainNote.MOVES_WITH: "it moves with {tags}, so their effects cannot be told apart",
    GainNote.DEPENDS_ON: "its effect depends on {tags}, so it has no single gain",
    GainNote.PASSES_ON: "it passes on the effect of {tags}, which is counted there",
    GainNote.INTEGRATED: "the quality integrates it: one unit more changes it by {0:+.3g} every hour",
    GainNote.BEYOND_SEARCH: _beyond_search,
    GainNote.DEAD_TIME_UNCLEAR: "the results do not show its dead time",
    Disagreement.SIGN: _FOUND_GAIN + "the opposite sign",
    Disagreement.GAIN: _FOUND_GAIN + "{2:+g} to {3:+g}",
    Disagreement.DEAD_TIME: _other_dead_time,
    WhatIfCause.EFFECT_UNKNOWN: "the results do not show the effect of this change: {tags}",
}
