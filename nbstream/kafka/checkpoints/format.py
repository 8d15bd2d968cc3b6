"""A checkpoint holds the model, the join and the offsets together. This is its format."""

import hashlib
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa

from nbstream.arrays import Array, flatten, record, unflatten
from nbstream.errors import ModelFileError
from nbstream.inputs.values import tupled
from nbstream.kafka.clients.base import Partition
from nbstream.kafka.learning.join import EarlyLabel
from nbstream.storage import container

FORMAT_VERSION = 1
MANIFEST_KEY = b"manifest"
_CHUNK_BYTES = 900_000
_LARGEST = 1 << 34
# The events themselves are read again from their topic.
WAITING = record(offset="i8", source="i4", choice="i2", label="i2")


class LaterFormatError(ModelFileError):
    pass


class Manifest(msgspec.Struct):
    format: int
    version: int = 0
    chunks: int = 0
    size: int = 0
    sha256: str = ""


class _Facts(msgspec.Struct):
    offsets: list[tuple[str, int, int]]
    early: list[tuple[str, Any, int, int, int]]
    scored: int
    mistakes: int


def chunk_key(number: int) -> bytes:
    """Every checkpoint uses the same keys, so compaction keeps only the latest."""
    return b"chunk-%d" % number


class Checkpoint(NamedTuple):
    version: int
    model: bytes
    offsets: dict[Partition, int]  # A `source` is a place in this.
    waiting: Array
    early: list[EarlyLabel]
    scored: int
    mistakes: int

    def messages(self) -> list[tuple[bytes, bytes]]:
        """(key, value) for each chunk, and then for the manifest."""
        offsets = [(*partition, offset) for partition, offset in self.offsets.items()]
        facts = {
            "offsets": offsets,
            "early": self.early,
            "scored": self.scored,
            "mistakes": self.mistakes,
        }
        arrays = {"model": np.frombuffer(self.model, np.uint8), **dict(flatten(self.waiting))}
        plain = container.encode("checkpoint", facts, arrays)
        packed = pa.compress(plain, "zstd", asbytes=True)
        chunks = [packed[at : at + _CHUNK_BYTES] for at in range(0, len(packed), _CHUNK_BYTES)]
        digest = hashlib.sha256(packed).hexdigest()
        manifest = Manifest(FORMAT_VERSION, self.version, len(chunks), len(plain), digest)
        keyed = [(chunk_key(number), chunk) for number, chunk in enumerate(chunks)]
        return [*keyed, (MANIFEST_KEY, msgspec.json.encode(manifest))]

    @classmethod
    def assemble(cls, described: bytes, chunks: dict[bytes, bytes]) -> Self:
        with container.expecting_sound_content():
            manifest = msgspec.json.decode(described, type=Manifest)
        if manifest.format > FORMAT_VERSION:
            raise LaterFormatError(
                f"a checkpoint has format {manifest.format}, and this release reads format "
                f"{FORMAT_VERSION}; upgrade nbstream"
            )
        numbers = range(min(manifest.chunks, len(chunks)))
        packed = b"".join(chunks.get(chunk_key(number)) or b"" for number in numbers)
        if hashlib.sha256(packed).hexdigest() != manifest.sha256 or manifest.size > _LARGEST:
            raise ModelFileError(f"checkpoint {manifest.version} is cut short or damaged")
        with container.expecting_sound_content(OSError, pa.ArrowException):
            _, given, arrays = container.decode(pa.decompress(packed, manifest.size, "zstd", True))
            facts = msgspec.convert(given, _Facts)
            return cls(
                manifest.version,
                arrays["model"].tobytes(),
                {(topic, number): offset for topic, number, offset in facts.offsets},
                unflatten(np.zeros(0, WAITING), arrays),
                [EarlyLabel(*tupled(list(label))) for label in facts.early],
                facts.scored,
                facts.mistakes,
            )
