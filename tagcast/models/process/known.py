"""What an engineer knows about an input."""

import math
from dataclasses import dataclass
from typing import Literal

from tagcast.models.arrays import ModelError


@dataclass(frozen=True, slots=True)
class KnownEffect:
    """What is known of one input. `gain` is a range, in the lab's units per unit of the input.

    A `firm` statement is obeyed, and with a sign or a gain the input acts along a straight line. Any other is where
    the model starts from, and clear results overrule it.

    >>> KnownEffect("+", gain=(-1, 3)).gain_range
    (0.0, 3)
    """

    sign: Literal["+", "-"] | None = None
    gain: tuple[float, float] | None = None
    dead_time: int | None = None  # before the sample
    firm: bool = True

    def __post_init__(self) -> None:
        if self.sign not in (None, "+", "-"):
            raise ModelError(f"a sign must be '+' or '-', not {self.sign!r}")
        low, high = self.gain_range
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ModelError(f"no gain lies in {self.gain}" + (f" and has the sign {self.sign}" if self.sign else ""))
        if self.dead_time is not None and self.dead_time < 0:
            raise ModelError("a dead time cannot be negative")

    @property
    def gain_range(self) -> tuple[float, float]:
        low, high = self.gain or (-math.inf, math.inf)
        return max(low, 0.0) if self.sign == "+" else low, min(high, 0.0) if self.sign == "-" else high

    @property
    def gain_size(self) -> float:
        """The size of the largest finite end of its range, or 0."""
        return max((abs(end) for end in self.gain_range if math.isfinite(end)), default=0.0)
