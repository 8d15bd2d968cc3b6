"""A checkpoint holds the model, the join and the offsets together. This is its format."""

import hashlib
import time
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import field, structs

from nbstream.errors import ModelFileError
from nbstream.inputs.names import tupled
from nbstream.kafka.checkpoints.history import Version, free_slot, thinned
from nbstream.kafka.checkpoints.journal import CHANGE, EVENT, MOST_EVENTS, Entry
from nbstream.kafka.clients.base import Message, Offsets, Outgoing
from nbstream.kafka.settings import Settings
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes
from nbstream.storage import container

FORMAT_VERSION = 2
MANIFEST_KEY, CHUNK_KEY, JOURNAL_KEY = b"manifest", b"chunk-", b"join-"
_CHUNK_BYTES = 900_000
_LARGEST = 1 << 34


class LaterFormatError(ModelFileError):
    """A checkpoint was written by a later release."""


class Manifest(msgspec.Struct):
    """The message that follows a checkpoint's chunks, and vouches for them."""

    format: int
    version: int = 0
    chunks: int = 0
    size: int = 0
    sha256: str = ""


class EarlyLabel(msgspec.Struct, array_like=True, gc=False):
    """A label whose event has not come. The message is for its dead letter, if none does."""

    id: str
    label: Any
    time: int
    message: Message


class JoinState(msgspec.Struct):
    """The join, but for its events. Those are in the entries of the journal that this names."""

    first: int = 0  # Events are numbered. This is the oldest that can still be labelled.
    end: int = 0
    journal_first: int = 0  # So are entries. This is the oldest with such an event.
    journal_end: int = 0
    journal_kept: int = 0  # The oldest still on the topic, for the checkpoint before this one.
    sha256: str = ""  # Of the last entry.
    rewind_to: int | None = None  # After a restore, the `journal_end` of the restored model.
    time: int = 0  # That of the latest event.
    defer_until: int | None = 0  # See `Trainer`. None until the first event of a warm start.
    classes: list[Any] = []
    early: list[EarlyLabel] = []


class Checkpoint(msgspec.Struct):
    """All that a learner needs to carry on. `offsets` are of the next messages to be read."""

    model: bytes
    version: int = 0
    offsets: Offsets = {}
    topic_ids: dict[str, str] = {}
    join: JoinState = field(default_factory=JoinState)
    scored: int = 0
    mistakes: int = 0
    history: list[Version] = []  # It ends with this checkpoint.
    # Entries of the journal that are not on the topic yet, and None for those to be deleted.
    unsent: dict[int, bytes | None] = {}

    @property
    def time(self) -> float:
        """When it was written, in Unix seconds, or 0 if that is not known."""
        return self.history[-1].time if self.history else 0.0

    def successor(
        self,
        model: Classifier,
        settings: Settings,
        recent_error: float | None = None,
        restored_from: str = "",
        **changes: Any,
    ) -> Self:
        """The next version, with this model and with the fields that have changed."""
        content = model.to_bytes()
        new = structs.replace(self, model=content, version=self.version + 1, **changes)
        learnt = new.join.journal_end if new.join.rewind_to is None else new.join.rewind_to
        described = Version(
            *(new.version, time.time(), model.records, recent_error, restored_from),
            *(free_slot(self.history), len(content), model_digest(content), learnt),
        )
        new.history = thinned([*self.history, described], settings)
        return new

    def messages(self) -> list[Outgoing]:
        """The journal's new entries, the chunks, and the manifest."""
        plain = msgspec.msgpack.encode(structs.replace(self, unsent={}))
        packed = pa.compress(plain, "zstd", asbytes=True)
        chunks = [packed[at : at + _CHUNK_BYTES] for at in range(0, len(packed), _CHUNK_BYTES)]
        digest, slot = hashlib.sha256(packed).hexdigest(), self.history[-1].slot
        manifest = Manifest(FORMAT_VERSION, self.version, len(chunks), len(plain), digest)
        return [
            *((b"%b%d" % (JOURNAL_KEY, at), entry, None) for at, entry in self.unsent.items()),
            # Format 1's key, so that an old release stops rather than use a stale checkpoint.
            (MANIFEST_KEY, msgspec.json.encode({"format": FORMAT_VERSION}), None),
            *((b"%b%d-%d" % (CHUNK_KEY, slot, at), chunk, None) for at, chunk in enumerate(chunks)),
            (b"%b-%d" % (MANIFEST_KEY, slot), msgspec.json.encode(manifest), None),
        ]


def model_digest(content: bytes) -> str:
    """A model file ends with its own SHA-256."""
    return content[-32:].hex()


def is_manifest(key: bytes, value: bytes | None) -> bool:
    """Whether a message ends a checkpoint, rather than only warn old releases away."""
    return key.startswith(MANIFEST_KEY) and value != b'{"format":%d}' % FORMAT_VERSION


def assemble(key: bytes, described: bytes, chunks: dict[bytes, bytes]) -> Checkpoint:
    """From a manifest's key and value and the chunks before it. Raises ModelFileError."""
    with container.expecting_sound_content():
        manifest = msgspec.json.decode(described, type=Manifest)
    if manifest.format > FORMAT_VERSION:
        raise LaterFormatError(
            f"a checkpoint has format {manifest.format}, and this release reads format "
            f"{FORMAT_VERSION}; upgrade nbstream"
        )
    slot = key.removeprefix(MANIFEST_KEY + b"-") + b"-" if manifest.format > 1 else b""
    numbers = range(min(manifest.chunks, len(chunks)))
    packed = b"".join(chunks.get(b"%b%b%d" % (CHUNK_KEY, slot, at), b"") for at in numbers)
    if hashlib.sha256(packed).hexdigest() != manifest.sha256 or manifest.size > _LARGEST:
        raise ModelFileError(f"checkpoint {manifest.version} is cut short or damaged")
    with container.expecting_sound_content(OSError, pa.ArrowException):
        plain = pa.decompress(packed, manifest.size, "zstd", True)
        if manifest.format == 1:
            return _from_format_1(plain, manifest.version)
        checkpoint = msgspec.msgpack.decode(plain, type=Checkpoint)
    checkpoint.join.classes = list(map(tupled, checkpoint.join.classes))
    for held in checkpoint.join.early:
        held.label = tupled(held.label)
    return checkpoint


def _from_format_1(plain: bytes, version: int) -> Checkpoint:
    """It listed every waiting event, and those become the journal's first entries."""
    _, facts, arrays = container.decode(plain)
    model = arrays["model"].tobytes()
    offsets = {(topic, number): offset for topic, number, offset in facts["offsets"]}
    sources, events = list(offsets), np.zeros(len(arrays["offset"]), EVENT)
    for name in "source", "offset", "choice", "label":
        events[name] = arrays[name]
    events["learnt"] = events["label"]
    entries = [
        Entry(at, events[at : at + MOST_EVENTS], np.zeros(0, CHANGE)).encode(model_digest(model))
        for at in range(0, len(events), MOST_EVENTS)
    ]
    early = [
        EarlyLabel(id_, tupled(label), stamp, Message(topic, number, offset, stamp, None, None))
        for id_, label, stamp, source, offset in facts["early"]
        for topic, number in [sources[source]]
    ]
    classes = from_bytes(model).classes
    join = JoinState(end=len(events), journal_end=len(entries), classes=classes, early=early)
    join.sha256 = hashlib.sha256(entries[-1]).hexdigest() if entries else ""
    totals = facts["scored"], facts["mistakes"]
    return Checkpoint(model, version, offsets, {}, join, *totals, [], dict(enumerate(entries)))
