"""Reads plant.toml, and words its mistakes for an engineer."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tagcast.config.base import Table
from tagcast.config.plant import Plant, nearest
from tagcast.errors import UserError

MAX_BYTES = 16 * 2**20
_SHOWN = 20


def load_config(path: Path | str) -> Plant:
    """Raises `UserError` with the file, the key and what was expected. Opens no connection."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
        table = tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    try:
        return Plant.model_validate(table, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise UserError("\n".join(f"{path}: {line}" for line in explain(error))) from None


def explain(error: ValidationError) -> list[str]:
    lines = [line for problem in error.errors() for line in _explain(problem).splitlines()]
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


def _explain(problem: ErrorDetails) -> str:
    where, keys = _follow(problem["loc"])
    key = str(problem["loc"][-1]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        what = f"unknown key; {nearest(key, keys)}"
    elif problem["type"] == "missing" and key in keys:
        choices = [repr(choice) for choice in get_args(keys[key].annotation) if isinstance(choice, str)]
        what = f"missing{'; expected ' + ' or '.join(choices) if choices else ''}. {keys[key].description}"
    elif problem["type"].startswith("union_tag"):
        where, what = f"{where}.kind", "expected 'opcua', 'mqtt' or 'sparkplug'"
    else:
        what = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        what = what.replace("a valid tuple", "a list in [brackets]").replace("Tuple", "the list")
    return f"{where}: {what}" if where else what
