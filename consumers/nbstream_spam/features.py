"""What the spam filter sees of a message. Nothing here raises, and all of it takes bounded time."""

import contextlib
import email.errors
import email.header
import email.parser
import html
import re
from email.message import Message

TEXT = ["subject", "body", "markup", "links", "sender", "route", "headers", "attachments"]

_LONGEST_RAW, _LONGEST_MAIL, _LONGEST_HEADER, _MOST_PARTS = 1 << 26, 1 << 18, 2000, 60
_ADDRESSING = "from", "to", "subject", "received", "content-type"
_ABOUT_THE_SENDER = "from", "reply-to", "sender", "return-path", "list-id", "x-mailer", "user-agent"
_BASE64 = re.compile(rb"^(?:[A-Za-z0-9+/]{60,80}+\r?\n)++", re.MULTILINE)
_TAG = re.compile(r"<(!--|/?[A-Za-z]\w*)[^<>]*>")
_LINK = re.compile(r"://(?:[^/\s@]{1,80}@)?([\w.-]{3,100})")
_HOST = re.compile(r"(?<![\w.-])(?:[\w-]{1,63}+\.){1,8}+[A-Za-z]{2,24}\b")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE = re.compile(rf"{_MONTH}\.? \d+(?:, \d{{4}})?|\d\d(?:\d\d)?[-/]\d\d?[-/]\d+")
_INLINE_TAGS = {"!--", "a", "b", "i", "u", "em", "font", "span", "strong"}


def _decoded(content: bytes, charset: str | None) -> str:
    try:
        return content.decode(
            charset if charset not in ("punycode", "idna", None) else "utf-8", "replace"
        )
    except (LookupError, ValueError):
        return content.decode(errors="replace")


def _header(value: object) -> str:
    text = value[:_LONGEST_HEADER] if isinstance(value, str) else value or ""
    try:
        pieces = email.header.decode_header(text)
    except (email.errors.HeaderParseError, ValueError):
        return str(text)
    words = (
        piece if isinstance(piece, str) else _decoded(piece, charset) for piece, charset in pieces
    )
    return "".join(words)[:_LONGEST_HEADER]


def _domains(hosts: list[str]) -> str:
    """Each as one token: the tokeniser takes this dot for a letter."""
    return " ".join(
        {"ꞏ".join(host.lower().replace("-", "").split(".")[-2:]): None for host in hosts}
    )


def _parse(raw: bytes) -> Message:
    if len(raw) > _LONGEST_MAIL:  # Shorten attachments first, so that text after them is kept.
        raw = _BASE64.sub(
            lambda run: run[0][: run[0].find(b"\n", 30_000) + 1 or None], raw[:_LONGEST_RAW]
        )
    raw, parser = raw[:_LONGEST_MAIL], email.parser.BytesParser()
    # The parser's time grows with the nesting, so too deep a mail is read as flat text.
    lowered = raw.lower()
    if lowered.count(b"boundary") + lowered.count(b"message/") <= _MOST_PARTS:
        with contextlib.suppress(Exception):
            return parser.parsebytes(raw)
    return parser.parsebytes(raw, headersonly=True)


def _without_tag(tag: re.Match[str]) -> str:
    return "" if tag[1].lstrip("/").lower() in _INLINE_TAGS else " "


def features(raw: bytes) -> dict[str, str]:
    """Dates are left out: they say when a corpus was gathered, not what a message is."""
    message = _parse(raw)
    if not any(name in message for name in _ADDRESSING):  # An SMS or a comment.
        text = raw[:_LONGEST_MAIL].decode(errors="replace")
        return {"body": text, "links": _domains(_LINK.findall(text))}
    texts, tags, links, kinds = [], [], [], []
    for part in message.walk():
        kind = part.get_content_type()
        with contextlib.suppress(Exception):  # Broken MIME fails in many ways.
            suffix = _header(part.get_filename()).rpartition(".")[2]
            charset, transfer = (
                part.get_content_charset(""),
                part.get("content-transfer-encoding", ""),
            )
            kinds.append(f"{kind} {suffix} {charset} {transfer}")
            if not part.is_multipart() and kind.startswith(("text/", "multipart/", "message/")):
                text = _decoded(part.get_payload(decode=True), part.get_content_charset())
                links += _LINK.findall(text)
                if kind == "text/html":
                    tags += _TAG.findall(text)
                    text = html.unescape(_TAG.sub(_without_tag, text))
                texts.append(text)
    route = " ".join(
        str(hop)[:_LONGEST_HEADER].partition(";")[0] for hop in message.get_all("received", [])[:30]
    )
    sender = [_header(message[name]) for name in _ABOUT_THE_SENDER]
    return {
        "subject": _DATE.sub(" ", _header(message["subject"])),
        "body": _DATE.sub(" ", " ".join(texts)),
        "markup": " ".join(dict.fromkeys(tags)),
        "links": _domains(links),
        "sender": f"{_domains(_HOST.findall(sender[0]))} {' '.join(sender)}",
        "route": _domains(_HOST.findall(route)),
        "headers": " ".join(name.replace("-", "") for name in message if not _is_a_verdict(name)),
        "attachments": " ".join(kinds),
    }


def _is_a_verdict(header: str) -> bool:
    """Marks left by another filter or a mail reader, which would give the label away."""
    return any(
        word in header.lower() for word in ("spam", "bogosity", "status", "keywords", "date")
    )
