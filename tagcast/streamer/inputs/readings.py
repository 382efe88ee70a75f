"""A block of checked rows, as the status needs them."""

from dataclasses import dataclass

from tagcast.arrays import Flags, Floats, Mask, Times


@dataclass
class Readings:
    """A row per time."""

    times: Times
    running: Mask
    target: Floats  # of the advice, where a tag gives it; NaN while that has a fault
    # A column per watched tag, the inputs first:
    flags: Flags
    decisive: Mask  # the tag says whether the line runs or which grade it makes, and cannot be trusted to
    # A column per input:
    current: Floats  # the last accepted value
    lost: Mask
    sizes: Floats  # how far the input may be from that value, where its fault has a size
    steps: Floats  # each change that is far beyond the input's habit, and otherwise 0
    rarities: Floats  # each step over the largest change that would have passed
    shows_at: Times  # when its unconfirmed step reaches the product; long ago if it has none
    returns: Floats  # each change with which it came back after a gap or a freeze, and otherwise 0

    def __getitem__(self, rows: slice | Mask) -> "Readings":
        return Readings(*[column[rows] for column in vars(self).values()])
