"""Time stamps as text: each is cut into its day and its time of day, so that any spelling takes one path."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.times import DAY, HOUR, MINUTE, SECOND

ORDERS = ("dmy", "mdy", "ymd")

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,:][0-9]+)?)?"
_RESPELLED = {  # times of day with too few colons, or too many
    r"^([12][0-9]{7})[T _-]?([0-2][0-9])([0-5][0-9])([0-5][0-9])?([.Z+ -].*)?$": "${1} ${2}:${3}:${4}${5}",
    r"^([0-9]+[-./][0-9]+[-./][0-9]+)[ T_-]+([0-9]{1,2})[.-]([0-9]{2})(?:[.-]([0-9]{2}))?([., ].*)?$": (
        "${1} ${2}:${3}:${4}${5}"
    ),
    r"^([0-9]{2}[A-Za-z]{3}[0-9]{2,4}):": "${1} ",
    r"^(.*[^0-9])?([0-9]{1,2})[h时時]([0-9]{2})[m分]?(?:([0-9]{2})[s秒])?$": "${1}${2}:${3}:${4}",
}
_MONTHS = [
    re.compile(names)
    for names in (
        *("jan|jän|ene|gen|янв", "feb|f[eé]v|фев", "m[aä]r|mrz|mrt|мар", "a[pbv]r|апр", "ma[yijg]|mei|ма[йя]"),
        *("jun|juin|giu|июн", "jul|juil|lug|июл", "aug|ago|ao[uû]|авг", "se[pt]|сен", "o[ckut]t|окт", "nov|ноя"),
        "de[cz]|déc|dic|дек",
    )
]
_FILLER = re.compile(
    r"t|г|de|at|um|uhr|h|st|nd|rd|th|[年月日년월일]|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|mo|di|mi|do|fr|sa|so|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch"
)
_HALF = re.compile(r"(?<![a-z])([ap])\.? ?m\b\.?|([上下]午|午[前後]|오[전후])")
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])(\d\d?)(?::?(\d\d))?(?::00)?(?!\d)(?:\s*(?:\[.*\]|utc|[a-z]{2,4}t\b))?")
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9}
_ZONES |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_NUMERIC = (  # the range from 1990 to 2100 in each unit, that unit in milliseconds, and its zero
    (6.3e8, 4.1e9, 1e3, 0),
    (6.3e11, 4.1e12, 1.0, 0),
    (6.3e14, 4.1e15, 1e-3, 0),
    (6.3e17, 4.1e18, 1e-6, 0),
    (32874, 73051, DAY, -25569 * DAY),  # Excel's days
    (3.2874e10, 7.3051e10, DAY / 1e6, -25569 * DAY),  # WinCC's Time_ms
)


class DatePart(NamedTuple):
    """All of a stamp but its time of day."""

    text: str
    dates: dict[str, int]  # days since 1970, by each order of day, month and year that gives a date
    fixed: bool = False  # its spelling shows the order
    half: int | None = None  # 0 for AM, 12 for PM
    offset: int | None = None
    zone: str = ""  # an abbreviation that stands for several zones, such as CST


@dataclass(frozen=True)
class Stamps:
    """A column of stamps. Its few different dates are parsed once each."""

    days: list[DatePart | None]
    which: NDArray[np.int64]  # each row's entry in `days`
    time_of_day: NDArray[np.float64]  # milliseconds since midnight; NaN where the cell has none

    @property
    def dated(self) -> NDArray[np.bool_]:
        return np.array([bool(day and day.dates) for day in self.days])[self.which]

    @property
    def timed(self) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = np.array([day is not None for day in self.days])[self.which]
        return known & np.isfinite(self.time_of_day)

    def on(self, dates: "Stamps") -> "Stamps":
        """These times of day on the dates of another column, where a date holds until the next is given."""
        empty = np.array([bool(day and not day.text) for day in dates.days])[dates.which]
        source = np.maximum.accumulate(np.where(empty, 0, np.arange(len(empty))))
        days, which = replace(dates, which=dates.which[source])._joined(
            self, lambda day, time: day and time and day._replace(half=time.half, offset=time.offset, zone=time.zone)
        )
        return Stamps([*days, None], np.where(self.timed, which, len(days)), self.time_of_day)

    def in_zones(self, zones: "Stamps") -> "Stamps":
        """Each stamp that names no zone takes that of the same row of `zones`."""
        days, which = self._joined(
            zones,
            lambda day, to: day._replace(offset=to.offset, zone=to.zone) if day and to and day.offset is None else day,
        )
        return Stamps(days, which, self.time_of_day)

    def _joined(
        self, other: "Stamps", join: Callable[[DatePart | None, DatePart | None], DatePart | None]
    ) -> tuple[list[DatePart | None], NDArray[np.int64]]:
        count = len(other.days)
        pairs, which = np.unique(self.which * count + other.which, return_inverse=True)
        return [join(self.days[pair // count], other.days[pair % count]) for pair in pairs], which


def read_stamps(cells: pl.Series) -> Stamps:
    """
    >>> stamps = read_stamps(pl.Series(["11-Mar-24 1:30 PM", "Total"]))
    >>> stamps.dated.tolist(), float(stamps.time_of_day[0] / HOUR)
    ([True, False], 13.5)
    """
    cells = cells.fill_null("")
    sample = cells.gather_every(len(cells) // 5000 + 1)
    for pattern, spelling in _RESPELLED.items():
        if sample.str.contains(pattern).any():
            cells = cells.str.replace(pattern, spelling).str.replace(r"(:[0-9]{2}):($|[^0-9])", "${1}${2}")
    rests, which = _distinct(cells.str.replace(_CLOCK, "|"))
    clocks, at = _distinct(cells.str.extract(_CLOCK, 0).fill_null(""))
    parts = clocks.str.extract_groups(r"([0-9]+):([0-9]+):?([0-9]+)?[.,:]?([0-9]+)?").struct.unnest()
    hour, minute, second = (parts[:, i].cast(pl.Float64).to_numpy() for i in range(3))
    millis = np.round(("0." + parts[:, 3].fill_null("0")).cast(pl.Float64).to_numpy() * SECOND)
    since = hour * HOUR + minute * MINUTE + np.nan_to_num(second) * SECOND + millis
    impossible = ((since > DAY) | (minute > 59) | (second > 60))[at]
    days = [_day(rest) for rest in rests]
    clock = since[at]
    if any(day and day.half is not None for day in days):
        half = np.array([day.half if day else None for day in days], float)[which]
        clock = np.where(np.isnan(half) | (clock >= 13 * HOUR), clock, clock % (12 * HOUR) + half * HOUR)
    return Stamps([*days, None], np.where(impossible, len(days), which), clock)


def _distinct(cells: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    distinct = cells.unique(maintain_order=True)
    return distinct, cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)


def parse_offset(text: str) -> int | None:
    """
    >>> parse_offset("UTC+05:30") / HOUR
    5.5
    """
    found = _OFFSET.fullmatch(text.strip().lower())
    if not found or int(found[2]) > 14:
        return 0 if text.strip().lower() in ("utc", "gmt") else None
    return int(found[1] + "1") * (int(found[2]) * HOUR + int(found[3] or 0) * MINUTE)


@lru_cache(maxsize=8192)
def _day(rest: str) -> DatePart | None:
    if len(rest) > 64:
        return None
    before, bar, after = rest.lower().strip("='\" ").partition("|")
    day = DatePart(rest.partition("|")[0].strip(" T"), {})
    if found := _HALF.search(f"{before} {after}"):
        day = day._replace(half=12 if found[1] == "p" or re.search("[下後후]", found[0]) else 0)
        before, after = _HALF.sub(" ", before), _HALF.sub(" ", after).strip()
    if found := _OFFSET.match(after.strip()):
        day, after = day._replace(offset=parse_offset(found[0])), after.strip()[found.end() :]
    numbers: list[str] = []
    month = 0
    for word in re.findall(r"[0-9]+|[^\W0-9_]+|[^-\s./,_()]", f"{before} {after}"):
        if word.isascii() and word.isdigit():
            numbers.append(word)
        elif _FILLER.fullmatch(word):
            continue
        elif not month and _month(word):
            month = _month(word)
        elif word in _ZONES:
            day = day._replace(offset=_ZONES[word] * HOUR)
        elif bar and word in after and re.fullmatch(r"[a-z]{2,3}t|msk|wib", word):
            day = day._replace(zone=word.upper())
        else:
            return None
    if not numbers and not month:
        return day if bar or not rest else None
    if not bar and not month and not re.fullmatch(r"\d{8}|\d+ ?([-./]) ?\d+ ?\1 ?\d+\.?|.*[年년].*|.*[a-z].*", before):
        return None
    dates, fixed = _dates(numbers, month, before)
    return day._replace(dates=dates, fixed=fixed) if dates else None


def _month(word: str) -> int:
    return next((i for i, names in enumerate(_MONTHS, 1) if len(word) < 11 and names.match(word)), 0)


def _dates(numbers: list[str], month: int, text: str) -> tuple[dict[str, int], bool]:
    if len(numbers) == 1 and len(numbers[0]) == 8 and not month:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    if len(numbers) != (2 if month else 3):
        return {}, False
    year_first = len(numbers[0]) == 4 or "年" in text
    if month:
        numbers = [numbers[0], str(month), numbers[1]]
    dates = {}
    for order in ("ymd",) if year_first else ("dmy",) if month else ORDERS:
        part = dict(zip(order, numbers, strict=True))
        if len(part["y"]) in (2, 4) and len(part["m"]) <= 2 and len(part["d"]) <= 2:
            year = int(part["y"])
            year += 0 if len(part["y"]) == 4 else 2000 if year < 70 else 1900
            try:
                days = (date(year, int(part["m"]), int(part["d"])) - date(1970, 1, 1)).days
            except ValueError:
                continue
            if 1950 <= year < 2200:  # databases write 1899 or 9999 for "no date"
                dates[order] = days
    return dates, year_first or bool(month)


def numeric_time(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which numbers could be times, counted from 1970 or in Excel's days."""
    return np.logical_or.reduce([(low < numbers) & (numbers < high) for low, high, _, _ in _NUMERIC])  # type: ignore[no-any-return]


def spell_numeric(numbers: NDArray[np.float64]) -> pl.Series | None:
    """Times given as numbers, in ISO 8601. Excel's are local times; those counted from 1970 are UTC."""
    for low, high, unit, zero in _NUMERIC:
        inside = (low < numbers) & (numbers < high)
        if inside.sum() > 0.8 * np.isfinite(numbers).sum():
            millis = np.where(inside, numbers * unit + zero, np.nan)
            steps = np.diff(np.unique(millis[inside]))
            if zero and (not len(steps) or np.median(steps) > 0.8 * SECOND):  # days with few decimals miss the second
                millis = np.round(millis / SECOND) * SECOND
            moments = pl.Series(np.round(millis), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
            return moments.dt.to_string("%F %T%.3f" if zero else "%F %T%.3fZ")
    return None
