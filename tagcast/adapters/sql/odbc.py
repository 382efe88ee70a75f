"""SQLAlchemy's dialect for SQL Server, made to serve any ODBC source, such as PI's or IP.21's."""

import re
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mssql.pyodbc import MSDialect_pyodbc


class AnyOdbcDialect(MSDialect_pyodbc):
    """Asks SQL Server's own questions only of SQL Server, and takes a password beside `odbc_connect`."""

    supports_statement_cache = True

    def initialize(self, connection: sa.Connection) -> None:
        product = connection.connection.getinfo(self.loaded_dbapi.SQL_DBMS_NAME)
        if "SQL Server" in product:
            super().initialize(connection)  # type: ignore[no-untyped-call]

    def create_connect_args(self, url: sa.URL) -> Any:
        (text,), options = super().create_connect_args(url)
        if "odbc_connect" in url.query:
            for key, value in (("UID", url.username), ("PWD", url.password)):
                if value:
                    text = f"{text.rstrip(';')};{key}={_quoted(value)}"
        return (text,), options


def _quoted(value: str) -> str:
    """Only where needed, since not every driver understands braces."""
    return value if re.fullmatch(r"[\w.#$-]+", value) else "{" + value.replace("}", "}}") + "}"
