"""Calls to the hosts that the handler's `allow_hosts` lists. They happen at least once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict, TypeVar, Unpack, cast
from urllib.parse import urlencode

from ._host import host
from ._json import dumps, loads
from ._shape import reader

T = TypeVar("T")


class Error(OSError):
    """There was no answer, or `raise_for_status` did not like it."""


@dataclass
class Response:
    status: int
    content: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    """Names are in lower case."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return loads(self.text)

    def parse(self, kind: type[T]) -> T:
        """Reads the JSON as a payload is read."""
        return cast("T", reader(kind)(self.json()))

    def raise_for_status(self) -> Self:
        if not self.ok:
            raise Error(f"the answer was {self.status}")
        return self


class Options(TypedDict, total=False):
    params: Mapping[str, Any]
    headers: Mapping[str, str]
    json: Any
    data: bytes | str | Mapping[str, Any]
    """A mapping is sent as a form."""


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)}; use params, headers, json or data")
    if params := options.get("params"):
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    headers = {name.lower(): value for name, value in options.get("headers", {}).items()}
    body = options.get("data", b"")
    if "json" in options:
        body = dumps(options["json"])
        headers.setdefault("content-type", "application/json")
    elif isinstance(body, Mapping):
        body = urlencode(body, doseq=True)
        headers.setdefault("content-type", "application/x-www-form-urlencoded")

    status, answered, content = host().send(
        method.upper(),
        url,
        [(name, value.encode()) for name, value in headers.items()],
        body.encode() if isinstance(body, str) else body,
    )
    return Response(status, content, {name: value.decode("latin-1") for name, value in answered})


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


def put(url: str, **options: Unpack[Options]) -> Response:
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[Options]) -> Response:
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[Options]) -> Response:
    return request("DELETE", url, **options)
