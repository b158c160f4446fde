"""Runs a handler in a unit test, with no engine and no Postgres."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import http
from ._event import Event
from ._handler import Handler
from ._host import Conflict, Headers, connect
from ._json import dumps, loads
from ._transaction import Transaction


@dataclass
class Fake:
    """Stands in for the engine, and records what the handler asks of it."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    answers: list[list[dict[str, Any]]] = field(default_factory=list)
    """The rows of each statement in turn. After those, a query finds none and `execute` one."""
    serve: Callable[[str, str, bytes], http.Response] | None = None
    """Answers outside calls, given the method, the URL and the body."""

    upserts: list[tuple[str, dict[str, Any]]] = field(default_factory=list, init=False)
    """Each table, with the row's columns."""
    statements: list[tuple[str, list[Any]]] = field(default_factory=list, init=False)

    def run(self, handler: Handler, json: str, *, type: str | None = None) -> None:
        """Raises what the handler raises. The event's id and type are the JSON's own."""
        payload = loads(json)
        own = payload if isinstance(payload, dict) else {}
        event = Event[Any]("test", str(own.get("id", "test")), type or own.get("type", ""), json)
        connect(_Host(self, json))
        try:
            if handler.check:
                handler.check()
            handler(event, Transaction())
        finally:
            connect(None)


@dataclass
class _Host:
    fake: Fake
    body: str

    def raw_body(self) -> bytes:
        return self.body.encode()

    def headers(self) -> Headers:
        return [(name.lower(), value.encode()) for name, value in self.fake.headers.items()]

    def attribute(self, name: str) -> str | None:
        return {"attempt": "1", "replay": "false", "idempotency-key": "test"}.get(name)

    def settings(self) -> str:
        return dumps(self.fake.settings)

    def upsert(
        self, table: str, key: Mapping[str, Any], values: Mapping[str, Any], conflict: Conflict
    ) -> None:
        self.fake.upserts.append((table, {**key, **values}))

    def execute(self, sql: str, params: Sequence[Any]) -> int:
        answered = bool(self.fake.answers)
        rows = self.query(sql, params)
        return len(rows) if answered else 1

    def query(self, sql: str, params: Sequence[Any]) -> list[dict[str, Any]]:
        self.fake.statements.append((sql, list(params)))
        return self.fake.answers.pop(0) if self.fake.answers else []

    def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers, bytes]:
        if self.fake.serve is None:
            raise http.Error("a test makes no outside call; give the fake a `serve`")
        answer = self.fake.serve(method, url, body)
        fields = [(name.lower(), value.encode()) for name, value in answer.headers.items()]
        return answer.status, fields, answer.content
