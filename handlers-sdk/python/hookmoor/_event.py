"""The event being handled, and the handler's settings."""

from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from ._errors import Reject, Retry
from ._host import host
from ._json import loads
from ._shape import Mismatch, reader

P = TypeVar("P")
T = TypeVar("T")


class Event(Generic[P]):
    """One event, with its JSON read as `P`. An event whose JSON does not fit `P` is rejected.

    Under `Event[Any]` the payload is plain dicts and lists, with a `Decimal` for each fraction.
    """

    def __init__(self, source: str, id: str, kind: str, json: str | None) -> None:
        self.source = source
        """The source's name in `hookmoor.toml`."""
        self.id = id
        """The provider's id, or a hash of the content where it gives none."""
        self.type = kind
        """Such as `payment_intent.succeeded` or `pull_request.closed`."""
        self.json = json
        """The JSON text, or None if the body is not JSON."""

    @cached_property
    def payload(self) -> P:
        return cast("P", None if self.json is None else loads(self.json))

    def parse(self, kind: "type[T]") -> T:
        """Reads the JSON as `kind`. A mismatch rejects the event, since no retry would mend it."""
        if self.json is None:
            raise Reject("the body is not JSON; read it with `event.raw_body()`")
        try:
            return cast("T", reader(kind)(loads(self.json)))
        except Mismatch as mismatch:
            raise Reject(f"the payload does not fit the handler's type: {mismatch}") from None

    def raw_body(self) -> bytes:
        """The whole request body as it arrived."""
        return host().raw_body()

    def header(self, name: str) -> str | None:
        """The first header of that name. Credentials are never stored, so they give None."""
        values = (value for other, value in host().headers() if other == name.lower())
        return next((value.decode("latin-1") for value in values), None)

    def attribute(self, name: str) -> str | None:
        """provider, handler, attempt, received-at, occurred-at, replay or idempotency-key."""
        return host().attribute(name)


def settings(kind: type[T]) -> T:
    """The handler's `settings` table from `hookmoor.toml`, as a dataclass or a `dict`."""
    table: Any = loads(host().settings())
    try:
        return cast("T", reader(kind)(table))
    except Mismatch as mismatch:
        raise Retry(f"bad `settings`: {mismatch}") from None
