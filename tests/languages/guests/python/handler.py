"""The conformance cases. An event's type names one."""

import logging
import random
import time
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from hookmoor import Event, Reject, Retry, Skip, SqlError, Transaction, handler, http, settings


@dataclass
class Settings:
    greeting: str


@dataclass
class Exact:
    big: int
    price: Decimal
    note: str | None
    document: Any


@dataclass
class Versioned:
    version: int


@dataclass
class Call:
    url: str


def check() -> None:
    if not settings(Settings).greeting:
        raise Reject("the greeting is empty")


def explode(id: str) -> None:
    raise LookupError(f"no customer for {id}")  # the failing line


@handler(check=check)
def conform(event: Event[Any], tx: Transaction) -> None:
    def see(*values: object) -> None:
        tx.upsert("seen", {}, {"id": event.id, "value": " ".join(map(str, values))}, keep=True)

    tx.upsert("effects", {}, {"id": event.id}, keep=True)
    match event.type:
        case "exact":
            tx.upsert("exact", {"id": event.id}, vars(event.parse(Exact)))
            [row] = tx.query_as(Exact, "SELECT * FROM exact WHERE id = $1", event.id)
            copy = (f"{event.id} again", row.big - 1, row.price, row.note, row.document)
            see(tx.execute("INSERT INTO exact VALUES ($1, $2, $3, $4, $5)", *copy))
        case "values":
            [found] = tx.query("SELECT flag, ratio, bytes, absent, at FROM kinds")
            tx.execute("INSERT INTO kinds VALUES ($1, $2, $3, $4, $5)", *found.values())
        case "versioned":
            values = vars(event.parse(Versioned))
            tx.upsert("versions", {"rule": "keep"}, values, keep=True)
            tx.upsert("versions", {"rule": "replace"}, values)
            tx.upsert("versions", {"rule": "unless older"}, values, unless_older=["version"])
        case "context":
            greeting, attempt = settings(Settings).greeting, event.attribute("attempt")
            see(event.source, greeting, event.header("X-Note"), attempt, len(event.raw_body()))
        case "fresh":
            see(random.getrandbits(48), int(time.time()))
        case "print":
            print("printed", 1)
            logging.warning("logged")
            print("unfinished", end="")
        case "skip":
            raise Skip("not ours")
        case "retry":
            raise Retry("not yet")
        case "later":
            raise Retry("in an hour", after=timedelta(hours=1))
        case "reject":
            raise Reject("never")
        case "panic":
            explode(event.id)
        case "violation":
            try:
                tx.execute("INSERT INTO versions VALUES ('twice', 1), ('twice', 2)")
            except SqlError as error:
                raise Reject(f"class {error.code[:2]} on {error.constraint}") from error
        case "call":
            url = event.parse(Call).url
            answer = http.post(url, data="x" * 10_000, headers={"X-Note": "asked"})
            see(answer.status, answer.headers["x-note"], len(answer.text))
