import sqlite3
from contextlib import closing

import pytest

from tests.support.postgres import PASSWORD, Postgres

QUERY = (
    "select component as tag, sampled as time, result as value, status as quality from results where sampled >= :since"
)


class Lims:
    """A table of results in either database. `keys` are those of its connection."""

    def __init__(self, execute, **keys):
        self.execute, self.keys = execute, {"kind": "sql", "query": QUERY, "poll": "50ms", "timezone": "UTC"} | keys
        execute("drop table if exists results")
        execute("create table results (component char(12), sampled timestamp, result numeric, status text)")

    def add(self, name, moment, value, status="Approved"):
        self.execute(f"insert into results values ('{name}', '{moment:%Y-%m-%d %H:%M:%S}', {value}, '{status}')")


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_lims(postgres, monkeypatch):
    postgres.start()
    monkeypatch.setenv("LIMS_PASSWORD", PASSWORD)
    return Lims(postgres.execute, url=postgres.url, password={"env": "LIMS_PASSWORD"})


@pytest.fixture
def sqlite_lims(tmp_path):
    def execute(statement):
        with closing(sqlite3.connect(tmp_path / "lims.db", timeout=30)) as session, session:
            session.execute(statement)

    return Lims(execute, url=f"sqlite:///{tmp_path / 'lims.db'}")


@pytest.fixture(params=["sqlite_lims", "postgres_lims"])
def lims(request):
    return request.getfixturevalue(request.param)
