"""spamd's protocol, version 1.5: reading a request, and making its reply."""

import asyncio
import zlib
from typing import NamedTuple

from nbstream_spam.mime import head_size
from nbstream_spam.stamping import stamped, symbols
from nbstream_spam.verdicts import REQUIRED, Judgement

CHECKS = "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM"
REWRITES = "PROCESS", "HEADERS"
PONG = b"SPAMD/1.5 0 PONG\r\n"
# From sysexits.h.
EX_DATAERR, EX_SOFTWARE, EX_TEMPFAIL, EX_PROTOCOL = 65, 70, 75, 76

_MOST_HEADERS, _CHUNK = 100, 1 << 16


class RequestError(Exception):
    """A request that cannot be served. spamc then passes the message on as it is."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.reply = f"SPAMD/1.5 {code} {reason}\r\n".encode()


class Request(NamedTuple):
    """`headers` have names in lower case. `raw` is None if the message is over the limit."""

    command: str
    headers: dict[str, str]
    raw: bytes | None
    version: str = "SPAMC/1.5"

    def label(self) -> str | None:
        """What a TELL reports the message as, or None to forget it."""
        is_set, is_removed = ("local" in self.headers.get(name, "") for name in ("set", "remove"))
        label = self.headers.get("message-class", "").lower()
        if is_set == is_removed or (is_set and label not in ("spam", "ham")):
            raise RequestError(EX_PROTOCOL, "TELL must set local as spam or ham, or remove local")
        return label if is_set else None


async def read(reader: asyncio.StreamReader, max_size: int) -> Request:
    """The next request. A client that says nothing has changed its mind, as with SKIP."""
    try:
        command, _, version = (await _line(reader) or "SKIP SPAMC/").partition(" ")
        if command not in (*CHECKS, *REWRITES, "TELL", "PING", "SKIP") or "SPAMC/" not in version:
            raise RequestError(EX_PROTOCOL, "Bad header line")
        headers = {}
        for _ in range(_MOST_HEADERS * (command != "SKIP")):
            if not (line := await _line(reader)):
                break
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        if command in ("PING", "SKIP"):
            return Request(command, headers, b"")
        length = int(headers["content-length"]) if "content-length" in headers else None
        raw = await _body(reader, length, max_size)
        if raw and "compress" in headers:
            unzip = zlib.decompressobj()
            raw = unzip.decompress(raw, max_size + 1)
            if len(raw) > max_size:
                raw = None
            elif not unzip.eof:
                raise RequestError(EX_PROTOCOL, "The compressed message is cut short")
    except (ValueError, zlib.error):
        raise RequestError(EX_PROTOCOL, "Bad header or compression") from None
    return Request(command, headers, raw, version)


async def _line(reader: asyncio.StreamReader) -> str:
    return (await reader.readline()).decode(errors="backslashreplace").strip()


async def _body(reader: asyncio.StreamReader, length: int | None, max_size: int) -> bytes | None:
    """A message over the limit is read and dropped, since spamc listens only once it has sent."""
    chunks, size = [], 0
    while chunk := await reader.read(_CHUNK if length is None else min(_CHUNK, length - size)):
        size += len(chunk)
        if size <= max_size:
            chunks.append(chunk)
    if length not in (None, size):
        raise RequestError(EX_PROTOCOL, "Content-length mismatch")
    return b"".join(chunks) if size <= max_size else None


def _ok(*headers: str, body: bytes = b"") -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *headers, "", ""]).encode() + body


def told(label: str | None, is_news: bool) -> bytes:
    """The reply to TELL."""
    return _ok(*["DidSet: local" if label else "DidRemove: local"] * is_news)


def answer(request: Request, judged: Judgement) -> bytes:
    """The reply to one of `CHECKS` or `REWRITES`."""
    is_spam, body = judged.verdict == "spam", b""
    if request.command in REWRITES:
        if request.raw is None:
            raise RequestError(EX_DATAERR, "The message is over the size limit")
        body = stamped(request.raw, judged)
        if request.command == "HEADERS":
            body = body[: body.find(b"\n", head_size(body)) + 1 or None]
    elif request.command == "SYMBOLS":
        body = symbols(judged).encode()
    elif request.command != "CHECK":
        body = _report(judged) if is_spam or request.command == "REPORT" else b""
    length, spam = f"Content-length: {len(body)}", f"Spam: {is_spam} ; {judged.score} / {REQUIRED}"
    # Before 1.3 a reply has one header. Exim speaks 1.2, and cannot read two.
    if request.version < "SPAMC/1.3" or request.command == "CHECK":
        return _ok(length if request.command in REWRITES else spam, body=body)
    return _ok(length, spam, body=body)


def _report(judged: Judgement) -> bytes:
    return (
        f"nbstream-spam: {judged.verdict} ({judged.score:.1f} points, {REQUIRED} required)\n"
        f"Tests: {symbols(judged)}\n"
        f"Probability of spam: {judged.spam:.4f}\n"
        f"Deciding tokens: {', '.join(judged.tokens)}\n"
    ).encode()
