"""What the SDK needs of the engine. `_wasm` has the real one, and `testing` a fake."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

Conflict = Literal["keep", "replace"] | Sequence[str]
Headers = list[tuple[str, bytes]]


class Host(Protocol):
    def raw_body(self) -> bytes: ...
    def headers(self) -> Headers: ...
    def attribute(self, name: str) -> str | None: ...
    def settings(self) -> str: ...
    def upsert(
        self, table: str, key: Mapping[str, Any], values: Mapping[str, Any], conflict: Conflict
    ) -> None: ...
    def execute(self, sql: str, params: Sequence[Any]) -> int: ...
    def query(self, sql: str, params: Sequence[Any]) -> list[dict[str, Any]]: ...
    def send(
        self, method: str, url: str, headers: Headers, body: bytes
    ) -> tuple[int, Headers, bytes]: ...


_current: Host | None = None


def connect(host: Host | None) -> None:
    global _current
    _current = host


def host() -> Host:
    if _current is None:
        raise RuntimeError(
            "there is no engine yet, since top-level code runs at build time; "
            "move this call into the handler or its check"
        )
    return _current
