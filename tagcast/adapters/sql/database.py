"""Runs the user's query, and gives its result as rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import registry

from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.polling import Row
from tagcast.adapters.sql.answer import AnswerReader, Record
from tagcast.adapters.sql.query import with_since
from tagcast.config.kinds.sql import SqlConnection
from tagcast.errors import UserError
from tagcast.times import DAY, MINUTE, SECOND, from_datetime, to_datetime

MAX_ROWS = 1_000_000  # of one query
_NEEDED = ("tag", "time", "value")
_EXTRAS = {"psycopg": "postgres", "any_odbc": "sqlserver"}
_TABLES_SHOWN = 12

registry.register("mssql.any_odbc", "tagcast.adapters.sql.odbc", "AnyOdbcDialect")


class Database:
    """A `RowSource`. Each query has a session of its own, which is rolled back, so no broken one is ever reused."""

    give_up_after = 600.0

    def __init__(self, config: SqlConnection, wanted: WantedNames) -> None:
        self._where, self._zone, self._query = config.location, config.timezone, config.query
        self._password = config.password.reveal() if config.password else None
        self._reader = AnswerReader(config, wanted)
        self._real_first: int | None = None  # a first row that has proved to be a sample
        with_since(config.query, datetime.now(UTC))  # a mistake in it is refused at once
        try:
            self._url = sa.make_url(config.url).set(password=self._password)
            if self._url.drivername in ("mssql", "mssql+pyodbc"):
                self._url = self._url.set(drivername="mssql+any_odbc")
            self._engine = sa.create_engine(self._url, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError as error:
            extra = _EXTRAS.get(self._url.get_driver_name())
            remedy = f'pip install ".[{extra}]"' if extra else "install it with pip"
            raise UserError(f"{self._where} needs a driver ({error}): {remedy}") from None
        except (sa.exc.ArgumentError, ValueError) as error:
            raise UserError(f"url: {self._without_password(error)}") from None

    @property
    def faults(self) -> dict[str, str]:
        return self._reader.faults

    def fetch(self, since: int) -> list[Row]:
        with self._session() as session:
            start = self._start(since, _prepare(session))
            records, has_quality = self._ask(session, start)
            opening = self._opening_time(session, start, records)
        return self._reader.read(records, opening, has_quality)

    def describe_tables(self) -> str:
        """The first tables and views with their columns, to write a query from."""
        with self._session() as session:
            found = sa.inspect(session)
            tables = sorted(found.get_table_names() + found.get_view_names())[:_TABLES_SHOWN]
            return "; ".join(f"{name} ({', '.join(c['name'] for c in found.get_columns(name))})" for name in tables)

    def _ask(self, session: sa.Connection, start: datetime) -> tuple[list[Record], bool]:
        """The query's rows, and whether they have a quality column."""
        result = session.execution_options(stream_results=True).execute(with_since(self._query, start))
        names = [name.lower() for name in result.keys()]  # noqa: SIM118
        missing = [name for name in _NEEDED if name not in names]
        if missing:
            raise UserError(f"the query has no column {missing[0]} among {', '.join(names)}; name one with `as`")
        records = result.fetchmany(MAX_ROWS + 1)
        if len(records) > MAX_ROWS:
            raise UserError(f"the query returns over {MAX_ROWS:,} rows; select fewer tags, or shorten look_back")
        places = [names.index(name) if name in names else None for name in Record._fields]
        return [
            Record(*[None if at is None else record[at] for at in places]) for record in records
        ], "quality" in names

    def _opening_time(self, session: sa.Connection, start: datetime, records: list[Record]) -> int:
        """The time, as written, under which a historian repeats the values from before the query's period.

        That is `:since`, unless the query shifts it or rounds it down. So where the labs' first row looks like such
        a time, the query runs again from earlier: a real sample stays, and the repeat moves along.
        """
        since = from_datetime(start.replace(tzinfo=UTC))
        first = min(self._reader.lab_stamps(records), default=since)
        is_shifted, is_rounded = (first - since) % MINUTE == 0, first % MINUTE == 0 and since - DAY < first < since
        if first in (since, self._real_first) or not (is_shifted or is_rounded):
            return since
        earlier = start - timedelta(milliseconds=SECOND + (0 if is_shifted else since - first))
        if first not in self._reader.lab_stamps(self._ask(session, earlier)[0]):
            return first
        self._real_first = first
        return since

    def _start(self, since: int, of_session: tzinfo) -> datetime:
        """What `:since` stands for. It lies just before `since`, so that no row that is wanted bears this time.

        With `timezone`, it has no zone, and may be read as local time, as UTC or in the session's zone. The earliest
        of these misses no row.
        """
        moment = to_datetime(max(since - since % SECOND - SECOND, 0))
        if self._zone is None:
            return moment
        return min(moment.astimezone(zone).replace(tzinfo=None) for zone in (UTC, self._zone, of_session))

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


def _prepare(session: sa.Connection) -> tzinfo:
    """Has PostgreSQL give its times as text, since one `infinity` would fail the query. Gives the session's zone."""
    if session.dialect.driver != "psycopg":
        return UTC
    from psycopg.types.string import TextLoader

    session.exec_driver_sql("set local datestyle = ISO")
    for kind in ("date", "timestamp", "timestamptz"):
        session.connection.adapters.register_loader(kind, TextLoader)
    zone: tzinfo = session.connection.driver_connection.info.timezone  # type: ignore[union-attr]
    return zone
