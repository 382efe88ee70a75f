"""Puts the report together, with every script and style inside it."""

import math
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.replay import Backtest
from tagcast.report import findings
from tagcast.report.assets import STATIC, plotly_script
from tagcast.report.plots import plot_data
from tagcast.report.verdict import judge
from tagcast.times import format_duration, to_datetime
from tagcast.wording import describe

_POINTS = 120_000  # at the deepest zoom, shared by all the trends of a report


def write_report(backtests: Sequence[Backtest], record: Record, path: Path) -> None:
    """Raises `UserError` if the file cannot be written."""
    budget = _POINTS // max(sum(len(each.config.all_horizons) for each in backtests), 1)
    library, script = _joined(plotly_script()), _joined(STATIC / "charts.js", STATIC / "report.js")
    templates = Environment(
        loader=FileSystemLoader(STATIC), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {
        "describe": describe,
        "number": _number,
        "duration": format_duration,
        "time": lambda time: f"{to_datetime(time):%Y-%m-%d %H:%M}",
    }
    text = templates.get_template("report.html").render(
        sensors=[_sensor(each, record, budget) for each in backtests],
        record=record,
        version=version("tagcast"),
        style=_joined(STATIC / "base.css", STATIC / "report.css"),
        library=library,
        script=script,
        hashes=[b64encode(sha256(each.encode()).digest()).decode() for each in (library, script)],
    )
    try:
        path.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def _sensor(backtest: Backtest, record: Record, budget: int) -> dict[str, Any]:
    horizons = []
    for horizon in backtest.config.all_horizons:
        verdict = judge(backtest.results, horizon)
        horizons.append(
            {
                "title": f"{format_duration(horizon)} ahead" if horizon else "now",
                "verdict": verdict,
                "caveats": [*record.doubts, *findings.caveats(backtest, horizon, verdict)],
                "plots": plot_data(backtest, horizon, budget),
            }
        )
    return {
        "name": backtest.name,
        "config": backtest.config,
        "lab": record.series[backtest.config.lab],
        "horizons": horizons,
        "members": findings.members(backtest),
        "inputs": findings.inputs(backtest, record),
        "problems": findings.problems(backtest),
    }


def _joined(*paths: Path) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)


def _number(number: float, style: str = "") -> str:
    """Three significant digits unless told, and no exponent for a plant's usual magnitudes."""
    if not math.isfinite(number):
        return "–"
    return format(number, style or (",.0f" if 100 <= abs(number) < 1e9 else "#.3g" if number else "g"))
