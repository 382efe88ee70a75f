"""OPC UA values as tagcast's, and tagcast's numbers in a node's own type."""

import math
import sys
from datetime import UTC, datetime
from typing import Any

from asyncua import ua

from tagcast.times import from_datetime

NOT_GOOD = 0xC0000000  # the severity bits: Uncertain or Bad
BAD = 0x80000000

_TYPES = ua.VariantType
RANGES: dict[ua.VariantType, tuple[float, float]] = {
    _TYPES.Boolean: (0, 1),
    _TYPES.SByte: (-(2**7), 2**7 - 1),
    _TYPES.Byte: (0, 2**8 - 1),
    _TYPES.Int16: (-(2**15), 2**15 - 1),
    _TYPES.UInt16: (0, 2**16 - 1),
    _TYPES.Int32: (-(2**31), 2**31 - 1),
    _TYPES.UInt32: (0, 2**32 - 1),
    _TYPES.Int64: (-(2**63), 2**63 - 1),
    _TYPES.UInt64: (0, 2**64 - 1),
    _TYPES.Float: (-3.4028234663852886e38, 3.4028234663852886e38),
    _TYPES.Double: (-sys.float_info.max, sys.float_info.max),
}
_EXACT_COUNTS = {_TYPES.Float: 2**24, _TYPES.Double: 2**53}
_NO_TIME = datetime(1601, 1, 2, tzinfo=UTC)  # the protocol sends "no time" as the start of 1601


def code_of(status: ua.StatusCode | None) -> int:
    return 0 if status is None else status.value


def without_flags(code: int) -> int:
    """The part of a status code that has a name. The lower half holds flags, such as that of an overflow."""
    return code & 0xFFFF0000


def good_value(data: ua.DataValue) -> Any:
    """None unless the status is Good: a Bad status can come with a number."""
    return None if code_of(data.StatusCode) & NOT_GOOD or data.Value is None else data.Value.Value


def millis(moment: datetime | None) -> int | None:
    return None if moment is None or moment < _NO_TIME else from_datetime(moment)


def decode(data: ua.DataValue) -> float | str | None:
    """A sample's value, or None if there is no usable one.

    >>> decode(ua.DataValue(ua.Variant(True))), decode(ua.DataValue(ua.Variant([1.0, 2.0])))
    (1.0, None)
    """
    value = good_value(data)
    if isinstance(value, (float, int)):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        time = millis(value)
        return None if time is None else float(time)
    return value if isinstance(value, str) else None


def encode(number: float, kind: ua.VariantType) -> ua.DataValue:
    """With no stamp and no status, which many PLCs refuse. Raises ValueError if the number does not fit.

    >>> encode(41.6, ua.VariantType.Int16).Value.Value
    42
    """
    value = float(number) if kind in _EXACT_COUNTS or not math.isfinite(number) else round(number)
    low, high = RANGES[kind]
    if not low <= value <= high:
        raise ValueError(f"{number:g} does not fit the node's type, {kind.name}; give the node a wider type")
    return ua.DataValue(ua.Variant(bool(value) if kind == _TYPES.Boolean else value, kind), StatusCode=None)


def wrap(count: int, kind: ua.VariantType) -> int:
    """A count that starts again from 0 where its type ends.

    >>> wrap(32768, ua.VariantType.Int16), wrap(3, ua.VariantType.Boolean)
    (0, 1)
    """
    return count % _EXACT_COUNTS.get(kind, int(RANGES[kind][1]) + 1)
