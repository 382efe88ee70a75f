"""A file as grids of text cells: one for CSV or Parquet, one for each sheet of a workbook."""

import csv
import io
import re
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import chardet
import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.errors import UserError

MAX_BYTES = 1_000_000_000  # of a file, and of a workbook once unpacked
MAX_CELLS = 100_000_000
MAX_COLUMNS = 5_000

_SEPARATORS = "\t;|,"
_RUN_OF_NUMBERS = re.compile(rb"[0-9][-+0-9TZ.,;:/|\" \t\r\n]{8,}")
_SAMPLE_BYTES = 200_000  # enough to tell the encoding and the separator
_DAMAGED = (pl.exceptions.PolarsError, pl.exceptions.PanicException, fastexcel.FastExcelError, csv.Error)
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_DATUM = re.compile(r"[-+]?\d[\d.,]*|\d+[-/. ]\w+[-/. ]\d+(?:[ T]+[\d:.,+Z-]+)?(?: [AP]M)?")


@dataclass(frozen=True)
class Grid:
    """The cells of a file or sheet, before anything is known of their layout."""

    where: str  # the file and sheet, for messages
    cells: pl.DataFrame  # trimmed text; null where empty
    separator: str = ""  # none where numbers are stored as numbers
    fields: NDArray[np.int64] | None = None  # how many each line of a text file has
    sheet: str | None = None
    hidden: bool = False
    first_line: int = 1
    notes: tuple[str, ...] = ()

    def part(self, start: int, stop: int) -> "Grid":
        fields = None if self.fields is None else self.fields[start:stop]
        return replace(self, cells=self.cells[start:stop], fields=fields, first_line=self.first_line + start, notes=())


class ExportFile(NamedTuple):
    """A file's bytes, with its path for messages."""

    path: Path
    data: bytes


def load_file(path: Path) -> ExportFile:
    try:
        if path.is_dir():
            raise UserError(f"{path} is a folder; name the files in it")
        _check_bytes(str(path), path.stat().st_size)
        with path.open("rb") as file:
            return ExportFile(path, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from error


def read_grids(file: ExportFile, encoding: str | None) -> list[Grid]:
    """The kind of file is told by its first bytes, since exports often carry the wrong extension."""
    path, data = file
    _check_bytes(str(path), len(data))
    try:
        if data.startswith(b"PAR1"):
            return [frame_grid(str(path), pl.scan_parquet(io.BytesIO(data)))]
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook(str(path), data)
        data, notes = _utf8(str(path), data, encoding)
        return [_delimited(str(path), data, notes)]
    except _DAMAGED as error:
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{path} is damaged or protected ({cause}); export it again") from error


def _check_bytes(where: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{where} holds over {MAX_BYTES // 10**6:,} MB; export fewer tags or a shorter period")


def _check_cells(where: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise UserError(
            f"{where} spans {rows:,} rows by {columns:,} columns, over the limit of {MAX_COLUMNS:,} columns "
            f"or {MAX_CELLS:,} cells; export fewer tags or a shorter period"
        )


def _trimmed(cells: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """Piece by piece, so that a large file's cells are never held twice."""
    return cells.lazy().select(pl.all().str.strip_chars().replace("", None)).collect(engine="streaming")


def _utf8(where: str, data: bytes, stated: str | None) -> tuple[bytes, list[str]]:
    encoding = stated or chardet.detect(_prose(data), encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    try:
        text = data.decode(encoding).lstrip("\ufeff").rstrip("\0\x1a") if encoding else "\0"
    except (LookupError, UnicodeError):
        raise UserError(f"{where} is not {encoding} text; name its encoding, as in --encoding cp1252") from None
    if re.search("[\0-\x08]", text[:4096]):
        raise UserError(f"{where} is not CSV text, an Excel workbook or Parquet; save it as CSV in UTF-8")
    if not text or text.isspace():
        raise UserError(f"{where} is empty")
    sure = stated or str(encoding).lower().startswith(("utf", "ascii"))
    return text.encode(errors="replace"), [] if sure else [f"Read as {encoding} text (--encoding says otherwise)."]


def _prose(data: bytes) -> bytes:
    """The words around the first byte that is not ASCII. An export's numbers would drown out its few names."""
    first = 0 if data.isascii() or b"\0" in data[:100] else int(np.argmax(np.frombuffer(data, np.int8) < 0))
    start = max(first - 1000, 0) if first > _SAMPLE_BYTES / 2 else 0
    return _RUN_OF_NUMBERS.sub(b" ", data[start : start + _SAMPLE_BYTES])


def _delimited(where: str, data: bytes, notes: list[str]) -> Grid:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = _separator(data[:_SAMPLE_BYTES].decode(errors="ignore"))
    mark = separator.encode()
    if b'"' in data:
        data = _requoted(where, data, separator)
    fields = _count_fields(data, mark)
    _check_cells(where, len(fields), int(fields.max()))
    packed = data.startswith(b"x")  # polars would take "x^" for the start of compressed data
    scan = pl.scan_csv(
        b"\n" + data if packed else data,
        skip_lines=int(packed),
        has_header=False,
        separator=separator,
        schema={str(i): pl.String for i in range(fields.max())},
        missing_columns="insert",
    )
    cells = _trimmed(scan)
    if len(fields) > 10 and not data.endswith(b"\n") and fields[-1] < fields[len(fields) // 2 : -1].min():
        notes.append(f"Left out the last line ({len(fields)}), which is cut short.")
        cells, fields = cells[:-1], fields[:-1]
    return Grid(where, cells, separator, fields, notes=tuple(notes))


def _separator(top: str) -> str:
    """The one that Excel's `sep=` line names, or else the one that cuts out the most numbers and times."""
    if named := re.match(r'"?sep=([\t -/:-~])', top, re.IGNORECASE):
        return named[1]
    lines = top.split("\n")
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines[:: len(lines) // 200 + 1]]

    def data_cells(separator: str) -> tuple[int, int]:
        cut = [line.split(separator) for line in lines if separator in line]
        found = [[bool(_DATUM.fullmatch(cell.strip())) for cell in cells if cell.strip()] for cells in cut]
        return sum(map(sum, found)), len(cut)

    return max(_SEPARATORS, key=data_cells)


def _requoted(where: str, data: bytes, separator: str) -> bytes:
    """Polars takes only regular quoting, and exports have inch marks and spaces before quotes."""
    mark = rf"\x{ord(separator):02x}"
    field = rf'(?:"(?:[^"]|"")*"|[^"\n{mark}]*)'
    if pl.Series([data]).cast(pl.String).str.contains(rf"^(?:{field}[\n{mark}])*{field}$").item():
        return data
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    lines = csv.reader(io.StringIO(data.decode()), delimiter=separator, skipinitialspace=True)
    line = 1
    for row in lines:
        if any("\n" in cell and separator in cell.partition("\n")[2] for cell in row):
            raise UserError(f"{where}, line {line}: a quotation mark is never closed; remove or close it")
        writer.writerow(row)
        line = lines.line_num + 1
    return out.getvalue().encode()


def _count_fields(data: bytes, mark: bytes) -> NDArray[np.int64]:
    skeleton = np.frombuffer(data.translate(None, bytes(set(range(256)) - {*mark, *b'"\n'})), np.uint8)
    quotes = skeleton == ord('"')
    if quotes.any():
        skeleton = skeleton[~(np.logical_xor.accumulate(quotes) | quotes)]
    ends = np.flatnonzero(skeleton == ord("\n"))
    return np.diff(ends if data.endswith(b"\n") else np.append(ends, len(skeleton)), prepend=-1)


def frame_grid(where: str, scan: pl.LazyFrame) -> Grid:
    """A table whose columns have names and types, from Parquet or from a caller."""
    schema = scan.collect_schema()
    _check_cells(where, scan.select(pl.len()).collect().item(), len(schema))
    plain = [
        name for name, kind in schema.items() if not (kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Object))
    ]
    cells = scan.select(pl.nth(i).cast(pl.String) for i, name in enumerate(schema) if name in plain).collect()
    header = pl.DataFrame({name: [name] for name in plain})
    notes = tuple(f"Left out {name}: it holds neither numbers nor text." for name in schema if name not in plain)
    return Grid(where, _trimmed(pl.concat([header, cells])), first_line=0, notes=notes)


def _workbook(where: str, data: bytes) -> list[Grid]:
    if data.startswith(b"PK"):
        try:
            _check_packed(where, data)
        except _DAMAGED_ZIP as error:
            raise UserError(f"{where} is a damaged workbook ({error}); export it again") from error
    book = fastexcel.read_excel(data)
    grids = []
    for name in book.sheet_names:
        try:
            text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        except fastexcel.CalamineError:
            if len(book.sheet_names) == 1:
                raise
            grids.append(Grid(f"{where}, sheet {name}", pl.DataFrame(), sheet=name))  # a chart has no cells
            continue
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        cells = pl.DataFrame(list(map(_exact, text.to_polars(), numbers)))
        grids.append(Grid(f"{where}, sheet {name}", _trimmed(cells), sheet=name, hidden=text.visible != "visible"))
    return grids


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, numbers come rounded to nine decimals, and a time of day comes with Excel's day zero."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text.str.replace(r"^1899-12-3[01] ", "")).alias(text.name)


def _check_packed(where: str, data: bytes) -> None:
    """Sheets are held whole, from A1 to the furthest cell, so a small file could ask for any amount of memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as packed:
        members = packed.infolist()
        _check_bytes(f"{where}, once unpacked,", sum(member.file_size for member in members))
        if "xl/workbook.xml" not in packed.namelist():
            raise UserError(f"{where} is a zip archive but no .xlsx workbook; unpack it, or save it as .xlsx or CSV")
        cells = 0
        for member in members:
            rows, columns, tail = 0, 0, b""
            with packed.open(member) as file:
                while chunk := file.read(1 << 22):
                    found = pl.Series([(tail + chunk).decode("latin-1")]).str.extract_all(r"""\br=["'][A-Z]+[0-9]+""")
                    places, tail = found.explode().drop_nulls().str.slice(3), chunk[-32:]
                    numbers = places.str.extract(r"[0-9]{1,15}", 0).cast(pl.Int64).to_numpy()
                    rows = max(rows, int(numbers.max(initial=0)))
                    columns = max([columns, *map(_column_number, places.str.extract("[A-Z]{1,9}", 0).unique())])
            _check_cells(where, rows, columns)
            cells += rows * columns
        _check_cells(where, cells, 1)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
