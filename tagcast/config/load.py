"""Reads plant.toml, and words its mistakes for an engineer."""

import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tagcast.config.base import Table
from tagcast.config.kinds import KINDS
from tagcast.config.plant import Plant, nearest
from tagcast.errors import UserError
from tagcast.wording.printable import printable

MAX_BYTES = 16 * 2**20
_SHOWN = 20
_EXPECTED = {  # by the start of pydantic's name for the mistake
    "bool_": "true or false",
    "dict_": "a table",
    "float_": "a number, with a point for decimals",
    "finite_": "a finite number",
    "int_": "a whole number",
    "model_": "a table, such as { key = value }",
    "path_": "a path in quotes",
    "string_": "text in quotes",
    "tuple_": "a list in [brackets]",
}
_SLIPS = {  # what a line that is not TOML may hold. The line itself is never shown, as it might hold a secret.
    "[“”„‘’]": "use straight quotes (\"), not a word processor's",
    "[\u00a0\u200b\u3000\ufeff]": "it holds an invisible or non-breaking space; type the line again",
    "[＝，：［］｛｝]": "it holds a full-width sign; type = , [ ] { } in their plain forms",
    r'"[^"]*\\': "write a path with / or in 'single quotes'",
    r"=\s*-?\d+,\d": "write decimals with a point",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in small letters",
    r"=\s*(?!true|false)[\d.]*\s*[^\W\d]": 'text and durations go in "quotes"',
    "^```": "delete the lines of backticks that came with the copy",
    r"^\s*(;|//)": "a comment begins with #",
    r"^\s*\[?[\w.-]*([^\x00-\x7f]| +[\w%(]|[%/(])": 'a name with spaces, signs or non-ASCII letters goes in "quotes"',
}


def load_config(path: Path | str) -> Plant:
    """Raises `UserError` with the file, the key and what was expected. Opens no connection."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
        text = re.sub("\r\n?", "\n", raw.decode("utf-8-sig"))
        table = tomllib.loads(text)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{path}: not valid TOML: {error}{_slip(text, str(error))}") from None
    try:
        plant = Plant.model_validate(table, context={"folder": path.absolute().parent})
    except ValidationError as error:
        mistakes = explain(error)
    else:
        mistakes = list(islice(_coerced("", table, plant), _SHOWN))
    if mistakes:
        raise UserError("\n".join(printable(f"{path}: {line}") for line in mistakes))
    return plant


def _slip(text: str, error: str) -> str:
    if error.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
        return "; each key and each [table] may stand only once"
    at = re.search(r"at line (\d+)", error)
    line = text.rstrip().split("\n")[int(at[1]) - 1 if at else -1 :][:1]
    return next((f"; {hint}" for slip, hint in _SLIPS.items() if re.search(slip, "".join(line)[:300])), "")


def _coerced(where: str, written: Any, taken: Any) -> Iterator[str]:
    """What pydantic let pass by changing its meaning, such as `true` for the number 1."""
    if isinstance(taken, Table):
        taken = {field.alias or name: getattr(taken, name) for name, field in type(taken).model_fields.items()}
    if isinstance(written, dict) and isinstance(taken, dict):
        for key in [key for key in written if key in taken]:
            yield from _coerced(f"{where}.{key}" if where else key, written[key], taken[key])
    elif isinstance(written, list) and isinstance(taken, tuple):
        for place, pair in enumerate(zip(written, taken, strict=False)):
            yield from _coerced(f"{where}[{place}]", *pair)
    elif type(written) is bool and type(taken) in (int, float):
        yield f"{where}: expected a number, got {str(written).lower()}"
    elif type(written) in (int, float) and type(taken) is bool:
        yield f"{where}: expected {str(taken).lower()} to be spelled out, got the number {written}"
    elif isinstance(taken, Path) and re.search(r"[\x00-\x1f]", written):
        yield f"{where}: expected a path with / or in 'single quotes'; in \"double quotes\", \\t is a tab"


def explain(error: ValidationError) -> list[str]:
    said: dict[str, dict[str, None]] = {}
    for problem in error.errors():
        where, what = _explain(problem)
        said.setdefault(where, {})[what] = None  # a key with several forms fails once for each
    lines = []
    for where, forms in said.items():
        what = ", or ".join(forms).replace(", or expected", ", or")
        lines += (f"{where}: {what}" if where else what).split("\n")
    return lines[:_SHOWN] + ([f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else [])


def tables_in(annotation: Any) -> Iterator[type[Table]]:
    """The tables that a key of this type can hold."""
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for part in get_args(annotation):
        yield from tables_in(part)


def _follow(location: tuple[int | str, ...]) -> tuple[str, dict[str, Any]]:
    """A location as the user wrote it, without pydantic's own steps, and the keys of its table."""
    tables: list[type[Table]] = [Plant]
    where, keys, name_next = "", {}, False
    for part in location:
        kinds = [t for t in tables if "kind" in t.model_fields and part in get_args(t.model_fields["kind"].annotation)]
        if isinstance(part, int):
            where += f"[{part}]"
        elif name_next:
            where, name_next = f"{where}.{part}", False
        elif kinds and len(tables) > 1:
            tables = kinds
        elif tables:
            keys = {field.alias or name: field for name, field in tables[0].model_fields.items()}
            annotation = keys[part].annotation if part in keys else None
            tables, name_next = list(tables_in(annotation)), getattr(annotation, "__origin__", None) is dict
            where += f".{part}"
    return where.lstrip("."), keys


def _explain(problem: ErrorDetails) -> tuple[str, str]:
    where, keys = _follow(problem["loc"])
    kind, last = problem["type"], problem["loc"][-1] if problem["loc"] else ""
    if kind == "extra_forbidden":
        misplaced = last in Plant.model_fields and len(problem["loc"]) > 1
        hint = "it belongs at the top level of the file" if misplaced else nearest(str(last), keys)
        return where, f"unknown key; {hint}"
    if kind == "too_long" or (kind == "missing" and isinstance(last, int)):
        most = problem.get("ctx", {}).get("max_length", 2)
        if most != 2:
            return where, f"expected at most {most} entries"
        return where.removesuffix(f"[{last}]"), "expected two numbers, as [low, high], with a point for decimals"
    if kind == "too_short":
        return where, "expected at least one entry"
    if kind == "missing" and last in keys:
        field = keys[str(last)]
        choices = [repr(choice) for choice in get_args(field.annotation) if isinstance(choice, str)]
        return where, f"missing{'; expected ' + ' or '.join(choices) if choices else ''}. {field.description}"
    if kind.startswith("union_tag"):
        return f"{where}.kind", f"expected one of {', '.join(map(repr, KINDS))}"
    for start, expected in _EXPECTED.items():
        if kind.startswith(start) and not kind.endswith(("_long", "_short", "_mismatch")):
            return where, f"expected {expected}"
    what = problem["msg"].removeprefix("Value error, ").replace("Input should be greater", "expected a number greater")
    what = what.replace("Input should be less", "expected a number less").replace(
        "Input should be False", "expected false"
    )
    return where, what.replace("Input should be", "expected")
