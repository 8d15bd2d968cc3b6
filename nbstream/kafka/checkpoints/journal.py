"""The join's journal: where its events are on their topic, and what has been learnt of each.

A checkpoint sends only the entries that are new, so its cost does not grow with the join.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np
import zstandard

from nbstream.arrays import Array, flatten, record, unflatten
from nbstream.storage.container import expecting_sound_content

# `source` is a place among the checkpoint's offsets. `choice` is the class that was predicted,
# `label` the latest to come, and `learnt` the one that is in the model. Each of those is a place
# among the join's classes, or one of the constants below.
EVENT = record(source="<i4", offset="<i8", time="<i8", choice="<i2", label="<i2", learnt="<i2")
CHANGE = record(number="<i8", label="<i2", learnt="<i2")
UNKNOWN = -1
DEFERRED = -2  # For `learnt`: the label is to be learnt when the event's wait is over.
# With no more than these, an entry fits in one message even if it does not compress.
MOST_EVENTS, MOST_CHANGES = 8192, 40_000


class Entry(NamedTuple):
    """Events numbered from `first` on, and changes to the labels of earlier ones."""

    first: int
    events: Array
    changes: Array

    @property
    def end(self) -> int:
        """The number of the next event."""
        return self.first + len(self.events)

    def encode(self, writer: str) -> bytes:
        """`writer` is unique to one run of a learner, so equal bytes mean an equal history."""
        columns = [*flatten(self.events, "events."), *flatten(self.changes, "changes.")]
        plain = msgspec.msgpack.encode(
            [writer, self.first, {name: each.tobytes() for name, each in columns}]
        )
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(plain)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        """Raises ModelFileError if it is damaged."""
        with expecting_sound_content(zstandard.ZstdError):
            plain = zstandard.decompress(content)
            _, first, columns = msgspec.msgpack.decode(
                plain, type=tuple[str, int, dict[str, bytes]]
            )
            tables = []
            for prefix, dtype in ("events.", EVENT), ("changes.", CHANGE):
                empty = np.zeros(0, dtype)
                arrays = {
                    name: np.frombuffer(columns[name], each.dtype)
                    for name, each in flatten(empty, prefix)
                }
                tables.append(unflatten(empty, arrays, prefix))
            return cls(first, *tables)
