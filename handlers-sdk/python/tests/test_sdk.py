from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NotRequired, TypedDict

import pytest
from hookmoor import Event, Reject, Transaction, handler, http
from hookmoor.testing import Fake


class Kind(Enum):
    CARD = "card"


class Extra(TypedDict):
    mode: Literal["live", "test"]
    note: NotRequired[str]


@dataclass
class Line:
    price: Decimal
    kind: Kind | None
    parts: list["Line"] = field(default_factory=list)


@dataclass
class Order:
    from_: int | str
    at: datetime
    lines: list[Line]
    extra: Extra


def parse(json: str) -> Order:
    return Event[Any]("test", "1", "order", json).parse(Order)


def test_annotations_shape_the_payload() -> None:
    order = parse(
        '{"from": "me", "at": 1893553445, "extra": {"mode": "live"},'
        ' "lines": [{"price": 19.90, "kind": "card", "parts": [{"price": "0.10"}]}]}'
    )
    line = Line(Decimal("19.90"), Kind.CARD, [Line(Decimal("0.10"), None)])
    assert order == Order("me", datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), [line], {"mode": "live"})


@pytest.mark.parametrize(
    ("json", "reason"),
    [
        ("[]", "it is not an object"),
        ('{"from": true}', "`from` is not a string"),
        ('{"from": 1, "at": "soon"}', "`at` is not an ISO 8601 or Unix time"),
        ('{"from": 1, "at": 1, "lines": [{"price": 1}, {}]}', "`lines[1].price` is missing"),
        ('{"from": 1, "at": 1, "lines": [], "extra": {"mode": []}}', "`extra.mode` is none of"),
    ],
)
def test_a_mismatch_names_its_place(json: str, reason: str) -> None:
    with pytest.raises(Reject) as raised:
        parse(json)
    assert reason in str(raised.value)


def test_a_type_that_cannot_be_read_is_refused_at_once() -> None:
    def handle(event: Event[set[int]], tx: Transaction) -> None: ...

    with pytest.raises(TypeError, match="cannot be read as"):
        handler(handle)


def test_the_fake_answers_statements_and_calls() -> None:
    @handler
    def handle(event: Event[Any], tx: Transaction) -> None:
        [line] = tx.query_as(Line, "first")
        echo = http.post("https://api.example.com", json={"from": line.price}).raise_for_status()
        tx.execute("second", echo.json())

    fake = Fake(answers=[[{"price": "1.10"}]], serve=lambda _, __, body: http.Response(200, body))
    fake.run(handle, "{}")
    assert repr(fake.statements[1]) == "('second', [{'from': Decimal('1.10')}])"
