"""Quality columns, of exports and of queries alike. A quality that is not known to be good is not good."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.errors import UserError

BAD = ""  # the flaw of a value that is known to be bad or cancelled. Any other flaw is a word of unknown meaning.

_MIN_GOOD_SHARE = 0.7  # of the rows, for the commonest of unknown codes to pass as good
_WONDERWARE_FIRST = 133  # its code for the first value of a query
_OPC_GOOD, _UA_UNCERTAIN = 192, 1 << 30

Good = Sequence[str | int | bool]


def is_quality(cells: pl.Series) -> bool:
    """Whether the cells themselves show a quality column, as opposed to the state of a machine."""
    common = cells.drop_nulls().mode().sort()
    return not len(common) or _code(common[0]) == _OPC_GOOD or words.GOOD.within(common[0])


def find_flaws(name: str, cells: pl.Series, good: Good | None, met: Mapping[str, int] | None = None) -> pl.Series:
    """For each row: null where the quality is good, `BAD` where it is known to be bad, and else the cell itself.

    `met` counts these cells together with others of their source, which may show what they mean.

    >>> find_flaws("status", pl.Series(["Approved", "Cancelled", "X", None]), None).to_list()
    [None, '', 'X', None]
    >>> find_flaws("quality", pl.Series(["0", "133", "1"]), None).to_list()
    [None, None, '']
    """
    counts = met or count_cells(cells)
    meanings = _usual_meanings(name, counts) if good is None else _stated_meanings(counts, good)
    flaws = {cell: None if meanings.get(cell) else BAD if cell in meanings else cell for cell in counts}
    empty = None if good is None or "" in good else "empty"
    return cells.replace_strict(flaws, default=pl.lit(empty, pl.String), return_dtype=pl.String)


def guess_good(name: str, cells: pl.Series, good: Good | None, where: str, notes: list[str]) -> Good | None:
    """What to give `find_flaws` for a column of a whole record, which is mostly good and so shows its own codes.

    One option serves all files, so `good` holds only for a column that has one of its values.
    """
    counts = count_cells(cells)
    if good is not None and any(_stated_meanings(counts, good).values()):
        return [*good, ""]
    codes = {cell: count for cell, count in counts.items() if _code(cell) is not None}
    if 2 * cells.count() < len(cells):  # flags, given only where something is wrong
        return ["", "0", *(cell for cell, is_good in _usual_meanings(name, counts).items() if is_good and cell != "1")]
    if not codes or _known_scheme(name, {_code(cell) or 0 for cell in codes}) is not None:
        return None
    common = max(sorted(codes), key=codes.__getitem__)
    if common.lower() in ("true", "false"):
        return None
    if codes[common] < _MIN_GOOD_SHARE * sum(codes.values()):
        raise UserError(
            f"{where}: cannot tell which of the codes {', '.join(sorted(codes)[:6])} in column {name} mean good; "
            f"say which, as in --good {common}"
        )
    if len(codes) > 1:
        notes.append(f"Took {common}, the commonest code in column {name}, to mean good (--good says otherwise).")
    return ["", common, *(cell for cell in counts if cell not in codes and _word_is_good(cell, counts))]


def count_cells(cells: pl.Series) -> dict[str, int]:
    """In the order in which they first appear."""
    filled = cells.drop_nulls()
    return dict(zip(filled.unique(maintain_order=True), filled.unique_counts(), strict=True))


def telling_codes(counts: Mapping[str, int]) -> dict[str, int]:
    """Of a whole source's qualities, those that hint at Wonderware's codes, and so count for each of its tags."""
    hints = [str(_WONDERWARE_FIRST), *(["0", "1"] if _has_more_zeros(counts) else [])]
    return {cell: count for cell, count in counts.items() if cell in hints}


def _has_more_zeros(counts: Mapping[str, int]) -> bool:
    """Whether 0 is commoner than 1, or as common and came first."""
    flags = [cell for cell in counts if _code(cell) in (0, 1)]
    return bool(flags) and _code(max(flags, key=counts.__getitem__)) == 0


def _code(cell: str) -> int | None:
    cell = {"true": "1", "false": "0"}.get(cell.lower(), cell.lower())
    try:
        return int(cell, 16) if cell.startswith("0x") else int(float(cell.replace(",", ".")))
    except (ValueError, OverflowError):
        return None


def _stated_meanings(cells: Collection[str], good: Good) -> dict[str, bool]:
    """Whether each cell means good, for those whose meaning is known. Case does not matter, nor how a code is spelt."""

    def plain(cell: str) -> int | str:
        code = _code(cell)
        return words.folded(cell) if code is None else code

    stated = {plain(str(each).strip()) for each in good}
    return {cell: plain(cell) in stated for cell in cells if plain(cell) in stated or words.BAD.within(cell)}


def _usual_meanings(name: str, counts: Mapping[str, int]) -> dict[str, bool]:
    """The same, by what historians and LIMS usually write."""
    meanings = {}
    codes = {cell: _code(cell) for cell in counts}
    for cell in (cell for cell, code in codes.items() if code is None):
        if _word_is_good(cell, counts):
            meanings[cell] = True
        elif words.BAD.within(cell):
            meanings[cell] = False
    good = _known_scheme(name, {code for code in codes.values() if code is not None})
    # In a flag 1 is good. Wonderware has it the other way round, and most values of any source are good.
    mostly_zero = _has_more_zeros(counts)
    for cell, code in codes.items():
        if cell.lower() in ("true", "false") and "questionable" not in name.lower():
            meanings[cell] = bool(code)
        elif code is not None and good is not None:
            meanings[cell] = code in good
        elif code == 1 and not mostly_zero:
            meanings[cell] = True
    return meanings


def _word_is_good(cell: str, column: Collection[str]) -> bool:
    if cell in words.FAILED:  # beside `Pass` it is a verdict on the product, and the result is still true
        return any(other in words.PASSED for other in column)
    return words.GOOD.within(cell) or cell in words.APPROVED or cell in words.PASSED


def _known_scheme(name: str, codes: Collection[int]) -> set[int] | None:
    """The good codes, where the heading or a telling code shows whose they are."""
    said = words.as_words(name)
    if said.endswith(("valid", "validity", "good", "gültigkeit")):
        return {1, _OPC_GOOD}
    if said.endswith("questionable"):
        return {0}
    # OPC DA sets both top bits of the low byte; Ignition uses 256 to 1023 for faults.
    opc = {code for code in codes if code & 0xC0 == 0xC0 and 0 < code < _UA_UNCERTAIN and not 256 <= code < 1024}
    if opc:
        return opc
    if any(abs(code) >= _UA_UNCERTAIN for code in codes):
        return {code for code in codes if 0 <= code < _UA_UNCERTAIN}
    return {0, _WONDERWARE_FIRST} if _WONDERWARE_FIRST in codes else None
