"""The ways for a handler to end, other than by returning. None of them lets a write commit."""

from datetime import timedelta


class Skip(Exception):
    """The event needs nothing."""


class Reject(Exception):
    """The event goes to the dead letters at once."""


class Retry(Exception):
    """Tries again, on the handler's schedule or `after` a delay. So does any other exception."""

    def __init__(self, reason: str, *, after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.after = after


class SqlError(Exception):
    """A failed statement. The attempt is over: all later calls fail, and nothing commits."""

    def __init__(self, code: str, message: str, constraint: str | None = None) -> None:
        super().__init__(f"{message} (SQLSTATE {code})")
        self.code = code
        self.constraint = constraint
