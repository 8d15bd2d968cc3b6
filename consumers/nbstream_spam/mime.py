"""A message's headers and parts.

The standard library's parser alone takes longer than the rest of the filter, and the strict
compiled ones give no text for the broken MIME that spam uses to hide it. Nothing here raises.
"""

import binascii
import email.errors
import email.header
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import webencodings

_LONGEST_HEAD, _LONGEST_VALUE = 1 << 18, 2000
_MOST_HEADERS, _MOST_HEADERS_OF_A_PART = 20_000, 200
_DEEPEST, _MOST_PARTS = 20, 1000
_ADDRESSING = "from", "to", "subject", "received", "content-type"
_BLANK_LINE = re.compile(rb"\n\r?\n")
_PADDED_BREAK = re.compile(rb"=[ \t]++\r?\n")  # RFC 2045 lets a relay add spaces to a line.
_OPENING = re.compile(rb"From |[!-9;-~]+[ \t]*:")
_NAME = re.compile("[!-~]+")
_PARAMETER = re.compile(r';\s*+([\w-]++)[*\d]*+\s*+=\s*+(?:"([^"]*+)"|([^\s;]*+))')

Headers = dict[str, list[str]]  # The values of each name, in lower case, from the top down.


class Part(NamedTuple):
    """`body` is still in its transfer encoding, and empty if the parts inside it follow."""

    kind: str
    charset: str
    transfer: str
    filename: str
    body: bytes

    def text(self, longest: int) -> str:
        """The text in the first `longest` bytes."""
        body = self.body[:longest]
        if self.transfer == "quoted-printable":
            body = binascii.a2b_qp(_PADDED_BREAK.sub(b"", body))
        elif self.transfer == "base64":
            try:
                body = binascii.a2b_base64(body + b"==")
            except binascii.Error:  # One character is left over, so make it a byte.
                body = binascii.a2b_base64(body + b"A==")
        return _decoded(body, self.charset)


def head_size(raw: bytes) -> int:
    """How many bytes come before the first blank line."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)


@functools.lru_cache(1 << 10)
def _name(written: str) -> str:
    name = written.rstrip().lower()
    return name if _NAME.fullmatch(name) else ""


def _split(raw: bytes, most_headers: int) -> tuple[Headers, bytes]:
    size = head_size(raw)
    head = raw[: min(size, _LONGEST_HEAD)].decode(errors="replace")
    headers: Headers = {}
    stray = []
    for line in head.replace("\n\t", " ").replace("\n ", " ").split("\n", most_headers):
        name, colon, value = line.partition(":")
        if colon and (name := _name(name[:100])):
            headers.setdefault(name, []).append(value[:_LONGEST_VALUE])
        else:
            stray.append(line)
    if size == len(raw):  # With no blank line, the body is whatever is not a header.
        return headers, "\n".join(stray).encode()
    return headers, raw[raw.index(b"\n", size) + 1 :]


def parse(raw: bytes) -> tuple[Headers, bytes]:
    """The headers and the body. An SMS or a comment has no headers, and is all body."""
    headers, body = _split(raw, _MOST_HEADERS)
    is_mail = _OPENING.match(raw.lstrip()) and any(name in headers for name in _ADDRESSING)
    return (headers, body) if is_mail else ({}, raw)


def first(headers: Headers, name: str) -> str:
    """The topmost value as it is written, or "" if there is none."""
    return headers[name][0].strip() if name in headers else ""


def words(value: str) -> str:
    """A header's value with its encoded words decoded."""
    if "=?" not in value:
        return value
    try:
        pieces = email.header.decode_header(value)
    except (email.errors.HeaderParseError, ValueError):
        return value
    return "".join(
        piece if isinstance(piece, str) else _decoded(piece, charset or "latin-1")
        for piece, charset in pieces
    )


def _decoded(content: bytes, charset: str) -> str:
    """By the table of labels that browsers and mail readers use, and otherwise as UTF-8."""
    encoding = webencodings.lookup(charset) or webencodings.UTF8
    if encoding.name == "replacement":  # That would turn the whole text into one character.
        encoding = webencodings.UTF8
    return webencodings.decode(content, encoding)[0]


def _parameters(value: str) -> dict[str, str]:
    return {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(value)}


def _between(body: bytes, boundary: str) -> list[bytes]:
    """The parts of a multipart body. After `_MOST_PARTS`, the rest is one."""
    body, delimiter = b"\n" + body, b"\n--" + boundary.encode()
    found: list[bytes] = []
    start, end = -1, 0
    for _ in range(_MOST_PARTS):
        if (at := body.find(delimiter, end)) < 0:
            break
        end = body.find(b"\n", at + 1) % (len(body) + 1)
        rest = body[at + len(delimiter) : end].strip()
        if rest in (b"", b"--"):  # Otherwise it is a longer boundary, which starts alike.
            if start >= 0:
                found.append(body[start:at])
            if rest:
                return found
            start = end + 1
    return [*found, body[start:]] if start >= 0 else found


def parts(headers: Headers, body: bytes) -> Iterator[Part]:
    """Every part, in order. Past the limits of depth and number, parts stay undivided."""
    waiting, count = [(headers, body, 0)], 0
    while waiting:
        headers, body, depth = waiting.pop()
        content_type = first(headers, "content-type")
        kind = content_type.partition(";")[0].strip().lower()
        kind = kind if kind.count("/") == 1 else "text/plain"
        named = _parameters(f"{content_type};{first(headers, 'content-disposition')}")
        inside = []
        if depth < _DEEPEST and count < _MOST_PARTS:
            if kind.startswith("multipart/") and "boundary" in named:
                inside = _between(body, named["boundary"].rstrip())
            elif kind in ("message/rfc822", "message/global"):
                inside = [body]
        count += len(inside)
        waiting += [(*_split(raw, _MOST_HEADERS_OF_A_PART), depth + 1) for raw in reversed(inside)]
        yield Part(
            kind,
            named.get("charset", "").lower(),
            first(headers, "content-transfer-encoding").lower(),
            words(named.get("filename") or named.get("name", "")),
            b"" if inside else body,
        )
