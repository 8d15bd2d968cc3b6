"""What the spam filter sees of a message. Nothing here raises, and all of it takes bounded time."""

import functools
import html
import re
import socket

from publicsuffixlist import PublicSuffixList

from nbstream_spam import mime

# Saved models read these columns as text and no others, so a new feature joins one of them.
TEXT = ["subject", "body", "markup", "links", "sender", "route", "headers", "attachments"]
DOT = "ꞏ"  # The tokeniser takes it for a letter, so it keeps a domain in one token.
THIS_HOST = socket.gethostname()

Features = dict[str, str]

_LONGEST_TEXT, _MOST_HOPS = 1 << 18, 30
_ABOUT_THE_SENDER = "from", "reply-to", "sender", "return-path", "list-id", "x-mailer", "user-agent"
# Marks left by a filter, a mail store or a reader, which give the label away or arrive too late.
_NOT_THE_SENDERS = re.compile(
    r"spam|bogosity|status|keywords|date|^x-(?:uid|imap|mozilla|evolution|gm-|gmail-|sieve)"
    r"|^(?:content-length|lines|delivered-to|x-original-to|(?:x-)?envelope-to|x-label"
    r"|received|authentication-results)$"
)
_UNSEEN = re.compile(r"<(style|script)\b[^<>]*+>.*?(?:</\1\s*>|(?=<body)|\Z)", re.I | re.DOTALL)
_TAG = re.compile(r"<(!--|/?[A-Za-z]\w*+)[^<>]*+>")
_INLINE_TAGS = {"!--", "a", "b", "i", "u", "em", "font", "span", "strong"}
_LINK = re.compile(r"://(?:[^/\s@]{1,80}+@)?([\w.-]{3,100})")
_HOST = re.compile(r"(?<![\w.-])(?:[\w-]{1,63}+\.){1,8}+[A-Za-z]{2,24}\b", re.ASCII)
_RELAY_ADDRESS = re.compile(r"\[(\d++\.\d++\.\d++\.\d++)\]")
# A pattern that opens with one set of characters is searched for three times as fast.
_DATE = re.compile(
    r"[ADFJMNOS0-9](?:[a-z][a-z](?<=Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
    r"\.? \d+(?:, \d{4})?|[0-9](?<=\d\d)(?:\d\d)?[-/]\d\d?[-/]\d+)"
)
_COMMENT = re.compile(r'"[^"]*+"|\([^()]*+\)')
_RESULT = re.compile(r";\s*+(spf|dkim|dmarc)\s*+=\s*+([a-z]+)")

_suffixes = functools.cache(PublicSuffixList)


@functools.lru_cache(1 << 14)
def _domain(host: str) -> str:
    """The registered domain as one token, or the network of an IP address."""
    host = host.strip(".").lower()
    network, _, last = host.rpartition(".")
    domain = network if last.isdigit() else _suffixes().privatesuffix(host) or host
    return domain.replace("-", "").replace(".", DOT)


def _domains(hosts: list[str]) -> str:
    return " ".join(dict.fromkeys(map(_domain, hosts)))


@functools.lru_cache(1 << 13)
def _relays(word: str) -> str:
    return _domains(_HOST.findall(word) + _RELAY_ADDRESS.findall(word))


@functools.lru_cache(1 << 10)
def _header_token(name: str) -> str:
    return "" if _NOT_THE_SENDERS.search(name) else name.replace("-", "")


def authentication(headers: mime.Headers, authserv_id: str) -> list[str]:
    """Tokens such as `dkimꞏpass`, from the server of that name. Anyone can write the others."""
    found: dict[str, list[str]] = {}
    for value in headers.get("authentication-results", ()):
        value = _COMMENT.sub(" ", value.lower())
        if value.partition(";")[0].split()[:1] == [authserv_id.lower()]:
            # Each checker adds a header on top, so a lower one cannot overrule it.
            results = [pair for pair in _RESULT.findall(value) if pair[0] not in found]
            for method, result in results:
                found.setdefault(method, []).append(f"{method}{DOT}{result}")
    return [token for tokens in found.values() for token in tokens]


def features(raw: bytes, authserv_id: str = THIS_HOST) -> Features:
    """A text for each column of `TEXT`."""
    return features_of(*mime.parse(raw), authserv_id)


def features_of(headers: mime.Headers, body: bytes, authserv_id: str) -> Features:
    """Dates are left out: they say when a corpus was gathered, not what a message is."""
    if not headers:
        text = body[:_LONGEST_TEXT].decode(errors="replace")
        return {"body": text, "links": _domains(_LINK.findall(text))}
    texts, tags, links, kinds, room = [], [], [], [], _LONGEST_TEXT
    for part in mime.parts(headers, body):
        suffix = part.filename.rpartition(".")[2]
        kinds.append(f"{part.kind} {suffix} {part.charset} {part.transfer}")
        if room > 0 and part.body and part.kind.startswith(("text/", "multipart/", "message/")):
            text = part.text(room)
            room -= len(part.body)
            links += _LINK.findall(text)
            if part.kind == "text/html":
                text, used = _without_html(text)
                tags += used
            texts.append(text)
    # The hop by LMTP is into the mail store. Only a word with a dot can name a host.
    hops = [hop for hop in headers.get("received", ())[:_MOST_HOPS] if "with LMTP" not in hop]
    route = " ".join([hop.partition(";")[0] for hop in hops])
    relays = [_relays(word) for word in route.split() if "." in word]
    sender = [mime.words(mime.first(headers, name)) for name in _ABOUT_THE_SENDER]
    if origin := mime.first(headers, "message-id").partition("@")[2].rstrip(">"):
        sender.append(f"id{DOT}{_domain(origin[:255])}")
    names = filter(None, map(_header_token, headers))
    author = _domains(_HOST.findall(sender[0]))
    return {
        "subject": _DATE.sub(" ", mime.words(mime.first(headers, "subject"))),
        "body": _DATE.sub(" ", " ".join(texts)),
        "markup": " ".join(dict.fromkeys(tags)),
        "links": _with_alignment(_domains(links), author),
        "sender": f"{author} {' '.join(sender)}",
        "route": _with_alignment(" ".join(filter(None, dict.fromkeys(relays))), author),
        "headers": " ".join([*names, *authentication(headers, authserv_id)]),
        "attachments": " ".join(kinds),
    }


def _with_alignment(domains: str, author: str) -> str:
    """With a token for whether the author's domain is among these. A forged one seldom is."""
    is_aligned = author.rpartition(" ")[2] in domains.split()
    return domains and f"{domains} author{DOT}{'aligned' if is_aligned else 'elsewhere'}"


def _without_html(page: str) -> tuple[str, list[str]]:
    """The text that a reader sees, and the tags used. An inline tag does not end a word."""
    pieces = _TAG.split(_UNSEEN.sub(r"<\1>", page))
    tags = pieces[1::2]
    gaps = {tag: " " * (tag.lstrip("/").lower() not in _INLINE_TAGS) for tag in dict.fromkeys(tags)}
    pieces[1::2] = map(gaps.__getitem__, tags)
    text = "".join(pieces)
    try:
        return html.unescape(text), list(gaps)
    except ValueError:  # A character's number has thousands of digits.
        return text, list(gaps)
