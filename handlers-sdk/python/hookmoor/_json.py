"""JSON whose numbers keep every digit."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

loads = json.JSONDecoder(parse_float=Decimal).decode
_plain = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


@dataclasses.dataclass(frozen=True)
class Json:
    """Makes any value JSON for Postgres. A dict, list or dataclass is JSON without it."""

    value: Any


def dumps(value: object) -> str:
    match value:
        case str() | int() | float() | None:
            return _plain(value)
        case Decimal() if value.is_finite():
            return str(value)
        case dict() | Mapping():
            members = (f"{_plain(str(key))}:{dumps(item)}" for key, item in value.items())
            return "{" + ",".join(members) + "}"
        case list() | tuple():
            return "[" + ",".join(map(dumps, value)) + "]"
        case Json() | Enum():
            return dumps(value.value)
        case date() | time():
            return _plain(value.isoformat())
        case UUID():
            return _plain(str(value))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return dumps({key_of(field.name): getattr(value, field.name) for field in fields})
    raise TypeError(f"a {type(value).__name__} cannot be stored or sent; convert it to str first")


def key_of(field: str) -> str:
    """A trailing underscore lets a keyword be a field, as in `from_`."""
    return field.removesuffix("_")
