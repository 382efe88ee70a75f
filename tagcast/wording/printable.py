"""Users' text, made safe for a terminal or a line of a file."""

import unicodedata

_JOINERS = "\u200c\u200d"  # part of ordinary spelling in Persian and Indic scripts


def printable(text: str) -> str:
    r"""On one line, with control and direction characters spelled out as TOML does.

    >>> print(printable("炉温\n\x1b[2J"))
    炉温\u000a\u001b[2J
    """
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(sign: str) -> str:
    category = unicodedata.category(sign)
    if sign.isprintable() or category == "Zs" or sign in _JOINERS:
        return sign
    if category == "Cs":  # half a character, which TOML cannot hold
        return "\ufffd"
    return f"\\u{ord(sign):04x}" if ord(sign) <= 0xFFFF else f"\\U{ord(sign):08x}"
