"""From an event's id to its number in the join, in eight bytes an event."""

import zlib

import numpy as np

from nbstream.arrays import Array

_LOW = np.uint64(2**32 - 1)
_LARGEST_RUN = 1 << 22  # Merging longer ones would hold up the predictions.


def hashes_of(ids: list[str]) -> Array:
    """32 bits for each, and the same in every process."""
    return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint32, len(ids))


class IdIndex:
    """Sorted runs of keys, each a hash in its high half and an event's number in its low half.

    Every new event is looked up, to see if it is a repeat. On disk that would cost more than
    predicting and learning it.
    """

    def __init__(self) -> None:
        self._runs: list[tuple[int, Array]] = []  # Each with the number after its last event's.

    def add(self, hashes: Array, first: int) -> None:
        """Index events that are numbered from `first` on."""
        end = first + len(hashes)
        keys = (
            hashes.astype(np.uint64) << np.uint64(32)
            | np.arange(first, end, dtype=np.uint64) & _LOW
        )
        keys.sort()
        while self._runs and len(self._runs[-1][1]) < min(2 * len(keys), _LARGEST_RUN - len(keys)):
            keys = np.concatenate([self._runs.pop()[1], keys])
            keys.sort(kind="stable")  # This merges two sorted halves in one pass.
        if len(keys):
            self._runs.append((end, keys))

    def forget_before(self, first: int) -> None:
        """Free the runs that have only earlier events."""
        self._runs = [run for run in self._runs if run[0] > first]

    def candidates(self, ids: list[str]) -> list[tuple[int, int]]:
        """(an event's number, a place in `ids`) wherever their hashes agree, sorted."""
        if not self._runs:
            return []
        probes = hashes_of(ids).astype(np.uint64) << np.uint64(32)
        order = probes.argsort()
        probes, found = probes[order], list[tuple[int, int]]()
        for end, keys in self._runs:
            asking, at = np.arange(len(probes)), keys.searchsorted(probes)
            while len(at):
                differences = keys.take(at, mode="clip") ^ probes[asking]
                agrees = (differences <= _LOW) & (at < len(keys))
                asking, at = asking[agrees], at[agrees] + 1
                if len(at):
                    numbers = end - (end - differences[agrees].astype(np.int64)) % 2**32
                    found += zip(numbers.tolist(), order[asking].tolist(), strict=True)
        return sorted(found)
