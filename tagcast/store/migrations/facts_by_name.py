"""Step 3: what the first format kept by position is kept by name, and a band by its two bounds."""

import json
import sqlite3
import struct
from typing import Any

_STATISTICS = ("value", "stamp", "changed", "low", "high", "cadence", "samples", "changes", "silence", "flat")
_BUFFER = ("value", "stamp", "bad_stamp", "times", "values")
_BAND = ("value", "lower", "upper", "last_lab")
_NOTES = {
    "outside the lab's limits": "outside-limits",
    "not a measured value": "not-measured",
    "far from the forecast": "far-from-forecast",
}


def run(db: sqlite3.Connection) -> None:
    for sensor, text in db.execute("SELECT sensor, state FROM sensors").fetchall():
        db.execute("UPDATE sensors SET state = ? WHERE sensor = ?", [json.dumps(_state(json.loads(text))), sensor])
    for (key,) in db.execute("SELECT id FROM results").fetchall():
        _convert_result(db, key)
    db.create_function("with_bounds", 1, _blob_with_bounds)
    for (layout,) in db.execute("SELECT DISTINCT layout FROM issued").fetchall():
        (members,) = db.execute("SELECT names FROM layouts WHERE id = ?", [layout]).fetchone()
        names = json.dumps([*_BAND, *(f"member {name}" for name in json.loads(members))])
        named = db.execute("INSERT INTO layouts (names) VALUES (?)", [names]).lastrowid
        db.execute("UPDATE issued SET layout = ?, numbers = with_bounds(numbers) WHERE layout = ?", [named, layout])


def _state(old: dict[str, Any]) -> dict[str, Any]:
    inputs = old["inputs"]
    return {name: old[name] for name in ("now", "lab", "cadence", "heats")} | {
        "inputs": {
            "rows": inputs["rows"],
            "statistics": {tag: dict(zip(_STATISTICS, row, strict=True)) for tag, row in inputs["habits"].items()},
            "buffers": {tag: dict(zip(_BUFFER, row, strict=True)) for tag, row in inputs["feeds"].items()},
        },
        "assembler": {"previous": old["previous_lab"]},
        "ledger": {name: old[name] for name in ("paused", "exclusions", "resets", "shifted", "suspects")},
    }


def _convert_result(db: sqlite3.Connection, key: int) -> None:
    note, text = db.execute("SELECT note, facts FROM results WHERE id = ?", [key]).fetchone()
    facts = json.loads(text)
    issued = {
        horizon: dict(zip(_BAND, _with_bounds(*numbers), strict=True)) | {"members": members}
        for horizon, (*numbers, members) in facts["issued"]
    }
    facts |= {"issued": list(issued.items()), "note": {"code": _NOTES[note]} if note else None}
    band = [issued.get(0, {}).get(name) for name in _BAND[1:]]
    db.execute(
        "UPDATE results SET facts = ?, lower = ?, upper = ?, last_lab = ? WHERE id = ?", [json.dumps(facts), *band, key]
    )


def _with_bounds(value: float, margin: float, last_lab: float) -> tuple[float, ...]:
    return value, value - margin, value + margin, last_lab


def _blob_with_bounds(blob: bytes) -> bytes:
    return struct.pack("<4d", *_with_bounds(*struct.unpack_from("<3d", blob))) + blob[struct.calcsize("<3d") :]
