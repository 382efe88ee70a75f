"""The service in Prometheus's terms."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric

from tagcast.events import STATUSES
from tagcast.live.service.share import Share
from tagcast.page.client import EngineClient
from tagcast.page.views import connections
from tagcast.times import SECOND, parse_time

METRICS_TYPE = "text/plain; version=0.0.4"
# Names that end in `_total` are counters, and the rest gauges.
METRICS = {
    "engine_silence_seconds": "Since the engine last answered.",
    "standby": "1 for a sensor that this process could run and does not, and 0 for one that it runs.",
    "store_up": "1 while the store can be used.",
    "behind_seconds": "How late the last tick was.",
    "late_fits_total": "Slow fits that were not ready in time.",
    "events_total": "What the engine dropped or refused.",
    "forecast": "The forecast. Absent unless it is current and has a value.",
    "forecast_lower": "The lower bound of its 90% interval.",
    "forecast_upper": "The upper bound of its 90% interval.",
    "off_spec_ratio": "The probability of a result outside the sensor's spec.",
    "sample_due": "1 while a lab sample taken now could end a doubt.",
    "status": "0 for good, 1 for uncertain, 2 for bad or out of date.",
    "error": "The root mean square error over the recent lab results.",
    "last_lab_error": "That of repeating the last lab, on the same samples.",
    "coverage_ratio": "The share of those results inside the interval.",
    "scored_results": "How many results those are.",
    "lab_age_seconds": "Since the sample time of the newest learned result.",
    "held_results": "Recent results that wait for an operator.",
    "learning_paused": "1 while learning is paused.",
    "advised": "The advised setpoint. Absent while advice is withheld.",
    "sensor_events_total": "What a sensor set aside, and its failures.",
    "connection_up": "1 while connected.",
    "connection_skew_seconds": "The peer's clock less ours.",
    "connection_problems": "Tags and outputs that are failing now.",
    "connection_events_total": "Messages received, malformed and dropped, and reconnects.",
}
_OF_FORECAST = {"forecast": "value", "forecast_lower": "lower", "forecast_upper": "upper", "off_spec_ratio": "off_spec"}
_OF_FORECAST |= {"sample_due": "sample_due"}
_OF_SCORE = {"error": "error", "last_lab_error": "last_lab_error", "coverage_ratio": "coverage",
             "scored_results": "samples"}  # fmt: skip


class _Collector:
    def __init__(self) -> None:
        self._families = {
            name: Metric(f"tagcast_{name.removesuffix('_total')}", text, "counter" if "_total" in name else "gauge")
            for name, text in METRICS.items()
        }

    def add(self, name: str, value: float | None, /, **labels: str) -> None:
        if value is not None:
            self._families[name].add_sample(f"tagcast_{name}", labels, value)

    def count(self, name: str, counts: Mapping[str, int], /, **labels: str) -> None:
        for event, count in counts.items():
            self.add(name, count, event=event, **labels)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def exposition(client: EngineClient, overview: Mapping[str, Any] | None) -> bytes:
    """With no overview, because the engine did not answer, it gives what can be known without it."""
    collector, engine = _Collector(), client.service.engine
    collector.add("engine_silence_seconds", client.silence)
    collector.add("behind_seconds", engine.clock.behind / SECOND)
    collector.add("late_fits_total", engine.fitter.late)
    for each in connections(client.service):
        collector.add("connection_up", each["up"], connection=each["name"])
        collector.add("connection_skew_seconds", each["skew"], connection=each["name"])
        collector.add("connection_problems", len(each["problems"]), connection=each["name"])
        collector.count("connection_events_total", each["counts"], connection=each["name"])
    if overview:
        collector.count("events_total", overview["counts"])
        for sensor in overview["sensors"]:
            _add_sensor(collector, sensor, overview["now"])
    return _written(collector, client.service.share, client.service.plant.sensors)


def standby_exposition(share: Share) -> bytes:
    """That of a process that runs no sensor."""
    return _written(_Collector(), share, ())


def _written(collector: _Collector, share: Share, running: Collection[str]) -> bytes:
    collector.add("store_up", share.status.trouble is None)
    for sensor in share.plant.sensors:
        collector.add("standby", sensor not in running, sensor=sensor)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)
    return generate_latest(registry)


def _add_sensor(collector: _Collector, view: Mapping[str, Any], now: str | None) -> None:
    sensor = view["name"]
    for forecast, score in zip(view["forecasts"], view["scores"], strict=True):
        labels = {"sensor": sensor, "horizon": str(forecast["horizon"])}
        collector.add("status", STATUSES.index(forecast["status"]), **labels)
        for source, names in ((forecast, _OF_FORECAST), (score, _OF_SCORE)):
            for name, key in names.items():
                collector.add(name, source.get(key), **labels)
    for advice in view["advice"]:
        collector.add("advised", advice["advised"], sensor=sensor, tag=advice["tag"])
    lab = view["last_lab"]
    if now and lab:
        collector.add("lab_age_seconds", (parse_time(now) - parse_time(lab["sampled"])) / SECOND, sensor=sensor)
    collector.add("held_results", view["held"], sensor=sensor)
    collector.add("learning_paused", view["paused"], sensor=sensor)
    collector.count("sensor_events_total", view["counts"], sensor=sensor)
