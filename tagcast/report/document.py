"""Puts the report together, with every script and style inside it."""

import math
from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tagcast.errors import UserError
from tagcast.report import findings, plots
from tagcast.report.assets import STATIC, plotly_script
from tagcast.report.content import Report, SensorHistory, TagLabel
from tagcast.report.episodes import find_episodes, group_episodes, merged
from tagcast.report.gains_table import gains_table
from tagcast.report.off_spec import foresight
from tagcast.report.plant_time import PlantTime
from tagcast.report.templating import render
from tagcast.times import format_duration

_POINTS = 120_000  # at the deepest zoom, shared by all the trends of a report, to keep it small enough to mail


def save_report(report: Report, path: Path) -> None:
    """Raises `UserError` if the file cannot be written."""
    document = render_report(report)
    try:
        path.write_bytes(document)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def render_report(report: Report) -> bytes:
    """The HTML, in UTF-8."""
    clock = PlantTime(report.zone)
    budget = _POINTS // max(sum(len(each.forecasts) for each in report.sensors), 1)
    library, script = _joined(plotly_script()), _joined(STATIC / "charts.js", STATIC / "report.js")
    text = render(
        "report.html",
        report=report,
        clock=clock,
        sensors=[_sensor(each, report, budget, clock) for each in report.sensors],
        version=version("tagcast"),
        style=_joined(STATIC / "base.css", STATIC / "report.css"),
        library=library,
        script=script,
        hashes=[b64encode(sha256(each.encode()).digest()).decode() for each in (library, script)],
    )
    return text.encode(errors="replace")


def _sensor(sensor: SensorHistory, report: Report, budget: int, clock: PlantTime) -> dict[str, Any]:
    episodes = {horizon: find_episodes(ticks) for horizon, ticks in sensor.forecasts.items()}
    spec = sensor.config.spec
    lines = {"target": plots.target_line(sensor, clock), "spec": spec and list(filter(math.isfinite, spec))}
    horizons = []
    for horizon in sensor.forecasts:
        verdict = sensor.verdict(horizon)
        named = merged(episodes[horizon], sensor.faults)
        horizons.append(
            {
                "title": f"{format_duration(horizon)} ahead" if horizon else "now",
                "verdict": verdict,
                "foresight": spec and foresight(sensor.results, horizon, spec),
                "caveats": findings.caveats(sensor, verdict, from_scratch=report.source == "replay"),
                "plots": plots.forecast_plots(sensor, horizon, named, budget, clock) | lines,
            }
        )
    return {
        "history": sensor,
        "name": sensor.name,
        "label": lambda tag: sensor.labels.get(tag, TagLabel()),
        "unit": sensor.labels.get(sensor.config.lab, TagLabel()).unit,
        "horizons": horizons,
        "advice": [_advice(sensor, tag, clock) for tag in sensor.advice],
        "gains_table": gains_table(sensor.gains, sensor.config.lab, sensor.labels),
        "members": findings.members(sensor),
        "tally": findings.tally(sensor.forecasts[0], episodes[0]),
        "faults": group_episodes(sensor.faults),
        "set_aside": findings.set_aside(sensor),
        "held": findings.held(sensor),
    }


def _advice(sensor: SensorHistory, tag: str, clock: PlantTime) -> dict[str, Any]:
    ticks = sensor.advice[tag]
    plot = plots.advice_plot(sensor, tag, find_episodes(ticks), clock)
    learned = next((each for each in sensor.moves if each.tag == tag), None)
    return {"tag": tag, "tally": findings.advice_tally(ticks), "plot": plot, "learned": learned}


def _joined(*paths: Path) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)
