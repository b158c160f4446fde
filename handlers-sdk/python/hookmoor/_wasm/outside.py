"""One request and its answer, through wasi:http."""

import re
from contextlib import suppress
from urllib.parse import quote, urlsplit

from componentize_py_types import Err, Ok
from hookmoor._host import Headers
from hookmoor.http import Error
from wit_world.imports import outgoing_handler, streams, types

_MOST_WRITTEN_AT_ONCE = 4096
_MOST_READ_AT_ONCE = 1 << 16


def send(method: str, url: str, headers: Headers, body: bytes) -> tuple[int, Headers, bytes]:
    if body or method in ("POST", "PUT", "PATCH"):
        others = (header for header in headers if header[0] != "content-length")
        headers = [*others, ("content-length", b"%d" % len(body))]
    try:
        request = _request(method, url, headers)
        outgoing = request.body()
        with outgoing_handler.handle(request, None) as pending:
            # If the call fails while the body is going out, its answer has the reason.
            with suppress(Err):
                _write(outgoing, body)
            with _wait(pending) as response, response.headers() as fields:
                return response.status(), fields.entries(), _read(response)
    except Err as error:
        raise Error(f"the call to {urlsplit(url).hostname} failed: {_words(error.value)}") from None


def _request(method: str, url: str, headers: Headers) -> types.OutgoingRequest:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise ValueError("the URL must begin with http:// or https://")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    request = types.OutgoingRequest(types.Fields.from_list(headers))
    request.set_method(types.Method_Other(method))
    request.set_scheme(types.Scheme_Http() if parts.scheme == "http" else types.Scheme_Https())
    request.set_authority(parts.netloc)
    request.set_path_with_query(quote(target, safe="%/?:@!$&'()*+,;=[]"))
    return request


def _write(outgoing: types.OutgoingBody, body: bytes) -> None:
    with outgoing.write() as stream:
        for start in range(0, len(body), _MOST_WRITTEN_AT_ONCE):
            stream.blocking_write_and_flush(body[start : start + _MOST_WRITTEN_AT_ONCE])
    types.OutgoingBody.finish(outgoing, None)


def _wait(pending: types.FutureIncomingResponse) -> types.IncomingResponse:
    with pending.subscribe() as ready:
        ready.block()
    match pending.get():
        case Ok(Ok(response)):
            return response
        case Ok(Err() as error):
            raise error
    raise Err(None)


def _read(response: types.IncomingResponse) -> bytes:
    content = bytearray()
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                content += stream.blocking_read(_MOST_READ_AT_ONCE)
        except Err as end:
            if isinstance(end.value, streams.StreamError_Closed):
                return bytes(content)
            reason = end.value.value.to_debug_string()
    raise Err(reason)


def _words(cause: object) -> str:
    """`ErrorCode_ConnectionRefused` as "connection refused"."""
    detail = getattr(cause, "value", cause)
    if isinstance(detail, str):
        return detail
    if cause is None:
        return "the request is malformed"
    return re.sub(r"\B(?=[A-Z])", " ", type(cause).__name__.replace("ErrorCode_", "")).lower()
