"""The user's query with its `:since` filled in."""

import re
from datetime import datetime

import sqlalchemy as sa

from tagcast.errors import UserError

_PARTS = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<quoted>'(?:[^']|'')*')|(?P<space>\xa0)|(?<![:\w\\]):since(?=::)", re.DOTALL
)
_SINCE = re.compile(r"(?<![:\w\\]):since\b")


def with_since(query: str, since: datetime) -> sa.TextClause:
    """It is bound as a parameter. Within quotes, as OPENQUERY needs it, nothing can be, so there it is written out.

    >>> print(with_since("where a > :since::date and b > ':since' -- :why", datetime.fromisoformat("2024-03-11")))
    where a > (:since)::date and b > '2024-03-11 00:00:00' -- :why
    """

    def prepare(part: re.Match[str]) -> str:
        if part.lastgroup == "space":  # a no-break one, as in a query copied from a web page
            return " "
        if not part.lastgroup:
            return "(:since)"
        text = _SINCE.sub(since.isoformat(" "), part[0]) if part.lastgroup == "quoted" else part[0]
        return re.sub(r"(?<![:\w\\]):(?=\w+(?![:\w]))", r"\\:", text)

    prepared = sa.text(_PARTS.sub(prepare, query))
    parameters = set(prepared.compile().params)
    unknown = sorted(parameters - {"since"})
    if unknown:
        raise UserError(f"query: :{unknown[0]} is no known parameter; only :since is. Write a plain colon as \\:")
    return prepared.bindparams(since=since) if parameters else prepared
