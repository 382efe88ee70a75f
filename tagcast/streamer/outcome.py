"""All that a sensor gives for a stretch of time."""

from dataclasses import dataclass, field

from tagcast.control import AdviceBlock, Outlook
from tagcast.events import Advice, Forecast, HealthChange, LabResult
from tagcast.streamer.blocks import ForecastBlock
from tagcast.streamer.explain import PartsBlock


@dataclass
class Outcome:
    """What a stretch of time brought."""

    forecasts: list[ForecastBlock] = field(default_factory=list)
    advice: list[AdviceBlock] = field(default_factory=list)
    outlooks: list[Outlook] = field(default_factory=list)  # in place of advice, from a sensor that shares setpoints
    assembled: list[LabResult] = field(default_factory=list)  # whose messages no longer wait for a companion
    results: list[LabResult] = field(default_factory=list)  # those that are new, or whose state changed
    parts: list[PartsBlock] = field(default_factory=list)  # of the forecasts for now, if asked for
    health: list[HealthChange] = field(default_factory=list)  # of the inputs, whether or not the status suffered

    def extend(self, later: "Outcome") -> None:
        for name, found in vars(later).items():
            getattr(self, name).extend(found)

    def messages(self) -> list[Forecast | Advice]:
        """Oldest first."""
        messages: list[Forecast | Advice] = [forecast for block in self.forecasts for forecast in block]
        messages += [advice for block in self.advice for advice in block]
        return sorted(messages, key=lambda message: message.time)
