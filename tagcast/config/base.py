"""What all tables of plant.toml share: strict keys, durations, paths and secrets."""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from tagcast.errors import UserError
from tagcast.times import parse_duration


class Table(BaseModel):
    """A table of plant.toml. It cannot be changed, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        hide_input_in_errors=True,
        defer_build=True,  # most commands need few of the tables
    )


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _positive(millis: int) -> int:
    if millis <= 0:
        raise ValueError("expected a duration above zero")
    return millis


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"expected [low, high], got {list(pair)}")
    return pair


def _limited(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1] or all(map(math.isinf, pair)):
        raise ValueError(f"expected [low, high], with low below high and one of them finite, got {list(pair)}")
    return pair


Duration = Annotated[int, BeforeValidator(parse_duration)]  # in milliseconds
Period = Annotated[Duration, AfterValidator(_positive)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]
_Bound = Annotated[float, Field(allow_inf_nan=True)]
OpenRange = Annotated[tuple[_Bound, _Bound], AfterValidator(_limited)]
FilePath = Annotated[Path, AfterValidator(_beside_config)]


def default(value: Any, description: str) -> Any:
    """A key's default, written as in plant.toml, and its line in the reference."""
    return Field(default=value, description=description)


def required(description: str) -> Any:
    return Field(description=description)


class Secret(Table):
    """Where a secret is kept. plant.toml never holds the secret itself."""

    env: str | None = default(None, "The environment variable that holds it.")
    file: FilePath | None = default(None, "The file that holds it.")

    @model_validator(mode="before")
    @classmethod
    def _not_inline(cls, given: Any) -> Any:
        if not isinstance(given, dict | Secret):
            raise ValueError('expected { env = "NAME" } or { file = "path" }; a secret does not belong in this file')
        return given

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("expected exactly one of env and file")
        return self

    def reveal(self) -> str:
        try:
            secret = self.file.read_text("utf-8-sig").strip("\r\n") if self.file else os.environ.get(self.env or "", "")
        except (OSError, UnicodeError):
            raise UserError(f"cannot read the secret in {self.file} as UTF-8 text") from None
        if not secret:
            raise UserError(f"the secret in {self.file or f'the environment variable {self.env}'} is empty or not set")
        return secret
