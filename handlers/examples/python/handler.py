from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hookmoor import Event, Reject, Transaction, handler


@dataclass
class Intent:
    id: str
    amount: int
    currency: str
    customer: str | None
    metadata: dict[str, Any]


@dataclass
class Data:
    object: Intent


@dataclass
class Payment:
    created: datetime
    data: Data


@handler
def record_payment(event: Event[Payment], tx: Transaction) -> None:
    intent = event.payload.data.object
    if intent.amount < 0:
        raise Reject("the amount is negative")
    row = {
        "payment_intent_id": intent.id,
        "amount_cents": intent.amount,
        "currency": intent.currency,
        "customer_id": intent.customer,
        "metadata": intent.metadata,
        "event_timestamp": event.payload.created,
    }
    tx.upsert("payment_events", {"event_id": event.id}, row, keep=True)
