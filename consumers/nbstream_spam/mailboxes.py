"""Mail as it is stored: Maildirs, folders of files, mboxes and single messages, gzipped or not."""

import codecs
import gzip
import io
import itertools
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nbstream import InputError
from nbstream_spam import mime
from nbstream_spam.stamping import unstamped

# With a time in it, so that a line of the body that nobody quoted does not start a message.
_SEPARATOR = re.compile(rb"From (?:.* \d\d?:\d\d\b.*|\S*\s*)\n")
_FIELD = re.compile(rb">?From |[!-9;-~]+:")
_QUOTED = re.compile(rb"^>(>*From )", re.M)
_MARKED_DELETED = re.compile(
    rb"^(?:X-Status: *[A-Z]*D|X-Mozilla-Status: [0-9a-f]{3}[89a-f]\b)", re.M
)
_TRASH = re.compile(r"(?:^|[./])(?:trash|deleted(?: items| messages)?)(?:$|[./])", re.I)
_JUNK = re.compile(r"(?:^|[./])(?:junk(?: e-?mail| mail)?|spam)(?:$|[./])", re.I)
_MESSAGE_NAME = re.compile(r"\.(?:eml|txt)(?:\.gz)?$", re.I)

NOT_MAIL = "dotfile", "not mail"
IN_JUNK = "in a junk folder"  # No flaw in mail that is reported as spam.


class Stored(NamedTuple):
    """`flaw` says why it should not be learnt, and is empty if it should."""

    id: str
    raw: bytes
    flaw: str = ""


def messages(path: str, subfolders: bool = False) -> Iterator[Stored]:
    """Everything at `path`, or on standard input if that is "-"."""
    if path == "-":
        found = _in_stream(io.BufferedReader(sys.stdin.buffer), "-")  # type: ignore[arg-type]
        start = list(itertools.islice(found, 2))
        # procmail puts a "From " line even before a single message.
        yield from [start[0]._replace(id="-")] if len(start) == 1 else start
        yield from found
    elif Path(path).is_dir():
        yield from _in_folder(Path(path), "", subfolders)
    else:
        with open(path, "rb") as file:
            yield from _in_stream(file, path)


def _in_folder(folder: Path, prefix: str, subfolders: bool) -> Iterator[Stored]:
    boxes = [box for name in ("cur", "new") if (box := folder / name).is_dir()]
    is_maildir = bool(boxes) or folder.name in ("cur", "new")
    files = [file for box in boxes or [folder] for file in box.iterdir() if not file.is_dir()]
    for file in sorted(files, key=lambda file: file.name):
        for stored in _in_file(file, is_maildir):
            flaw = stored.flaw or _flaw_of_place(prefix + ("" if is_maildir else file.name), stored)
            yield Stored(prefix + stored.id, stored.raw, flaw)
    for inner in sorted(folder.iterdir()) if subfolders else ():
        is_hidden = inner.name.startswith(".") and not (inner / "cur").is_dir()
        is_own = boxes and inner.name in ("cur", "new", "tmp")
        if inner.is_dir() and not (is_hidden or is_own or inner.is_symlink()):
            yield from _in_folder(inner, f"{prefix}{inner.name}/", subfolders)


def _flaw_of_place(place: str, stored: Stored) -> str:
    """By the names of the subfolders, and of the mbox, that the message was found in."""
    if "#" not in stored.id:
        place = place.rpartition("/")[0]
    return "trashed" if _TRASH.search(place) else IN_JUNK if _JUNK.search(place) else ""


def _in_file(file: Path, is_maildir: bool) -> Iterator[Stored]:
    """A file that was found in a folder, where indexes and the like lie among the mail."""
    key, _, flags = file.name.partition(":2,")
    if file.name.startswith("."):
        yield Stored(key, b"", "dotfile")
        return
    if not file.is_file():  # A mail reader has just moved it, or it is a socket or a pipe.
        yield Stored(key, b"", "not mail")
        return
    with open(file, "rb") as stream:
        for stored in _in_stream(stream, str(file), may_be_mbox=not is_maildir):
            is_alone = stored.id == str(file)
            is_mail = is_maildir or _MESSAGE_NAME.search(key) or mime.parse(stored.raw)[0]
            flaw = stored.flaw or ("trashed" if "T" in flags else "" if is_mail else "not mail")
            yield Stored(key if is_alone else f"{key}#{stored.id}", stored.raw, flaw)


def _in_stream(stream: io.BufferedReader, name: str, may_be_mbox: bool = True) -> Iterator[Stored]:
    try:
        lines = _lines(stream)
        opening = next((line for line in lines if line.strip()), b"")
        if may_be_mbox and _SEPARATOR.fullmatch(opening):
            for number, raw in enumerate(_in_mbox(lines)):
                yield Stored(str(number), raw, _flaw(raw))
        else:
            raw = opening + b"".join(lines)
            yield Stored(name, raw, _flaw(raw))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip file is damaged: {error}") from None


def _lines(stream: io.BufferedReader | gzip.GzipFile) -> Iterator[bytes]:
    """Unzipped, without a byte-order mark, and with old Mac line ends made new."""
    start = stream.peek(2)[:2]
    if start == b"\x1f\x8b":
        return _lines(gzip.GzipFile(fileobj=stream))
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return io.BytesIO(stream.read().decode("utf-16", "replace").encode())
    opening = stream.readline().removeprefix(codecs.BOM_UTF8)
    if b"\n" not in opening:
        opening = opening.replace(b"\r", b"\n")
    return itertools.chain(io.BytesIO(opening), stream)


def _in_mbox(lines: Iterator[bytes]) -> Iterator[bytes]:
    """`lines` follow the first separator. A later one counts only if a header comes next."""
    held: list[bytes] = []
    for line in lines:
        if held and _SEPARATOR.fullmatch(held[-1]) and _FIELD.match(line):
            yield _unquoted(held[:-1])
            held = []
        held.append(line)
    yield _unquoted(held)


def _unquoted(lines: list[bytes]) -> bytes:
    raw = b"".join(lines[:-1] if lines and not lines[-1].strip() else lines)
    return _QUOTED.sub(rb"\1", raw) if b">From " in raw else raw


def _flaw(raw: bytes) -> str:
    head = raw[: mime.head_size(raw)]
    if not unstamped(raw).strip():
        return "empty"
    if b"\0" in head[:100] or (b"X-IMAP:" in head and b"FOLDER INTERNAL DATA" in head):
        return "not mail"
    return "trashed" if b"-Status:" in head and _MARKED_DELETED.search(head) else ""
