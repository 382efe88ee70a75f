"""A replay at a glance, as HTML without scripts, which every notebook shows and keeps."""

from collections.abc import Sequence

from tagcast.replay import Backtest
from tagcast.report.document.gains_table import gains_table
from tagcast.report.document.sketch import sketch
from tagcast.report.document.templating import render
from tagcast.report.findings.verdict import Verdict

_SHOWN = 150  # of the latest results; more would blur at this width


def notebook_html(backtest: Backtest, verdict: Verdict, notes: Sequence[str]) -> str:
    gains = gains_table(backtest.gains, backtest.config.lab, {}, curves=False)
    trend = sketch(backtest.results, backtest.config.spec, _SHOWN)
    return render("notebook.html", backtest=backtest, verdict=verdict, notes=notes, trend=trend, gains_table=gains)
