"""Runs the user's query, and gives its result as rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tagcast.adapters.polling import Row, as_label
from tagcast.adapters.sql.cells import is_good, read_time, read_value
from tagcast.config.kinds.sql import SqlConnection
from tagcast.errors import UserError
from tagcast.times import SECOND, to_datetime

MAX_ROWS = 1_000_000  # of one query
_NEEDED, _OPTIONAL = ("tag", "time", "value"), ("heat", "quality", "reported")
_EXTRAS = {"psycopg": "postgres", "pyodbc": "sqlserver"}
_TABLES_SHOWN = 12


class Database:
    """A `RowSource`. Each query has a session of its own, which is rolled back, so no broken one is ever reused."""

    give_up_after = 600.0

    def __init__(self, config: SqlConnection) -> None:
        self.faults: dict[str, str] = {}
        self._where, self._zone = config.location, config.timezone
        self._password = config.password.reveal() if config.password else None
        self._query = sa.text(config.query)
        parameters = set(self._query.compile().params)
        if unknown := sorted(parameters - {"since"}):
            raise UserError(f"query: :{unknown[0]} is no known parameter; only :since is. Write a plain colon as \\:")
        self._takes_since = bool(parameters)
        try:
            self._url = sa.make_url(config.url).set(password=self._password)
            self._engine = sa.create_engine(self._url, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError as error:
            extra = _EXTRAS.get(self._url.get_driver_name())
            remedy = f'pip install ".[{extra}]"' if extra else "install it with pip"
            raise UserError(f"{self._where} needs a driver ({error}): {remedy}") from None
        except (sa.exc.ArgumentError, ValueError) as error:
            raise UserError(f"url: {self._without_password(error)}") from None

    def fetch(self, since: int) -> list[Row]:
        query = self._query.bindparams(since=self._moment(since)) if self._takes_since else self._query
        with self._session() as session:
            result = session.execution_options(stream_results=True).execute(query)
            names = [name.lower() for name in result.keys()]  # noqa: SIM118
            if missing := [name for name in _NEEDED if name not in names]:
                raise UserError(f"the query has no column {missing[0]} among {', '.join(names)}; name one with `as`")
            records = result.fetchmany(MAX_ROWS + 1)
        if len(records) > MAX_ROWS:
            raise UserError(f"the query returns over {MAX_ROWS:,} rows; select fewer tags, or shorten look_back")
        return self._rows(records, [names.index(name) if name in names else None for name in _NEEDED + _OPTIONAL])

    def describe_tables(self) -> str:
        """The first tables and views with their columns, to write a query from."""
        with self._session() as session:
            found = sa.inspect(session)
            tables = sorted(found.get_table_names() + found.get_view_names())[:_TABLES_SHOWN]
            return "; ".join(f"{name} ({', '.join(c['name'] for c in found.get_columns(name))})" for name in tables)

    def _moment(self, since: int) -> datetime:
        """With `timezone`, the column may hold local times or UTC. The earlier reading misses no row of either."""
        moment = to_datetime(since - since % SECOND)
        if self._zone is None:
            return moment
        return min(moment.replace(tzinfo=None), moment.astimezone(self._zone).replace(tzinfo=None))

    @contextmanager
    def _session(self) -> Iterator[sa.Connection]:
        file = self._url.database if self._url.get_backend_name() == "sqlite" else None
        if file and not file.startswith("file:") and not Path(file).is_file():  # SQLite would create it
            raise UserError(f"there is no database file {file}")
        doing = f"cannot connect to {self._where}"
        try:
            with self._engine.connect() as session:
                doing = "the query failed"
                yield session
        except sa.exc.SQLAlchemyError as error:
            raise UserError(f"{doing}: {self._without_password(getattr(error, 'orig', None) or error)}") from None

    def _without_password(self, error: BaseException) -> str:
        text = str(error).replace(self._password, "***") if self._password else str(error)
        return " ".join(text.partition("\n")[0].split())[:300]

    def _rows(self, records: Sequence[Sequence[Any]], places: list[int | None]) -> list[Row]:
        rows, faults = [], {}
        for record in records:
            tag, time, value, heat, quality, reported = (None if at is None else record[at] for at in places)
            name = "" if tag is None else str(tag).strip()
            try:
                sampled, known = read_time(time, self._zone), read_time(reported, self._zone)
            except (ValueError, OverflowError):
                cells = " or ".join(repr(str(cell)[:40]) for cell in (time, reported) if cell is not None)
                faults[name] = f"a row of {name} has a time, {cells}, that is not like 2024-03-11 06:30:00"
                continue
            heat = as_label(read_value(heat)) or None
            sampled = known if sampled is None and heat else sampled  # a heat names its sample well enough
            if name and sampled is not None:
                row = Row(name, sampled, read_value(value), heat, known)
                rows.append(row if is_good(quality) else row._replace(value=math.nan, refused=row.value))
        self.faults = faults
        return rows
