"""The metrics that carry a forecast or a piece of advice."""

from tagcast.adapters.base import Outlet
from tagcast.adapters.sparkplug.codec import BAD, BOOLEAN, DATETIME, DOUBLE, GOOD, STALE, STRING, OutgoingMetric
from tagcast.events import Advice, Forecast
from tagcast.reasons import Cause, Reason
from tagcast.times import format_duration

# Sparkplug has no quality for "uncertain". Stale keeps the number, and no host takes it for good.
_QUALITY = {"good": GOOD, "uncertain": STALE, "bad": BAD}


def folder(outlet: Outlet, horizon: int) -> str:
    """Advice lies under its tag's name, so that one `publish` entry serves several manipulated tags."""
    below = outlet.advised_tag or (format_duration(horizon) if horizon else None)
    return f"{outlet.output.metric}/{below}" if below else f"{outlet.output.metric}"


def to_metrics(where: str, message: Forecast | Advice) -> list[OutgoingMetric]:
    if isinstance(message, Advice):
        numbers = {"advised": message.advised, "current": message.current}
        texts: dict[str, str | None] = {"expects": message.expects}
        marks = {}
    else:
        numbers = {"value": message.value, "lower": message.lower, "upper": message.upper, "off_spec": message.off_spec}
        texts = {"heat": message.heat}
        marks = {"sample_due": message.sample_due}
    texts |= {"status": message.status, "reason": message.reason}
    time, quality = message.time, _QUALITY[message.status]
    return [
        *(
            OutgoingMetric(f"{where}/{name}", DOUBLE, number, time, _QUALITY["bad"] if number is None else quality)
            for name, number in numbers.items()
        ),
        *(OutgoingMetric(f"{where}/{name}", STRING, text, time) for name, text in texts.items()),
        *(OutgoingMetric(f"{where}/{name}", BOOLEAN, mark, time) for name, mark in marks.items()),
        OutgoingMetric(f"{where}/valid_until", DATETIME, int(message.valid_until), time),
    ]


def void(outlet: Outlet, time: int, cause: Cause) -> Forecast | Advice:
    """What stands in an outlet's metrics when there is nothing current."""
    if outlet.advised_tag:
        return Advice(time, outlet.sensor, outlet.advised_tag, None, None, "bad", (Reason(cause),), "", time)
    return Forecast(time, outlet.sensor, 0, None, None, None, "bad", (Reason(cause),), time)
