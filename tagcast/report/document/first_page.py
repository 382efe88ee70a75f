"""What goes on the report's first page, which must fit one sheet however many sensors there are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tagcast.report.document.sections import SensorSection
from tagcast.report.findings.instruments import Instrument
from tagcast.report.findings.verdict import Kind

_MOST_LISTED = 5  # sensors, and instruments
_MOST_WITH_TRENDS = 3
DECISIONS: dict[Kind, str] = {
    "inputs-help": "worth running",
    "labs-only": "not worth running on these inputs",
    "worse": "not worth running",
    "too-few": "too early to tell",
}


@dataclass(frozen=True)
class FirstPage:
    """The best few sensors, a count of the others by verdict, and the instruments to mend, the worst first."""

    leading: Sequence[SensorSection]
    others: Counter[Kind]
    to_mend: Sequence[Instrument]
    decisions: Mapping[Kind, str]
    most_listed: int = _MOST_LISTED

    @property
    def has_room_for_trends(self) -> bool:
        return len(self.leading) <= _MOST_WITH_TRENDS


def first_page(sensors: Sequence[SensorSection]) -> FirstPage:
    """`sensors` come ranked. An instrument that several of them read is listed once."""
    to_mend: dict[str, Instrument] = {}
    faulty = (each for sensor in sensors for each in sensor.instruments if each.needs_mending)
    for each in sorted(faulty, key=lambda each: -each.share):
        to_mend.setdefault(each.tag, each)
    others = Counter(each.horizons[0].verdict.kind for each in sensors[_MOST_LISTED:])
    return FirstPage(sensors[:_MOST_LISTED], others, list(to_mend.values()), DECISIONS)
