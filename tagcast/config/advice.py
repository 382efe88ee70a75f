"""A sensor's `advice` table."""

from pydantic import PositiveFloat

from tagcast.config.base import Duration, Range, Table, default, required
from tagcast.config.tags import Output


class Move(Table):
    """A setpoint that advice may move."""

    tag: str = required("The setpoint's tag.")
    limits: Range = required("Advice stays inside `[low, high]`.")
    max_step: PositiveFloat = required("The largest move per tick, from the tag's current value.")
    gain: Range = required("The change in quality per unit of the tag lies in this range.")
    dead_time: Duration = required("The time from a move until the product shows it.")
    publish: tuple[Output, ...] = default((), "Where the advice goes.")


class AdviceConfig(Move):
    """The `[sensors.NAME.advice]` table."""

    target: float = required("The quality to aim at.")

    @property
    def moves(self) -> tuple[Move, ...]:
        return (self,)

    @property
    def watched(self) -> tuple[str, ...]:
        """Tags that advice reads besides those it moves."""
        return ()
