"""The count tables: how often each entry came with each class, counted in four ways."""

from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import called, inlined, unrolled
from nbstream._native.simd import LANES, lane, load, store, zero_unless_above
from nbstream.arrays import Array, resized, with_room

# The RESIDUALS tables count a record by how wrong its prediction was (Su et al., 2008).
LASTING, LASTING_RESIDUALS, RECENT, RECENT_RESIDUALS = range(4)
TABLES = LANES  # An entry's counts for one class are worked on as one quad.
# Together these keep every count far inside float32.
LARGEST_UNIT = 2.0**60
LARGEST_WEIGHT = 1e9


class Tables(NamedTuple):
    """Old counts fade because `unit`, what one record adds, keeps growing."""

    counts: Array  # entry × class × table
    totals: Array  # class × table
    unit: Array  # table

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 0, TABLES), np.float32), np.zeros((0, TABLES)), np.ones(TABLES))

    def with_class(self) -> Self:
        classes = len(self.totals) + 1
        return self._replace(
            counts=resized(self.counts, classes, axis=1), totals=resized(self.totals, classes)
        )

    def with_room(self, entries: int) -> Self:
        return self._replace(counts=with_room(self.counts, entries, entries))

    def fade_recent(self, share: float) -> None:
        for table in RECENT, RECENT_RESIDUALS:
            self.unit[table] /= share

    def frequencies(self, entries: int) -> Array:
        """How many records held each entry, allowing for fading."""
        return self.counts[:entries, :, LASTING].sum(1, dtype=float) / self.unit[LASTING]


@called
def rescale(tables: Tables, entries: int, amounts: Array) -> None:
    """Bring the units back to 1 before they overflow, with `amounts` (any × table) in them."""
    for table in range(TABLES):
        if tables.unit[table] > LARGEST_UNIT:
            for label in range(len(tables.totals)):
                tables.totals[label, table] /= tables.unit[table]
            shrink = np.float32(1 / tables.unit[table])
            for row in range(len(amounts)):
                amounts[row, table] *= shrink
            for entry in range(entries):
                for label in range(len(tables.totals)):
                    # Denormal numbers are slow, and say nothing.
                    count = tables.counts[entry, label, table]
                    tables.counts[entry, label, table] = count * shrink if count > 1e3 else 0.0
            tables.unit[table] = 1.0


@unrolled
def class_shares(totals: Array, units: Array, shares: Array, classes: int) -> None:
    """Set each class's share of each table. `totals` and `shares` are class × table."""
    unit = load(units, 0)
    whole = unit * (0.5 * classes)
    for label in range(classes):
        whole = whole + load(totals, label * TABLES)
    for label in range(classes):
        store(shares, label * TABLES, (unit * 0.5 + load(totals, label * TABLES)) / whole)


@inlined
def is_only_with(tables: Tables, entry: int, label: int) -> bool:
    others = 0
    for other in range(tables.counts.shape[1]):
        others += other != label and tables.counts[entry, other, LASTING] > 0
    return not others


@inlined
def _plus(counts: Any, amounts: Any) -> Any:
    """Taking an amount out leaves no negative count, and none that is only a rounding error."""
    return zero_unless_above(counts + amounts, amounts * -1e-4)


@inlined
def add_to_totals(tables: Tables, label: int, amounts: Any) -> None:
    store(tables.totals, label * TABLES, _plus(load(tables.totals, label * TABLES), amounts))


@inlined
def add(tables: Tables, entry: int, label: int, amounts: Any) -> bool:
    """Add an amount to each table. Returns whether the entry had no count with this class."""
    at = (entry * tables.counts.shape[1] + label) * TABLES
    before = load(tables.counts, at)
    store(tables.counts, at, before + amounts)
    return lane(before, LASTING) == 0


@inlined
def adjust(tables: Tables, entry: int, label: int, amounts: Any) -> None:
    """Like `add`, for amounts that may be negative."""
    at = (entry * tables.counts.shape[1] + label) * TABLES
    store(tables.counts, at, _plus(load(tables.counts, at), amounts))


@inlined
def take_back(counts: Array, amount: float) -> None:
    """Remove `amount` from the lasting count, and the same share from the other tables.

    How much a record once added to those is not kept. A share can never go below zero.
    """
    left = counts[LASTING] - amount
    left = left if left > 1e-6 * amount else 0.0
    for table in range(1, len(counts)):
        counts[table] *= left / counts[LASTING] if left else 0.0
    counts[LASTING] = left
