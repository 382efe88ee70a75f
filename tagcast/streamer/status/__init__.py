"""Whether tagcast stands behind a forecast, and if not, why."""

from tagcast.streamer.status.assess import BAD, GOOD, UNCERTAIN, Condition, assess

__all__ = ["BAD", "GOOD", "UNCERTAIN", "Condition", "assess"]
