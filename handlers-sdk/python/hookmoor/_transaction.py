"""Postgres, inside the transaction that the engine commits with the event's ledger row."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ._host import Conflict, host
from ._shape import reader

T = TypeVar("T")


class Transaction:
    """The event's transaction. Statements take their parameters as `$1`, `$2` and so on."""

    def upsert(
        self,
        table: str,
        key: Mapping[str, Any],
        values: Mapping[str, Any] | None = None,
        *,
        keep: bool = False,
        unless_older: Sequence[str] = (),
    ) -> None:
        """Writes a row, over any with its key. The engine merges many into one statement.

        With `keep`, a stored row stays. With `unless_older`, it stays if it is greater in those
        columns, compared in order.
        """
        if keep and unless_older:
            raise ValueError("give `keep` or `unless_older`, not both")
        version = [unless_older] if isinstance(unless_older, str) else list(unless_older)
        conflict: Conflict = "keep" if keep else version or "replace"
        host().upsert(table, key, values or {}, conflict)

    def execute(self, sql: str, *params: Any) -> int:
        """Runs one data statement now, and returns how many rows it changed."""
        return host().execute(sql, params)

    def query(self, sql: str, *params: Any) -> list[dict[str, Any]]:
        """Runs one data statement now. Its numeric, uuid and time columns come as `str`."""
        return host().query(sql, params)

    def query_as(self, row: type[T], sql: str, *params: Any) -> list[T]:
        """As `query`, with each row read as a dataclass: of `Decimal`, `datetime` and so on."""
        return list(map(reader(row), self.query(sql, *params)))
