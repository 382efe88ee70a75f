"""Quality columns. Each historian has its own codes, and 0 is good in one and bad in the next."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.numbers import plain_numbers
from tagcast.errors import UserError

_MIN_GOOD_SHARE = 0.7  # of the rows, for the commonest of unknown codes to pass as good


def is_quality(cells: pl.Series) -> bool:
    """Whether the cells themselves show a quality column, as opposed to the state of a machine."""
    common = cells.drop_nulls().mode().sort()
    return not len(common) or common[0] in ("192", "192.0") or words.GOOD.within(common[0])


def bad_cells(name: str, cells: pl.Series, where: str, notes: list[str]) -> NDArray[np.bool_]:
    """Which rows the column marks as not to be trusted.

    >>> bad_cells("OPCQuality", pl.Series(["192", "0", "64", "216"]), "a.csv", []).tolist()
    [False, True, True, False]
    """
    counts = dict(cells.drop_nulls().alias("cell").value_counts().sort("count", "cell", descending=True).rows())
    codes = {cell: code for cell in counts if (code := _code(cell)) is not None}
    bad = _bad_words([cell for cell in counts if cell not in codes])
    if 2 * cells.count() < len(cells):  # flags, given only where something is wrong
        bad += [cell for cell in counts if codes.get(cell) not in (0, 192) and (cell in codes or len(cell) == 1)]
    elif codes:
        good = _good_codes(name, {code: counts[cell] for cell, code in codes.items()}, where, notes)
        bad += [cell for cell, code in codes.items() if code not in good]
    return cells.is_in(bad).fill_null(False).to_numpy() if bad else np.zeros(len(cells), bool)


def _code(cell: str) -> int | None:
    cell = {"true": "1", "false": "0"}.get(cell.lower(), cell)
    try:
        return (
            int(cell, 16)
            if cell.lower().startswith("0x")
            else int(plain_numbers(pl.Series([cell]))[0])
            if cell[-1].isdigit()
            else None
        )
    except (ValueError, OverflowError):
        return None


def _bad_words(cells: list[str]) -> list[str]:
    if any(words.as_words(cell).startswith("good") for cell in cells):
        return [cell for cell in cells if not words.GOOD.within(cell)]
    # In a LIMS, a result that fails its specification is still a true result.
    verdicts = any(words.as_words(cell).startswith("pass") for cell in cells)
    return [cell for cell in cells if words.BAD.within(cell) and not (verdicts and cell.lower().startswith("fail"))]


def _good_codes(name: str, counts: dict[int, int], where: str, notes: list[str]) -> set[int]:
    said = words.as_words(name)
    if said.endswith(("valid", "validity", "good", "gültigkeit")) and set(counts) != {0, 192}:
        return {1, 192}
    if said.endswith("questionable"):
        return {0}
    # OPC DA sets both top bits of the low byte; Ignition uses 256 to 1023 for faults.
    opc = {code for code in counts if code & 0xC0 == 0xC0 and 0 < code < 1 << 30 and not 256 <= code < 1024}
    if "opc" in said.split() and 0 in counts and len(counts) == 1:
        return {0}  # OPC UA's Good: no export holds only bad values
    if opc:
        return opc
    if any(abs(code) >= 1 << 30 for code in counts):  # OPC UA
        return {code for code in counts if 0 <= code < 1 << 30}
    if 133 in counts:  # Wonderware's first value of a query
        return {0, 133}
    common = max(counts, key=counts.__getitem__)
    if counts[common] < _MIN_GOOD_SHARE * sum(counts.values()):
        raise UserError(
            f"{where}: cannot tell which of the codes {', '.join(map(str, sorted(counts)[:6]))} in column {name} mean "
            f"good; replace them with Good and Bad, or ignore the column with --exclude {name!r}"
        )
    if len(counts) > 1:
        notes.append(f"Took {common}, the commonest code in column {name}, to mean good, and the others to mean bad.")
    return {common}
