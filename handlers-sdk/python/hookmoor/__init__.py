"""Write Hookmoor handlers in Python.

    @handler
    def record_refund(event: Event[Refund], tx: Transaction) -> None:
        refund = event.payload
        tx.execute("UPDATE orders SET owed = owed - $2 WHERE id = $1", refund.order, refund.cents)

The engine owns the transaction: writes last only if the handler returns, and then exactly once.
A handler may run more than once for an event, so keep nothing but caches between calls.
"""

from . import http
from ._errors import Reject, Retry, Skip, SqlError
from ._event import Event, settings
from ._handler import Handler, handler
from ._json import Json
from ._transaction import Transaction

__all__ = [
    "Event",
    "Handler",
    "Json",
    "Reject",
    "Retry",
    "Skip",
    "SqlError",
    "Transaction",
    "handler",
    "http",
    "settings",
]
