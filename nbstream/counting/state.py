"""All that the kernel reads and writes, and how it grows."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, flatten, record, resized, unflatten
from nbstream.counting.samples import Sample
from nbstream.counting.scoring import Sheet
from nbstream.counting.tables import Tables
from nbstream.counting.watch import Watch
from nbstream.counting.weights import Weights
from nbstream.encoding.cells import CELL
from nbstream.encoding.encoder import ITEM, Columns, Encoder
from nbstream.encoding.vocabulary import Vocabulary

# Times count records learnt. `epoch` is the start of the stream, or the latest drift.
CLOCK = record(
    now="i8",
    epoch="i8",
    next_check="i8",
    next_selection="i8",
    drifted="?",  # No subset has been chosen since the drift.
    seed="u8",
    holdout="f8",
    max_entries="i8",
    max_columns="i8",
)
_FIRST_WIDTH = 64


class Learnt(NamedTuple):
    """What a model file stores."""

    clock: Array
    vocabulary: Vocabulary
    columns: Columns
    tables: Tables
    weights: Weights
    window: Sample
    reservoir: Sample
    watch: Watch

    @classmethod
    def empty(cls, window: int, reservoir: int) -> Self:
        parts = Vocabulary.empty(), Columns.empty(), Tables.empty(), Weights.fresh()
        samples = Sample.empty(window), Sample.empty(reservoir)
        return cls(np.zeros(1, CLOCK), *parts, *samples, Watch.fresh())

    def arrays(self) -> dict[str, Array]:
        return dict(flatten(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return unflatten(cls.empty(0, 0), arrays)


class Scratch(NamedTuple):
    items: Array
    errors: Array
    sheet: Sheet
    # A batch of one row, for a record that comes alone.
    cells: Array
    bounds: Array
    label: Array
    weight: Array
    out: Array

    @classmethod
    def sized(cls, width: int, classes: int) -> Self:
        return cls(
            np.zeros(width, ITEM),
            np.zeros(classes, np.float32),
            Sheet.sized(width, classes),
            np.zeros(width, CELL),
            np.zeros(2, np.int64),
            np.zeros(1, np.int64),
            np.zeros(1),
            np.zeros((1, classes)),
        )


class State(NamedTuple):
    clock: Array
    encoder: Encoder
    tables: Tables
    weights: Weights
    window: Sample
    reservoir: Sample
    watch: Watch
    scratch: Scratch

    @classmethod
    def of(cls, learnt: Learnt) -> Self:
        encoder = Encoder.of(learnt.vocabulary, learnt.columns)
        scratch = Scratch.sized(_FIRST_WIDTH, len(learnt.tables.totals))
        return cls(learnt.clock, encoder, *learnt[3:], scratch)

    def learnt(self) -> Learnt:
        """Views of the arrays, without their spare room."""
        vocabulary = self.encoder.vocabulary.trimmed()
        columns = slice(self.encoder.columns.used[0])
        return Learnt(
            self.clock,
            vocabulary,
            self.encoder.columns.subset(columns),
            self.tables._replace(counts=self.tables.counts[: len(vocabulary.entries)]),
            self.weights.subset(columns),
            self.window.trimmed(),
            self.reservoir.trimmed(),
            self.watch,
        )

    def age(self) -> int:
        return int(self.clock["now"][0] - self.clock["epoch"][0])

    def wider(self) -> Self:
        width = 2 * len(self.scratch.items)
        return self._replace(scratch=Scratch.sized(width, len(self.tables.totals)))

    def with_room(self) -> Self:
        """With space for one more record as wide as the scratch allows."""
        width = len(self.scratch.items)
        encoder = self.encoder.with_room(width + 1, int(self.clock["max_entries"][0]))
        counts, entries = self.tables.counts, len(encoder.vocabulary.entries)
        return self._replace(
            encoder=encoder,
            tables=self.tables._replace(
                counts=counts if len(counts) == entries else resized(counts, entries)
            ),
            weights=self.weights.with_room(len(encoder.columns.table)),
            window=self.window.with_room(width),
            reservoir=self.reservoir.with_room(width),
        )

    def with_class(self) -> Self:
        return self._replace(
            tables=self.tables.with_class(),
            weights=self.weights.with_class(),
            reservoir=self.reservoir.with_class(),
            scratch=Scratch.sized(len(self.scratch.items), len(self.tables.totals) + 1),
        )
