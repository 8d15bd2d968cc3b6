"""A message as the filter knows it: its features, its identity and its sender."""

import hashlib
import re
from typing import NamedTuple, Self

from nbstream_spam import mime
from nbstream_spam.features import DOT, Features, authentication, features_of
from nbstream_spam.stamping import unstamped

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_IDENTIFYING = "message-id", "from", "date", "subject"
_RESPELT = b" \t\r\n>"  # Stores change line ends and folding, and an mbox quotes "From ".
_ADDRESS = re.compile(r"[^\s<>\"(),;:@]++@[^\s<>\"(),;:@]++")
_BRACKETED = re.compile(r"<([^<>]*+)>")


class Message(NamedTuple):
    """`digest` is the same for every stored copy, and `sender` for all mail from one source."""

    features: Features
    digest: bytes
    sender: bytes
    is_gtube: bool

    @classmethod
    def read(cls, raw: bytes, authserv_id: str) -> Self:
        """`authserv_id` names the server whose `Authentication-Results` are believed."""
        headers, body = mime.parse(unstamped(raw))
        x = features_of(headers, body, authserv_id)
        named = "\0".join(mime.first(headers, name) for name in _IDENTIFYING).encode()
        digest = _hash((named + b"\0" + body).translate(None, _RESPELT))
        sender = _sender(headers, authserv_id)
        is_gtube = GTUBE in body or GTUBE.decode() in x["body"]
        return cls(x, digest, _hash(sender.encode()) if sender else digest, is_gtube)


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _sender(headers: mime.Headers, authserv_id: str) -> str:
    """The author's address and the list. A forgery that fails DMARC is another sender."""
    author, via = (mime.first(headers, name).lower() for name in ("from", "list-id"))
    addresses = _BRACKETED.findall(author)[-1:] or _ADDRESS.findall(author)[:1]
    if not any(addresses):
        return ""
    is_forged = f"dmarc{DOT}fail" in authentication(headers, authserv_id)
    return f"{addresses[0]} {(_BRACKETED.findall(via) or [via])[-1]} {is_forged}"
