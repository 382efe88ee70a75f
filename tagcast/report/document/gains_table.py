"""The one table of gains and dead times, which the report, the page and a notebook all show."""

from collections.abc import Mapping, Sequence

from tagcast.reasons import Reasons
from tagcast.report.content import TagLabel
from tagcast.report.document.curves import response_curves
from tagcast.report.document.templating import render
from tagcast.report.findings.ranking import acting_inputs
from tagcast.streamer import GradeGains


def gains_table(gains: Sequence[GradeGains], lab: str, labels: Mapping[str, TagLabel], curves: bool = True) -> str:
    """HTML with a table for each grade. With `curves`, it has figures for `drawCurve` of charts.js to draw."""
    return render(
        "gains.html",
        gains=gains,
        lab=lab,
        label=lambda tag: labels.get(tag, TagLabel()),
        response_curves=response_curves if curves else None,
        acting_inputs=acting_inputs,
        without_effect=_without_effect,
    )


def _without_effect(grade: GradeGains) -> dict[Reasons, list[str]]:
    """The inputs with no clear effect, by the reason, so that hundreds of them take a few rows."""
    groups: dict[Reasons, list[str]] = {}
    acting = {each.tag for each in acting_inputs(grade)}
    for each in grade.inputs:
        if each.tag not in acting:
            groups.setdefault(each.notes, []).append(each.tag)
    return groups
