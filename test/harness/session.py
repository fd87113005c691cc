"""One connection to one server."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg2
from psycopg2.extensions import TRANSACTION_STATUS_INERROR, quote_ident

Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any] | None


class Session:
    """An autocommit connection: a transaction starts with an explicit BEGIN."""

    def __init__(self, **conninfo: Any) -> None:
        self.connection: Any = psycopg2.connect(**conninfo)
        self.connection.autocommit = True

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def execute(self, sql: str, parameters: Parameters = None) -> list[Row]:
        """Run statements and return the last one's rows, if it has any."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor) if cursor.description is not None else []

    def value(self, sql: str, parameters: Parameters = None) -> Any:
        """The only column of the only row."""
        [(value,)] = self.execute(sql, parameters)
        return value

    def quote(self, name: str) -> str:
        return str(quote_ident(name, self.connection))

    def take_notices(self) -> list[str]:
        """The messages received since the last call."""
        notices, self.connection.notices = self.connection.notices, []
        return list(notices)

    def set(self, settings: Mapping[str, object]) -> None:
        for name, value in settings.items():
            self.execute("SELECT set_config(%s, %s, false)", [name, str(value)])

    @contextmanager
    def settings(self, settings: Mapping[str, object]) -> Iterator[None]:
        """Change settings for the length of a `with` block."""
        before = {name: self.value(f"SHOW {name}") for name in settings}
        self.set(settings)
        try:
            yield
        finally:
            # A failed transaction takes no command, and its rollback undoes them.
            status = self.connection.get_transaction_status()
            if not self.connection.closed and status != TRANSACTION_STATUS_INERROR:
                self.set(before)
