"""The numbered steps that make a store. A new store takes them all; one from an older release takes those it lacks.

A step that has been released never changes, and depends on no other code of tagcast, which may.
"""

import sqlite3
from collections.abc import Callable
from importlib.resources import files

from tagcast.store.migrations import facts_by_name, statements

Step = Callable[[sqlite3.Connection], None]


def _script(name: str) -> Step:
    def run(db: sqlite3.Connection) -> None:
        # `executescript` would end the step's transaction.
        for statement in files(__package__).joinpath(name).read_text("utf-8").split(";\n"):
            db.execute(statement)

    return run


def _statements(db: sqlite3.Connection) -> None:
    _script("0005_statements.sql")(db)
    statements.run(db)


# A store of version N has taken the first N.
STEPS: list[Step] = [
    _script("0001_tables.sql"),
    _script("0002_codes_and_bands.sql"),
    facts_by_name.run,
    _script("0004_configs_and_imports.sql"),
    _statements,
]
