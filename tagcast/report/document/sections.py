"""All that the report says of one sensor, worked out for the templates."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Any

import numpy as np

from tagcast.report.content import Report, SensorHistory, TagLabel
from tagcast.report.document import plots, tallies
from tagcast.report.document.gains_table import gains_table
from tagcast.report.document.sketch import sketch
from tagcast.report.findings.instruments import instruments, is_about_an_input
from tagcast.report.findings.off_spec import Foresight, foresight
from tagcast.report.findings.ranking import main_drivers
from tagcast.report.findings.sampling import sampling_sentence
from tagcast.report.findings.verdict import Verdict
from tagcast.report.findings.worth import estimate_worth, priced_per, worth_sentence
from tagcast.report.trends.episodes import find_episodes, merged, with_inputs_lost
from tagcast.report.trends.plant_time import PlantTime
from tagcast.report.trends.timeline import Timeline
from tagcast.times import format_duration

_SKETCHED = 60  # results in the small trend of the first page


@dataclass(frozen=True)
class HorizonSection:
    """One horizon's verdict and charts."""

    title: str
    anchor: str
    verdict: Verdict
    foresight: Foresight | None
    caveats: list[str]
    plots: dict[str, Any]


class SensorSection:
    """`place` numbers it within the report, and `budget` is about the points of each trend at the deepest zoom."""

    def __init__(self, history: SensorHistory, report: Report, clock: PlantTime, place: int, budget: int) -> None:
        self.history, self._report, self._budget = history, report, budget
        config, ticks = history.config, history.forecasts[0]
        self.name, self.unit = history.name, self.label(config.lab).unit
        self.timeline = Timeline.of(ticks, clock, report.dated)
        self._causes = {horizon: find_episodes(each) for horizon, each in history.forecasts.items()}
        self.outages = with_inputs_lost(history.outages, self._causes[0])
        self.horizons = [
            self._horizon(horizon, f"forecast-{place}-{number}") for number, horizon in enumerate(history.forecasts, 1)
        ]
        self.advice = [self._advice(tag) for tag in history.advice]
        self.gains_table = gains_table(history.gains, config.lab, history.labels)
        self.drivers = main_drivers(history.gains)
        self.members = tallies.members(history)
        self.sketch = sketch(history.results, config.spec, _SKETCHED)
        self.tally = tallies.tally(ticks, [each for each in self._causes[0] if not is_about_an_input(each)])
        length = report.end - report.start
        self.instruments = instruments(history.faults, self._causes[0], self.outages, length, self.tally.ticks)
        self.set_aside = tallies.set_aside(history)
        self.sampling_sentence = sampling_sentence(history.sampling or ())
        verdict = self.horizons[0].verdict
        self.worth = config.spec and estimate_worth(
            history.results, verdict, config.spec, history.gains, history.prices
        )
        self.priced_per = priced_per(config)
        self.worth_sentence = self.worth and worth_sentence(self.worth, self.unit, self.priced_per)

    def label(self, tag: str) -> TagLabel:
        return self.history.labels.get(tag, TagLabel())

    @cached_property
    def lead(self) -> int | None:
        """The usual time from a sample to its result."""
        delays = [each.arrived - each.sampled for each in self.history.results]
        return median_low(delays) if delays and self.timeline.dated else None

    def _horizon(self, horizon: int, anchor: str) -> HorizonSection:
        history, spec = self.history, self.history.config.spec
        verdict = history.verdict(horizon)
        charts = plots.forecast_plots(history, horizon, merged(self._causes[horizon], history.faults), self._budget)
        charts |= {"target": plots.target_line(history), "spec": spec and list(filter(math.isfinite, spec))}
        outages = self.timeline.length(self.outages), len(self.outages)
        return HorizonSection(
            title=f"{format_duration(horizon)} ahead" if horizon else "now",
            anchor=anchor,
            verdict=verdict,
            foresight=spec and foresight(history.results, horizon, spec, self.timeline.dated),
            caveats=tallies.caveats(history, verdict, outages, from_scratch=self._report.source == "replay"),
            plots=charts | self._chart_timeline(),
        )

    def _advice(self, tag: str) -> dict[str, Any]:
        ticks = self.history.advice[tag]
        plot = plots.advice_plot(self.history, tag, find_episodes(ticks), self._budget) | self._chart_timeline()
        learned = next((each for each in self.history.moves if each.tag == tag), None)
        given = np.isfinite(ticks["advised"])
        means = {
            "move": (ticks["advised"] - ticks["current"])[given],
            "saving": ticks["saving"][given & np.isfinite(ticks["saving"])],
        }
        facts = {name: float(each.mean()) if len(each) else None for name, each in means.items()}
        return {"tag": tag, "tally": tallies.advice_tally(ticks), "plot": plot, "learned": learned} | facts

    def _chart_timeline(self) -> dict[str, Any]:
        end = self._report.end + max(self.history.forecasts)
        return {"timeline": self.timeline.for_charts(self._report.start, end)}
