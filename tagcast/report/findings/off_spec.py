"""What an alarm on `off_spec` would have done: the off-spec results foreseen, how early, and the false alarms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low

from tagcast.events import LabResult
from tagcast.report.figures import share
from tagcast.report.findings.verdict import scored
from tagcast.wording.insight import rough_duration

LIKELY = 0.5  # the probability from which off spec is likelier than not; the page warns from here
THRESHOLDS = (0.2, LIKELY, 0.8)  # an eager alarm, the page's, and a reluctant one


@dataclass(frozen=True)
class Alarm:
    """How one rule for warning fared against the lab results."""

    foreseen: int  # off-spec results that it warned of
    onsets_foreseen: int  # those of them for which the last lab had still been in spec
    false_alarms: int  # in-spec results that it warned of
    lead: int | None  # the median time from a right warning to its result's arrival, in ms


@dataclass(frozen=True)
class Foresight:
    """The warnings of one horizon, on the results that its verdict counts."""

    samples: int
    off_spec: int
    onsets: int  # off-spec results for which the last lab had still been in spec
    set_aside: int  # further results outside the spec, which were not learned or had no forecast
    alarms: dict[float, Alarm]  # by the probability from which each warns
    last_lab: Alarm  # which warns while the newest known result is off spec

    @property
    def share_foreseen(self) -> float | None:
        return self.alarms[LIKELY].foreseen / self.off_spec if self.off_spec else None

    @property
    def sentence(self) -> str:
        alarm = self.alarms[LIKELY]
        erred = f"{alarm.false_alarms:,} false alarm{'s' * (alarm.false_alarms != 1)}"
        if not self.off_spec:
            return f"None of {self.samples:,} lab results was off spec, and there {_were(alarm.false_alarms)} {erred}."
        early = "" if alarm.lead is None else f", typically {rough_duration(alarm.lead)} before the lab reported"
        part = share(self.off_spec / self.samples)
        found = f"{self.off_spec:,} of {self.samples:,} lab results {_were(self.off_spec)} off spec ({part})."
        return f"{found} The sensor foresaw {alarm.foreseen:,}{early}, with {erred}."


def foresight(results: Sequence[LabResult], horizon: int, spec: tuple[float, float], dated: bool = True) -> Foresight:
    """A result on a limit is in spec. A forecast without a probability counts as no warning.

    Unless the record is `dated`, no lead is given.
    """

    def is_off(value: float) -> bool:
        return not spec[0] <= value <= spec[1]

    def onsets(among: Iterable[LabResult]) -> int:
        return sum(not is_off(each.issued[horizon].last_lab) for each in among)

    def alarm(warned: list[LabResult]) -> Alarm:
        right = [each for each in warned if is_off(each.value)]
        leads = [each.arrived - each.sampled + horizon for each in right]
        return Alarm(
            len(right), onsets(right), len(warned) - len(right), median_low(leads) if leads and dated else None
        )

    counted = scored(results, horizon)
    off = [each for each in counted if is_off(each.value)]
    return Foresight(
        samples=len(counted),
        off_spec=len(off),
        onsets=onsets(off),
        set_aside=sum(is_off(each.value) for each in results) - len(off),
        alarms={
            least: alarm([each for each in counted if each.issued[horizon].off_spec >= least]) for least in THRESHOLDS
        },
        last_lab=alarm([each for each in counted if is_off(each.issued[horizon].last_lab)]),
    )


def _were(count: int) -> str:
    return "was" if count == 1 else "were"
