"""A learner's fitted numbers as plain arrays, so that they need not be worked out again.

Only data is written: numbers, containers, and the fields of this package's own classes. Reading runs no stored code.
"""

import io
import json
import math
import zlib
from collections import deque
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
from pydantic_core import to_json

from tagcast import model_catalog

_CHECKSUM_SIZE = 4
_PACKAGE = "tagcast.models."
_PLAIN = frozenset({int, float, bool, str, type(None)})


class NotPlainDataError(Exception):
    """Something cannot be written as arrays, such as a user's own regressor or a fit under way."""


def pack(state: object, shared: Sequence[object], settings: str) -> bytes:
    """A checksum, the state's layout as JSON, and its arrays. `shared` objects are only referred to by their place."""
    packer = _Packer(shared)
    body = b"".join([to_json(packer.layout(state), inf_nan_mode="constants"), b"\n", *packer.arrays])
    return _checksum(body, settings) + body


class _Packer:
    """Takes things apart. A nested function that called itself would hold the arrays until garbage is collected."""

    def __init__(self, shared: Sequence[object]) -> None:
        self.arrays: list[bytes] = []
        self._places = {id(each): place for place, each in enumerate(shared)}

    def layout(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in _PLAIN:
            return thing
        if id(thing) in self._places:
            return {"shared": self._places[id(thing)]}
        if isinstance(thing, np.generic):
            return thing.item()
        if kind is np.ndarray:
            order: Literal["C", "F"] = "F" if np.isfortran(thing) else "C"
            self.arrays.append(thing.tobytes(order))
            return {"array": thing.dtype.str, "shape": thing.shape, "order": order}
        if kind is bytes:
            return {"bytes": thing.hex()}
        if kind is slice:
            return {"slice": self.layout([thing.start, thing.stop, thing.step])}
        if kind is list:
            return thing if _PLAIN.issuperset(map(type, thing)) else [self.layout(each) for each in thing]
        if kind is tuple or kind is deque:
            return {kind.__name__: self.layout(list(thing)), "most": getattr(thing, "maxlen", None)}
        if kind is dict:
            return {"dict": self.layout([list(pair) for pair in thing.items()])}
        if not kind.__module__.startswith(_PACKAGE):
            raise NotPlainDataError(kind.__name__)
        fields = list(thing) if isinstance(thing, tuple) else thing.__getstate__()
        return {"class": f"{kind.__module__}:{kind.__qualname__}", "fields": self.layout(fields)}


def unpack(packed: bytes, shared: Sequence[object], settings: str) -> Any:
    """The state again. None if it is damaged, or was packed with other settings or by other code."""
    if packed[:_CHECKSUM_SIZE] != _checksum(memoryview(packed)[_CHECKSUM_SIZE:], settings):
        return None
    stream = io.BytesIO(packed)
    stream.seek(_CHECKSUM_SIZE)

    def read(entry: dict[str, Any]) -> Any:
        match entry:
            case {"shared": place}:
                return shared[place]
            case {"array": kind, "shape": shape, "order": order}:
                numbers = np.empty(math.prod(shape), kind)
                stream.readinto(numbers.data)
                return numbers.reshape(shape, order=order)
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"slice": bounds}:
                return slice(*bounds)
            case {"tuple": items}:
                return tuple(items)
            case {"deque": items, "most": most}:
                return deque(items, most)
            case {"dict": pairs}:
                return dict(pairs)
        return _instance(_own_class(entry["class"]), entry["fields"])

    return json.loads(stream.readline(), object_hook=read)


def _instance(kind: Any, fields: Any) -> Any:
    if issubclass(kind, tuple):
        return kind(*fields)
    instance = object.__new__(kind)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(fields)
    else:
        vars(instance).update(fields)
    return instance


@cache
def _own_class(path: str) -> type:
    kind = resolve_name(path) if path.startswith(_PACKAGE) else None
    if not (isinstance(kind, type) and kind.__module__.startswith(_PACKAGE)):
        raise NotPlainDataError(path)
    return kind


def _checksum(body: bytes | memoryview, settings: str) -> bytes:
    return zlib.crc32(body, zlib.crc32(settings.encode(), _code_checksum())).to_bytes(_CHECKSUM_SIZE)


@cache
def _code_checksum() -> int:
    files = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(model_catalog.__file__)]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
