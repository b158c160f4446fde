from typing import Any

from hookmoor import Event, Transaction, handler


@handler
def handle(event: Event[Any], tx: Transaction) -> None:
    """For a typed payload, put a dataclass in place of `Any`."""
    print("got", event.type)
    # tx.upsert("events", {"id": event.id}, {"type": event.type})
