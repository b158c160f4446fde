"""Reads parsed JSON, or a row, as an annotated type."""

import dataclasses
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

from ._json import key_of

Reader = Callable[[Any], Any]


class Mismatch(ValueError):
    """Names the place and the type, and never the value, which may be private."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(f"`{place.lstrip('.')}` {problem}" if place else f"it {problem}")
        self.problem = problem
        self.place = place

    def within(self, step: str) -> "Mismatch":
        return Mismatch(self.problem, step + self.place)


def _moment(value: str | int | Decimal) -> datetime:
    if isinstance(value, str):
        return datetime.fromisoformat(value)
    return datetime.fromtimestamp(float(value), UTC)


def _scalar(name: str, accepted: tuple[type, ...], convert: Reader) -> Reader:
    def read(value: Any) -> Any:
        try:
            if type(value) in accepted:
                return convert(value)
        except (ValueError, ArithmeticError, OSError):
            pass
        raise Mismatch(f"is not {name}")

    return read


_readers: dict[Any, Reader] = {
    Any: lambda value: value,
    object: lambda value: value,
    NoneType: _scalar("null", (NoneType,), lambda _: None),
    str: _scalar("a string", (str,), str),
    int: _scalar("an integer", (int,), int),
    bool: _scalar("a boolean", (bool,), bool),
    bytes: _scalar("bytes", (bytes,), bytes),
    float: _scalar("a number", (int, float, Decimal), float),
    Decimal: _scalar("a decimal", (int, str, Decimal), Decimal),
    datetime: _scalar("an ISO 8601 or Unix time", (str, int, Decimal), _moment),
    date: _scalar("a date", (str,), date.fromisoformat),
    UUID: _scalar("a UUID", (str,), UUID),
}


def reader(kind: Any) -> Reader:
    if kind not in _readers:
        # A type that holds itself finds this one.
        _readers[kind] = lambda value: _readers[kind](value)
        try:
            _readers[kind] = _build(kind)
        except Exception:
            del _readers[kind]
            raise
    return _readers[kind]


def _build(kind: Any) -> Reader:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return _either([reader(one) for one in arguments if one is not NoneType], _nullable(kind))
    if origin is Literal:
        return _choice({choice: choice for choice in arguments})
    if origin is list:
        return _list(reader(arguments[0] if arguments else Any))
    if origin is dict:
        return _dict(reader(arguments[1] if arguments else Any))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _choice({member.value: member for member in kind})
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields, unset = dataclasses.fields(kind), (dataclasses.MISSING, dataclasses.MISSING)
        defaulted = {it.name for it in fields if (it.default, it.default_factory) != unset}
        return _record(kind, {it.name: key_of(it.name) for it in fields if it.init}, defaulted)
    if is_typeddict(kind):
        return _record(kind, {name: name for name in kind.__annotations__}, kind.__optional_keys__)
    raise TypeError(f"JSON cannot be read as {kind}; use a dataclass, or Any")


def _nullable(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind)


def _either(readers: list[Reader], nullable: bool) -> Reader:
    def read(value: Any) -> Any:
        if value is None and nullable:
            return None
        for attempt in readers[:-1]:
            try:
                return attempt(value)
            except Mismatch:
                continue
        return readers[-1](value)

    return read


def _choice(choices: dict[Any, Any]) -> Reader:
    def read(value: Any) -> Any:
        if isinstance(value, dict | list) or value not in choices:
            raise Mismatch(f"is none of {list(choices)}")
        return choices[value]

    return read


def _at(step: str, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except Mismatch as mismatch:
        raise mismatch.within(step) from None


def _list(item: Reader) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is not list:
            raise Mismatch("is not an array")
        return [_at(f"[{index}]", item, one) for index, one in enumerate(value)]

    return read


def _dict(item: Reader) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is not dict:
            raise Mismatch("is not an object")
        return {key: _at(f".{key}", item, one) for key, one in value.items()}

    return read


def _record(kind: Any, keys: dict[str, str], defaulted: set[str]) -> Reader:
    hints = get_type_hints(kind)
    fields = [(name, key, f".{key}", reader(hints[name])) for name, key in keys.items()]

    def read(value: Any) -> Any:
        if type(value) is not dict:
            raise Mismatch("is not an object")
        found = {}
        for name, key, step, field in fields:
            if key in value:
                found[name] = _at(step, field, value[key])
            elif name not in defaulted:
                if not _nullable(hints[name]):
                    raise Mismatch("is missing", step)
                found[name] = None
        return kind(**found)

    return read
