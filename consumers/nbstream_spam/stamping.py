"""The `X-Spam-*` headers: taking out a sender's, and putting in ours."""

import email.header
import re

from nbstream_spam.features import THIS_HOST
from nbstream_spam.mime import head_size
from nbstream_spam.verdicts import REQUIRED, Judgement

_STAMP = re.compile(rb"^X-Spam-[!-9;-~]*+[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+", re.I | re.M)
# Lines that must stay on top. One that opens with a space would continue our last header.
_TOP = re.compile(rb"(?:From .*+\n)?(?:Return-Path:.*+\n)?(?:[ \t].*+\n)*+", re.I)


def unstamped(raw: bytes) -> bytes:
    """The message without its `X-Spam-*` headers."""
    size = head_size(raw)
    head, removed = _STAMP.subn(b"", raw[:size])
    return head + raw[size:] if removed else raw


def symbols(judged: Judgement) -> str:
    """What spamd calls the tests that were hit."""
    return ",".join(filter(None, [f"NBSTREAM_{judged.verdict.upper()}", judged.rule]))


def stamped(raw: bytes, judged: Judgement) -> bytes:
    """The message with our headers in place of any others, and every other byte as it was."""
    is_spam = judged.verdict == "spam"
    headers = {
        "Checker-Version": f"nbstream-spam on {THIS_HOST}",
        "Flag": "YES" * is_spam,
        "Level": "*" * min(int(judged.score), 50),
        "Status": f"{'Yes' if is_spam else 'No'}, score={judged.score:.1f} required={REQUIRED}"
        f"\n\ttests={symbols(judged)} probability={judged.spam:.4f}",
        "Tokens": ",\n\t".join(map(_encoded, judged.tokens)),
    }
    ours = "".join(f"X-Spam-{name}: {value}\n" for name, value in headers.items() if value).encode()
    raw = unstamped(raw)
    top = match.end() if (match := _TOP.match(raw)) else 0
    if raw.endswith(b"\r", 0, max(raw.find(b"\n", top), 0)):
        ours = ours.replace(b"\n", b"\r\n")
    return raw[:top] + ours + raw[top:]


def _encoded(token: str) -> str:
    return token if token.isascii() else email.header.Header(token, "utf-8").encode() + " "
