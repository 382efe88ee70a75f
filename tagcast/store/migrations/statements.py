"""Step 5, after its tables: gives each stored result the statements that lead to it. No result changes or goes."""

import json
import sqlite3
from collections import defaultdict
from typing import Any

Facts = dict[str, Any]

_TIME_NOTES = ("sampled-in-future", "no-sample-time")


def run(db: sqlite3.Connection) -> None:
    cursor = db.cursor()
    cursor.row_factory = sqlite3.Row
    actions = defaultdict(list)
    for row in cursor.execute("SELECT * FROM audit WHERE kind IN ('enter', 'enter-another', 'move', 'accept')"):
        actions[row["sensor"], row["start"] if row["kind"] == "move" else row["key"] or row["start"]].append(row)
    samples = defaultdict(list)
    query = "SELECT id, sensor, lab, sample, key, sampled, arrived, value, heat, state, facts FROM results ORDER BY id"
    for row in cursor.execute(query).fetchall():
        samples[row["lab"], row["sample"]].append(row)
    for (lab, sample), results in samples.items():
        of_source, of_operators, verdicts = list[Facts](), list[Facts](), []
        for result in results:
            done = actions[result["sensor"], result["key"]] + actions[result["sensor"], result["sampled"]]
            said, verdict = _statements(result, [each for each in done if each["time"] >= result["sampled"]])
            of_source = of_source or [each for each in said if each["origin"] != "operator"]
            of_operators += [each for each in said if each["origin"] == "operator"]
            verdicts.append(verdict)
        statements = of_source + sorted(of_operators, key=lambda each: each["arrived"])
        for number, statement in enumerate(statements):
            _insert(db, lab, statement | {"sample": sample, "number": number})
        for result, verdict in zip(results, verdicts, strict=True):
            added = {"verdict": verdict, "revision": len(statements), "moves": 0, "quality": None}
            added["set_aside"] = result["state"] if result["state"] in ("paused", "stopped") else None
            facts = json.dumps(json.loads(result["facts"]) | added)
            db.execute("UPDATE results SET facts = ? WHERE id = ?", [facts, result["id"]])
    _convert_inbox(db, cursor.execute("SELECT * FROM old_inbox ORDER BY rowid").fetchall(), actions)
    _convert_states(db)


def _statements(result: sqlite3.Row, actions: list[sqlite3.Row]) -> tuple[list[Facts], str | None]:
    """Those that give this result, and its verdict. The audit trail shows what came from an operator."""
    facts, value = json.loads(result["facts"]), result["value"]
    code = (facts["note"] or {}).get("code")
    given = {"origin": "migrated", **{name: result[name] for name in ("arrived", "sampled", "heat")}}
    if code in _TIME_NOTES:
        given["doubt"] = facts["note"]
    said = [given | {"kind": "value", "value": each} for each in (*facts["earlier"], value)]

    def by_operator(kind: str, time: int = result["arrived"], **more: object) -> None:
        said.append({"kind": kind, "origin": "operator", "arrived": time, **more})

    for action in actions:
        if action["kind"] == "move":
            by_operator("correct", action["time"], sampled=result["sampled"])
        elif action["kind"] != "accept" and action["value"] == value:
            by_operator("correct", action["time"], value=value)
    last = max([result["arrived"], *(action["time"] for action in actions)])
    if result["state"] == "rejected" and code == "cancelled":
        return [*(each for each in said if each["origin"] != "operator"), given | {"kind": "cancel"}], "cancelled"
    if result["state"] == "rejected":
        by_operator("reject", last, value=value)
        return said, "rejected"
    if facts["accepted"] and any(action["kind"] == "accept" for action in actions):
        by_operator("accept", last, value=value)
        return said, "accepted"
    return said, None


def _insert(db: sqlite3.Connection, lab: str, statement: Facts) -> None:
    sampled = statement.get("sampled")
    db.execute(
        "INSERT INTO statements (lab, sample, origin, sampled, stamp, heat, facts) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [lab, statement["sample"], statement["origin"], sampled, sampled, statement.get("heat"), json.dumps(statement)],
    )


def _convert_inbox(db: sqlite3.Connection, rows: list[sqlite3.Row], actions: dict[Any, list[sqlite3.Row]]) -> None:
    for place, row in enumerate(rows):
        note = json.loads(row["facts"]).get("note") or {}
        statement = {name: row[name] for name in ("arrived", "sampled", "value", "heat")} | {
            "kind": "cancel" if note.get("code") == "cancelled" else "value",
            "origin": "migrated",
            "doubt": note if note.get("code") in _TIME_NOTES else None,
            "is_echo": bool(row["replayed"]),
        }
        if any(each["time"] == row["arrived"] for each in actions[row["sensor"], row["heat"] or row["sampled"]]):
            statement |= {"kind": "correct", "origin": "operator"}
        db.execute("INSERT INTO inbox VALUES (?, ?, ?, ?)", [row["sensor"], row["lab"], place, json.dumps(statement)])
    db.execute("DROP TABLE old_inbox")


def _convert_states(db: sqlite3.Connection) -> None:
    """Heats were kept by id, which lost the earlier ones of a counter that wraps. Their results still name them."""
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM statements").fetchone()
    for sensor, text in db.execute("SELECT sensor, state FROM sensors").fetchall():
        state = json.loads(text)
        heats = {(start, heat) for heat, start in state.get("heats", {}).items()}
        paired = "SELECT sampled, heat FROM results WHERE sensor = ? AND heat IS NOT NULL AND length(profiles) > 0"
        heats.update(map(tuple, db.execute(paired, [sensor]) if heats else ()))
        state["heats"] = sorted(heats)[-2000:]
        state["ledger"] = state.get("ledger", {}) | {"read_up_to": last}
        db.execute("UPDATE sensors SET state = ? WHERE sensor = ?", [json.dumps(state), sensor])
