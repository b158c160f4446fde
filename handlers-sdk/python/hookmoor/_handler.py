"""`@handler`."""

import inspect
from collections.abc import Callable
from typing import Any, get_args, get_type_hints, overload

from ._event import Event
from ._shape import reader
from ._transaction import Transaction

Function = Callable[[Event[Any], Transaction], object]
Check = Callable[[], object]


class Handler:
    """A function that `@handler` has marked."""

    def __init__(self, function: Function, check: Check | None) -> None:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError("a handler is a plain function; remove `async` and `yield`")
        event = next(iter(inspect.signature(function).parameters), "")
        (self._payload,) = get_args(get_type_hints(function).get(event)) or (Any,)
        self._function = function
        self.check = check
        # A type that cannot be read fails the build, and not the first event.
        reader(self._payload)

    def __call__(self, event: Event[Any], tx: Transaction) -> None:
        if self._payload is not Any:
            event.payload = event.parse(self._payload)
        ending = self._function(event, tx)
        if isinstance(ending, Exception):
            raise ending


@overload
def handler(function: Function, /) -> Handler: ...
@overload
def handler(*, check: Check) -> Callable[[Function], Handler]: ...
def handler(
    function: Function | None = None, /, *, check: Check | None = None
) -> Handler | Callable[[Function], Handler]:
    """Makes a function of `handler.py` the module's handler.

    `check` runs before the module or its settings go live. An exception from it refuses them.
    """
    if function is None:
        return lambda function: Handler(function, check)
    return Handler(function, check)
