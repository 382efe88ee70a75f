"""What a report is made from. A replay fills it, and so does the store of a live run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tagcast.config import SensorConfig
from tagcast.control import MoveFinding
from tagcast.events import LabResult
from tagcast.models.online import Summary
from tagcast.replay import Comparison, SamplingScore
from tagcast.report.findings.verdict import Verdict, judge
from tagcast.report.trends.episodes import Episode
from tagcast.report.trends.thinning import Columns
from tagcast.streamer import GradeGains, StageScore


@dataclass(frozen=True)
class TagLabel:
    """How a tag is presented."""

    unit: str = ""
    description: str = ""


@dataclass(frozen=True)
class SensorHistory:
    """All that one sensor received and issued in the report's period."""

    name: str
    config: SensorConfig
    labels: Mapping[str, TagLabel]  # of the lab and of every input
    results: Sequence[LabResult]
    forecasts: Mapping[int, Columns]  # by horizon: time, value, lower, upper, status, reasons and any heat
    advice: Mapping[str, Columns]  # by setpoint: time, current, advised, target, status and reasons
    faults: Sequence[Episode]  # of inputs, whether or not they lowered the status
    outages: Sequence[tuple[int, int]]  # from the last data before each to the first after it
    summary: Summary | None = None  # what the models had learned at the end
    gains: Sequence[GradeGains] = ()  # likewise
    moves: Sequence[MoveFinding] = ()  # likewise, what the advice had learned of each setpoint
    earlier: Sequence[LabResult] = ()  # results from before the period, for the verdict's baseline to start from
    suggestion: str = ""  # on the few inputs that do as well as all
    prices: Mapping[str, float] = field(default_factory=dict)  # of the tags that have one
    stages: Sequence[StageScore] = ()
    sampling: Sequence[SamplingScore] | None = None  # if that was asked for
    counts: Mapping[str, int] = field(default_factory=dict)  # of what was set aside, such as repeated labs

    def verdict(self, horizon: int = 0) -> Verdict:
        return judge(self.results, horizon, self.earlier)


@dataclass(frozen=True)
class Report:
    """The content of one report."""

    source: Literal["replay", "store"]
    start: int
    end: int
    sensors: Sequence[SensorHistory]
    zone: str | None = None  # in which times are shown; None is UTC
    files: Sequence[str] = ()  # the names of what was read
    notes: Sequence[str] = ()  # what was assumed or left out
    dated: bool = True  # false where a file had no times, and those of the record only give its order
    comparisons: Sequence[Comparison] = ()  # where the sensors are candidates for one job
