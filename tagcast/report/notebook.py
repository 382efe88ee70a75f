"""A replay at a glance, as HTML without scripts, which every notebook shows and keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tagcast.replay import Backtest
from tagcast.report.gains_table import gains_table
from tagcast.report.templating import render
from tagcast.report.verdict import Verdict, scored
from tagcast.times import to_datetime

_SHOWN = 150  # of the latest results; more would blur at this width
_WIDTH, _HEIGHT = 640, 160


def notebook_html(backtest: Backtest, verdict: Verdict, notes: Sequence[str]) -> str:
    gains = gains_table(backtest.gains, backtest.config.lab, {}, curves=False)
    trend = _trend(backtest)
    return render("notebook.html", backtest=backtest, verdict=verdict, notes=notes, trend=trend, gains_table=gains)


def _trend(backtest: Backtest) -> dict[str, Any] | None:
    """The latest results with the forecast and band that each was compared with, in the drawing's coordinates."""
    results = [each for each in scored(backtest.results, 0)[-_SHOWN:] if np.isfinite(each.issued[0].lower)]
    if len(results) < 2:
        return None
    times = np.array([each.sampled for each in results])
    table = np.array([(each.value, *each.issued[0][:3]) for each in results])
    x = (times - times[0]) / (np.ptp(times) or 1) * _WIDTH
    lab, value, lower, upper = ((table.max() - table) / (np.ptp(table) or 1) * _HEIGHT).T

    def line(across: Any, down: Any) -> str:
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across, down, strict=True))

    return {
        "size": (_WIDTH, _HEIGHT),
        "band": line([*x, *x[::-1]], [*lower, *upper[::-1]]),
        "forecast": line(x, value),
        "labs": np.column_stack([x, lab]).round(1).tolist(),
        "range": (table.min(), table.max()),
        "period": [f"{to_datetime(time):%Y-%m-%d %H:%M} UTC" for time in times[[0, -1]]],
    }
