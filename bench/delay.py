"""A proxy that makes Postgres seem far away."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from urllib.parse import urlsplit


@contextmanager
def delayed(url: str, seconds_each_way: float) -> Iterator[str]:
    """Yields a URL for the same database."""
    port = urlsplit(url).port
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept() -> None:
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                relay(near, far, seconds_each_way)
                relay(far, near, seconds_each_way)

        alongside(accept)
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")


def relay(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Each piece is held for `delay` from when it came, so a long message is delayed only once."""
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def read() -> None:
        try:
            while piece := source.recv(1 << 18):
                on_the_way.put((time.monotonic() + delay, piece))
        finally:
            on_the_way.put((0, b""))

    def write() -> None:
        while (next_up := on_the_way.get())[1]:
            time.sleep(max(0, next_up[0] - time.monotonic()))
            sink.sendall(next_up[1])
        sink.shutdown(socket.SHUT_WR)

    alongside(read)
    alongside(write)


def alongside(work: Callable[[], None]) -> None:
    def until_closed() -> None:
        with suppress(OSError):
            work()

    threading.Thread(target=until_closed, daemon=True).start()
