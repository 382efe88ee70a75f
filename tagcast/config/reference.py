"""The reference in docs/config.md, from the models. `python -m tagcast.config.reference` writes it anew."""

import re
import sys
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from tagcast.config.base import Table
from tagcast.config.expression import Expression
from tagcast.config.load import tables_in
from tagcast.config.plant import Plant
from tagcast.config.write import toml_value
from tagcast.times import parse_duration

MARK = "<!-- From here on, written by `python -m tagcast.config.reference`. Edit the models, not this text. -->"
_WORDS = {bool: "true or false", int: "whole number", float: "number", str: "text", Path: "path", Expression: "formula"}

_SHARED = {"Secret": "A secret", "Output": "An output"}  # these stand in several places
_MIN_SHARED = 5  # keys of an earlier table, which are then named and not described again

_Titles = Mapping[type[Table], str]


def reference() -> str:
    titles: dict[type[Table], str] = {}
    _find_tables(Plant, "", titles)
    return "\n".join(line for table in titles for line in _section(table, titles)).rstrip() + "\n"


def updated(page: str) -> str:
    return f"{page.partition(MARK)[0]}{MARK}\n\n{reference()}"


def _find_tables(table: type[Table], path: str, titles: dict[type[Table], str]) -> None:
    """Each table is described once, under the place where it is first met."""
    title = f"`{path}`" if path else "Top level"
    kind = table.model_fields.get("kind")
    if kind:
        title += f" of kind `{get_args(kind.annotation)[0]}`"
    titles[table] = _SHARED.get(table.__name__, title)
    for name, field in table.model_fields.items():
        for inner in tables_in(field.annotation):
            if inner not in titles:
                named = ".NAME" if get_origin(field.annotation) is dict else ""
                _find_tables(inner, f"{path}.{name}{named}".lstrip("."), titles)


def _section(table: type[Table], titles: _Titles) -> Iterator[str]:
    yield from (f"### {titles[table]}", "")
    own = {name: field for name, field in table.model_fields.items() if name != "kind"}  # the title gives that
    for earlier in takewhile(lambda each: each is not table, titles):
        shared = [name for name in own if _is_alike(own[name], earlier.model_fields.get(name))]
        if len(shared) >= _MIN_SHARED:
            yield from (f"It takes {', '.join(f'`{name}`' for name in shared)}, as in {_link(earlier, titles)}.", "")
            own = {name: field for name, field in own.items() if name not in shared}
    if not own:
        return
    yield from ("| Key | Takes | Default | Meaning |", "|---|---|---|---|")
    for name, field in sorted(own.items(), key=lambda item: not item[1].is_required()):
        takes = _takes(Annotated[field.annotation, None, *field.metadata], titles)
        cells = (f"`{field.alias or name}`", takes, _default(field), field.description or "")
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    yield ""


def _is_alike(field: FieldInfo, other: FieldInfo | None) -> bool:
    return other is not None and (field.description, field.default) == (other.description, other.default)


def _link(table: type[Table], titles: _Titles) -> str:
    anchor = re.sub(r"[^\w -]", "", titles[table]).lower().replace(" ", "-")
    return f"[{titles[table].rpartition(' of kind ')[2]}](#{anchor})"


def _takes(annotation: Any, titles: _Titles) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        readers = [getattr(each, "func", None) for each in parts[1:]]
        if parse_duration in readers:
            return "duration"
        # Whatever else has a reader of its own is written as text.
        is_read = any(type(each).__name__ == "BeforeValidator" for each in parts[1:])
        return "text" if is_read else _takes(parts[0], titles)
    if origin in (Union, UnionType):
        return " or ".join(_takes(part, titles) for part in parts if part is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{toml_value(part)}`" for part in parts)
    if origin is tuple:
        return f"list: {_takes(parts[0], titles)}" if parts[-1] is ... else "two numbers"
    if origin is list:
        return f"list: {_takes(parts[0], titles)}"
    if origin is dict:
        return f"by name: {_takes(parts[1], titles)}"
    if annotation in titles:
        return _link(annotation, titles)
    return _WORDS.get(annotation, "text")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, "", (), {}) else f"`{toml_value(field.default)}`"


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs" / "config.md"
    target.write_text(updated(target.read_text("utf-8")), "utf-8", newline="\n")
