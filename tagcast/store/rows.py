"""Events and snapshots as rows of the store, by name, and back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from tagcast.events import Advice, Forecast, Issued, LabResult, Pairing
from tagcast.snapshot import InputRows, IssuedRows, SensorState, by_name
from tagcast.statements import Statement
from tagcast.store.backend import Row
from tagcast.times import NEVER
from tagcast.wording import describe, reason_from

Layouts = Mapping[int, tuple[str, ...]]  # the names of a blob's numbers
BlobRows = Sequence[tuple[int, int, bytes]]  # the time, the layout and the numbers
Message = TypeVar("Message", Forecast, Advice)

FLOAT = np.dtype("<f8")
_STATE = TypeAdapter(SensorState)
_RESULT_COLUMNS = ("sample", "sampled", "arrived", "value", "heat", "state", "grade")
RESULT_CELLS = ", ".join(("id", *_RESULT_COLUMNS, "inputs", "imported", "facts", "profiles"))  # for `result_from`
_RESULT_FACTS = ("accepted", "verdict", "revision", "moves", "set_aside", "quality")
_SHARED = ("sensor", "time", "status", "valid_until")
_MESSAGE_COLUMNS: dict[type[Forecast | Advice], tuple[str, ...]] = {
    Forecast: (*_SHARED, "horizon", "value", "lower", "upper", "heat", "off_spec"),
    Advice: (*_SHARED, "tag", "current", "advised", "expects", "quality_before", "quality_after", "due"),
}
# The other fields are kept in the column `more`, so that a new one needs no migration.
MORE_FIELDS = {
    kind: tuple(each.name for each in fields(kind) if each.name not in (*columns, "reasons"))
    for kind, columns in _MESSAGE_COLUMNS.items()
}


def message_row(message: Forecast | Advice) -> dict[str, Any]:
    """The reasons are kept as codes, and in words for those who query the store."""
    kind = type(message)
    others = {name: getattr(message, name) for name in MORE_FIELDS[kind]}
    more = {name: value for name, value in others.items() if value is not None and value is not False}
    return {name: getattr(message, name) for name in _MESSAGE_COLUMNS[kind]} | {
        "reason": message.reason,
        "codes": json.dumps([reason.message() for reason in message.reasons]) if message.reasons else "[]",
        "more": json.dumps(more) if more else None,
    }


def message_from(kind: type[Message], row: Row) -> Message:
    given = {name: row[name] for name in _MESSAGE_COLUMNS[kind]} | json.loads(row["more"] or "{}")
    return kind(**given, reasons=tuple(map(reason_from, json.loads(row["codes"]))))


def state_text(state: SensorState) -> str:
    return to_json(state, inf_nan_mode="constants").decode()


def state_from(text: str) -> SensorState:
    return _STATE.validate_python(json.loads(text))


def statement_text(statement: Statement) -> str:
    """JSON by field name, without the fields that are at their defaults."""
    given, defaults = statement._asdict(), Statement._field_defaults
    facts = {name: value for name, value in given.items() if name not in defaults or value != defaults[name]}
    return json.dumps(facts | ({"doubt": statement.doubt.message()} if statement.doubt else {}))


def statement_from(text: str) -> Statement:
    facts = from_json(text)
    doubt = facts.pop("doubt", None)
    return Statement(**facts, doubt=doubt and reason_from(doubt))


def statement_row(statement: Statement) -> dict[str, Any]:
    """All but its lab. Only the time of a single sample is kept for searching."""
    has_time = bool(statement.sample) and statement.sampled != NEVER
    return {name: getattr(statement, name) for name in ("sample", "origin", "sample_id", "heat")} | {
        "sampled": statement.sampled if has_time else None,
        "stamp": statement.stamp if has_time else None,
        "facts": statement_text(statement),
    }


def result_row(result: LabResult) -> dict[str, Any]:
    """All but `inputs` and `imported`, which are the ids of layouts."""
    pairing = result.pairing or Pairing((), (), {})
    by_horizon = result.issued.items()
    facts = {name: getattr(result, name) for name in _RESULT_FACTS} | {
        "earlier": result.earlier,
        "note": result.note and result.note.message(),
        "checksum": result.checksum,
        "lags": pairing.lags,
        "horizons": list(pairing.profiles),
        "issued": [(h, issued._asdict() | {"members": pairing.members.get(h, {})}) for h, issued in by_horizon],
        "hindcasts": [(*key, issued._asdict(), members) for key, (issued, members) in pairing.hindcasts.items()],
    }
    now = result.issued.get(0, Issued())
    return {name: getattr(result, name) for name in (*_RESULT_COLUMNS, "key")} | {
        "note": describe(result.note or ()),
        "forecast": now.value,
        "lower": now.lower,
        "upper": now.upper,
        "last_lab": now.last_lab,
        "facts": json.dumps(facts),
        "profiles": np.array(list(pairing.profiles.values()), FLOAT).tobytes(),
    }


def result_from(row: Row, layouts: Layouts, with_pairing: bool = True) -> LabResult:
    """From the columns `RESULT_CELLS`. One of an older format has its pairing in any case, for the checksum."""
    _, sample, sampled, arrived, value, heat, state, grade, input_layout, imported, text, profiles = row
    facts = from_json(text)
    members = {horizon: issued.pop("members") for horizon, issued in facts["issued"]}
    result = LabResult(
        sampled,
        arrived,
        value,
        heat,
        state,
        note=facts["note"] and reason_from(facts["note"]),
        sample=sample,
        revision=facts["revision"],
        verdict=facts["verdict"],
        quality=facts["quality"],
        moves=facts["moves"],
        set_aside=facts["set_aside"],
        accepted=facts["accepted"],
        earlier=tuple(facts["earlier"]),
        grade=grade,
        issued={horizon: Issued(**issued) for horizon, issued in facts["issued"]},
    )
    horizons, inputs = facts["horizons"], layouts[input_layout]
    if horizons and not with_pairing and "checksum" in facts:
        result.inputs, result.checksum = inputs, facts["checksum"]
    elif horizons:
        lags = tuple(facts["lags"])
        grids = np.frombuffer(profiles, FLOAT).reshape(len(horizons), len(inputs), len(lags) - 1)
        hindcasts = {
            (tuple(places), horizon): (Issued(**issued), by_member)
            for places, horizon, issued, by_member in facts.get("hindcasts", ())
        }
        from_imports = () if imported is None else layouts[imported]
        result.pair(Pairing(inputs, lags, dict(zip(horizons, grids, strict=True)), members, from_imports, hindcasts))
    return result


def input_numbers(rows: InputRows) -> NDArray[np.float64]:
    return np.column_stack([rows.running, rows.grade, rows.cadence, rows.value, rows.stamp, rows.lost])


def inputs_from(rows: BlobRows, layouts: Layouts) -> InputRows:
    """With every input that any of the rows has."""
    parts = []
    for names, time, numbers in _blobs(rows, layouts):
        (running, grade, cadence), (value, stamp, lost) = numbers[:, :3].T, np.split(numbers[:, 3:], 3, axis=1)
        parts.append(InputRows(names, time, running > 0, grade, cadence, value, stamp.astype(np.int64), lost > 0))
    names = tuple(dict.fromkeys(name for part in parts for name in part.names))
    parts = [part.arranged(names) for part in parts]
    columns = [each.name for each in fields(InputRows) if each.name != "names"]
    return InputRows(names, *(np.concatenate([getattr(part, column) for part in parts]) for column in columns))


def issued_from(rows: BlobRows, layouts: Layouts) -> IssuedRows:
    """With the columns of the newest row."""
    wanted, parts = layouts[rows[-1][1]], _blobs(rows, layouts)
    numbers = np.vstack([by_name(numbers, names, wanted, np.nan) for names, _, numbers in parts])
    return IssuedRows(wanted, np.concatenate([time for _, time, _ in parts]), numbers)


def _blobs(rows: BlobRows, layouts: Layouts) -> list[tuple[tuple[str, ...], NDArray[np.int64], NDArray[Any]]]:
    """The names, times and numbers of each run of rows that share a layout."""
    parts = []
    for layout, group in groupby(rows, itemgetter(1)):
        times, _, blobs = zip(*group, strict=True)
        numbers = np.frombuffer(b"".join(blobs), FLOAT).reshape(len(blobs), -1)
        parts.append((layouts[layout], np.array(times, np.int64), numbers))
    return parts
