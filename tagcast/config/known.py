"""What the engineer knows of an input."""

from typing import Literal, Self

from pydantic import model_validator

from tagcast.config.base import Duration, Range, Table, default


class Known(Table):
    """An entry of `[sensors.NAME.known]`, under the input's name. The published forecast obeys it."""

    sign: Literal["+", "-"] | None = default(None, "Whether the lab value rises or falls as the input rises.")
    gain: Range | None = default(None, "The lasting change in the lab value per unit of the input is in this range.")
    dead_time: Duration | None = default(None, "The time from a change of the input until the sample shows it.")

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.sign and self.gain and (self.gain[1] < 0 if self.sign == "+" else self.gain[0] > 0):
            raise ValueError(f"no gain in {list(self.gain)} has the sign {self.sign}")
        return self
