"""Numbers, shares and spec limits as a reader expects them written."""

import math


def number(value: float | None, style: str = "") -> str:
    """Three significant digits unless told, and no exponent for a plant's usual magnitudes.

    >>> number(0.03), number(1234.5), number(2, "+"), number(0.5, ".0%")
    ('0.0300', '1,234', '+2.00', '50%')
    """
    if value is None or not math.isfinite(value):
        return "–"
    sign = "+" if style.startswith("+") else ""
    small = "#.3g" if value else "g"
    usual = ",.0f" if 100 <= abs(value) < 1e9 else small
    return format(value, sign + (style.removeprefix("+") or usual))


def share(part: float) -> str:
    """A percentage that is not rounded to nothing.

    >>> share(0.25), share(0.0123), share(0.0001), share(0)
    ('25%', '1.2%', 'under 0.1%', '0%')
    """
    if 0 < part < 0.001:
        return "under 0.1%"
    return f"{part:.1%}" if 0 < part < 0.1 else f"{part:.0%}"


def spec_text(limits: tuple[float, float]) -> str:
    """The limits in words.

    >>> spec_text((1.9, 2.1)), spec_text((76, math.inf))
    ('1.9 to 2.1', 'at least 76')
    """
    low, high = limits
    if math.isinf(low):
        return f"at most {high:g}"
    return f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
