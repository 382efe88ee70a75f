"""Puts the report together, with every script and style inside it."""

from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tagcast.errors import UserError
from tagcast.report.content import Report
from tagcast.report.document.assets import STATIC, plotly_script
from tagcast.report.document.first_page import first_page
from tagcast.report.document.sections import SensorSection
from tagcast.report.document.templating import render
from tagcast.report.findings.instruments import fault_counts
from tagcast.report.findings.ranking import merit
from tagcast.report.findings.sampling import SHARES
from tagcast.report.trends.plant_time import PlantTime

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
    trends = sum(len(each.forecasts) + len(each.advice) for each in report.sensors)
    budget = _POINTS // max(trends, 1)
    sensors = [SensorSection(each, report, clock, place, budget) for place, each in enumerate(report.sensors, 1)]
    if not report.comparisons:  # candidates keep their order, as the first is the reference
        sensors.sort(key=lambda each: merit(each.horizons[0].verdict))
    library = _joined(plotly_script())
    script = _joined(STATIC / "timeline.js", STATIC / "charts.js", STATIC / "report.js")
    text = render(
        "report.html",
        report=report,
        clock=clock,
        sensors=sensors,
        first_page=first_page(sensors),
        fault_counts=fault_counts,
        shares=SHARES,
        version=version("tagcast"),
        style=_joined(STATIC / "base.css", STATIC / "report.css"),
        library=library,
        script=script,
        hashes=[b64encode(sha256(each.encode()).digest()).decode() for each in (library, script)],
    )
    return text.encode(errors="replace")


def _joined(*paths: Path) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)
