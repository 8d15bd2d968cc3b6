"""HTTP requests and responses, as ASGI passes them."""

import codecs
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")
Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

_encode = msgspec.json.Encoder().encode


class Response(NamedTuple):
    body: bytes
    content_type: bytes = b"application/json"
    status: int = 200
    headers: Headers = ()


def json_response(content: object) -> Response:
    return Response(_encode(content))


class HTTPError(Exception):
    """Ends a request with this status, and a body of `{"error": reason}`."""

    def __init__(self, status: int, reason: str, headers: Headers = ()) -> None:
        super().__init__(reason)
        self.response = Response(_encode({"error": reason}), status=status, headers=headers)


def _too_large(limit: int) -> HTTPError:
    return HTTPError(413, f"the body is over {limit:,} bytes; send less, or raise --max-body-bytes")


async def read_body(headers: dict[bytes, bytes], receive: Receive, limit: int) -> bytes:
    """The whole body. No more than `limit` bytes of it are ever kept."""
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise HTTPError(415, "a compressed body is not read; send plain JSON")
    if int(headers.get(b"content-length", 0)) > limit:
        raise _too_large(limit)
    parts, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPError(400, "the client left before the end of the body")
        parts.append(message["body"])
        if (size := size + len(parts[-1])) > limit:
            raise _too_large(limit)
        if not message["more_body"]:
            return b"".join(parts)


def decoded(body: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    if not body:
        raise HTTPError(400, "the body is empty; send JSON")
    try:
        return decoder.decode(body.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        raise HTTPError(422, str(error)) from None
    except msgspec.DecodeError as error:
        raise HTTPError(400, str(error)) from None
    except UnicodeError:
        raise HTTPError(400, "the JSON is not UTF-8") from None
    except RecursionError:
        raise HTTPError(400, "the JSON is nested too deeply") from None
