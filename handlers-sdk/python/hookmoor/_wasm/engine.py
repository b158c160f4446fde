"""The real host: from Python's values to the contract's, and back."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from componentize_py_types import Err
from hookmoor import SqlError
from hookmoor._host import Conflict
from hookmoor._json import dumps, loads
from wit_world.imports import context, db

from .outside import send

T = TypeVar("T")


class Engine:
    raw_body = staticmethod(context.raw_body)
    headers = staticmethod(context.headers)
    attribute = staticmethod(context.attribute)
    settings = staticmethod(context.settings)
    send = staticmethod(send)

    def upsert(
        self, table: str, key: Mapping[str, Any], values: Mapping[str, Any], conflict: Conflict
    ) -> None:
        rule: db.OnConflict
        if isinstance(conflict, str):
            rule = db.OnConflict_Keep() if conflict == "keep" else db.OnConflict_Replace()
        else:
            rule = db.OnConflict_ReplaceUnlessOlder(list(conflict))
        db.upsert(table, _columns(key), _columns(values), rule)

    def execute(self, sql: str, params: Sequence[Any]) -> int:
        return _run(db.execute, sql, params)

    def query(self, sql: str, params: Sequence[Any]) -> list[dict[str, Any]]:
        rows = _run(db.query, sql, params)
        return [dict(zip(rows.columns, map(_read, row), strict=True)) for row in rows.values]


def _run(call: Callable[[str, list[db.Value]], T], sql: str, params: Sequence[Any]) -> T:
    try:
        return call(sql, [_value(param) for param in params])
    except Err as error:
        raise SqlError(error.value.code, error.value.message, error.value.constraint) from None


def _columns(columns: Mapping[str, Any]) -> list[db.Column]:
    return [db.Column(name, _value(value)) for name, value in columns.items()]


def _value(value: object) -> db.Value:
    match value:
        case Enum():
            return _value(value.value)
        case str():
            return db.Value_Text(value)
        case None:
            return db.Value_Null()
        case bool():
            return db.Value_Boolean(value)
        case int() if -(2**63) <= value < 2**63:
            return db.Value_Integer(value)
        case int() | Decimal() | UUID():
            return db.Value_Text(str(value))
        case float():
            return db.Value_Real(value)
        case date() | time():
            return db.Value_Text(value.isoformat())
        case timedelta():
            return db.Value_Text(f"{value.days} days {value.seconds}.{value.microseconds:06} s")
        case bytes() | bytearray() | memoryview():
            return db.Value_Bytes(bytes(value))
    return db.Value_Json(dumps(value))


def _read(value: db.Value) -> Any:
    if isinstance(value, db.Value_Null):
        return None
    return loads(value.value) if isinstance(value, db.Value_Json) else value.value
