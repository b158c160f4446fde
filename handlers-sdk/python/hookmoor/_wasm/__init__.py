"""The module's entry point. The build imports it, and takes a snapshot of the interpreter."""

# A built module has no files, so it can import only what it holds. These are imported on first use.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import encodings.ascii
import encodings.cp1252
import encodings.idna
import encodings.latin_1
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401
import gc
import importlib
import io
import logging
import math
import random
import re
import sys
import traceback
from typing import cast

import hookmoor
from componentize_py_types import Err
from hookmoor._host import connect
from wit_world import exports
from wit_world.exports import handler as wit
from wit_world.imports import context

from .engine import Engine

_MOST_FRAMES = 12
_LONGEST_MESSAGE = 1000
_LONGEST_DELAY = 2**32 - 1


def _find_handler() -> hookmoor.Handler:
    members = vars(importlib.import_module("handler")).values()
    found = {member for member in members if isinstance(member, hookmoor.Handler)}
    if len(found) != 1:
        raise ImportError(f"handler.py has {len(found)} functions marked @handler; mark one")
    return found.pop()


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = context.Level(min(max(record.levelno // 10 - 1, 0), context.Level.ERROR.value))
        context.log(level, _text(self.format(record)))


def _text(words: object) -> str:
    """The contract's strings cannot hold a lone surrogate."""
    return str(words).encode(errors="replace").decode()


def _explain(error: BaseException) -> str:
    """The message, then the frames from the innermost out, so that clipping loses the least."""
    lines = [f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]]
    if isinstance(error, ModuleNotFoundError):
        lines[0] += "; import it at the top of a file, so that the build takes it in"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        # The build mounts each folder under a number.
        file = re.sub(r"^/\w+/", "", frame.f_code.co_filename)
        place = f"  at {frame.f_code.co_qualname} ({file}:{line})"
        if not file.startswith("hookmoor/") and place not in lines and len(lines) <= _MOST_FRAMES:
            lines.append(place)
    if cause := error.__cause__:
        lines.append(f"caused by {type(cause).__name__}: {cause}")
    return _text("\n".join(lines))


class Handler(exports.Handler):
    awake = False

    def wake(self) -> None:
        """Undoes what the snapshot would make the same in every instance."""
        if Handler.awake:
            return
        Handler.awake = True
        random.seed()
        logging.root.handlers = [_Log()]
        connect(Engine())

    def check(self) -> None:
        self.wake()
        try:
            if _handler.check:
                _handler.check()
        except (hookmoor.Retry, hookmoor.Reject) as refusal:
            raise Err(_text(refusal)) from None
        except BaseException as error:
            raise Err(_explain(error)) from None

    def handle(self, event: wit.Event) -> wit.Outcome:
        self.wake()
        try:
            _handler(
                hookmoor.Event(event.source, event.id, event.kind, event.json),
                hookmoor.Transaction(),
            )
        except hookmoor.Skip as skip:
            return wit.Outcome_Skip(_text(skip))
        except hookmoor.Reject as reject:
            return wit.Outcome_Reject(_text(reject))
        except hookmoor.Retry as retry:
            after = None
            if retry.after is not None:
                after = min(max(math.ceil(retry.after.total_seconds()), 0), _LONGEST_DELAY)
            return wit.Outcome_Retry(wit.Retry(_text(retry), after))
        except BaseException as error:
            return wit.Outcome_Retry(wit.Retry(_explain(error), None))
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
        return wit.Outcome_Done()


cast("io.TextIOWrapper", sys.stdout).reconfigure(line_buffering=True)
# Cached bytecode is judged by whole seconds, so it would hide a quick second save.
sys.dont_write_bytecode = True
logging.root.setLevel(logging.INFO)
_handler = _find_handler()
# A collection would write to every page of the snapshot, and so copy it for each instance.
gc.freeze()
