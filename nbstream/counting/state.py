"""All that the kernel reads and writes, and how it grows."""

from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record
from nbstream.counting import soundness
from nbstream.counting.desk import FIRST_WIDTH, Desk
from nbstream.counting.eviction import survivors
from nbstream.counting.samples import Sample
from nbstream.counting.scorecard import Scorecard
from nbstream.counting.scoring import Sheet
from nbstream.counting.tables import TABLES, Tables
from nbstream.counting.watch import HISTORY, Watch
from nbstream.counting.weights import Weights
from nbstream.encoding.encoder import Columns, Encoder
from nbstream.encoding.renumbering import Kept
from nbstream.encoding.vocabulary import Vocabulary

# Times count records learnt. `epoch` is the start of the stream, or the latest drift.
CLOCK = record(
    now="i8",
    epoch="i8",
    next_check="i8",
    next_selection="i8",
    next_search="i8",
    max_pairs="i8",
    pace="i8",  # log2 of the records in a period of `dropped_in`.
    drifted="?",  # No subset has been chosen since the drift.
    seed="u8",
    holdout="f8",
)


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
    card: Scorecard

    @classmethod
    def empty(cls, window: int = 0, reservoir: int = 0) -> Self:
        parts = Vocabulary.empty(), Columns.empty(), Tables.empty(), Weights.fresh()
        samples = Sample.empty(window), Sample.empty(reservoir)
        return cls(np.zeros(1, CLOCK), *parts, *samples, Watch.fresh(), Scorecard.empty())

    def check(self, classes: int) -> None:
        """Raise ValueError unless the arrays fit one another."""
        entries, width = len(self.vocabulary.entries), len(self.columns.table)
        soundness.check_counts(self.vocabulary, self.columns, self.tables, (classes, TABLES))
        for array, shape in zip(self.weights, Weights.shapes(width, classes), strict=True):
            soundness.check_finite(array, shape)
        soundness.check_finite(self.clock["holdout"], (1,))
        soundness.check_finite(self.watch.level["usual"], (1,))
        soundness.check_finite(self.watch.losses, (HISTORY,))
        self.card.check(classes)
        soundness.check_clock(self.clock[0])
        soundness.check_sample(self.window, self.clock["now"][0], entries, classes, 0)
        soundness.check_sample(self.reservoir, self.clock["now"][0], entries, classes, classes)

    def evicted(self) -> Self:
        return self.keeping(survivors(self.vocabulary, self.columns, self.tables))

    def keeping(self, kept: Kept) -> Self:
        for sample in self.window, self.reservoir:
            sample.renumber(kept.renumbering().entries)
        vocabulary, columns = kept.apply(self.vocabulary, self.columns)
        return self._replace(
            vocabulary=vocabulary,
            columns=columns,
            tables=self.tables._replace(counts=self.tables.counts[kept.entries]),
            weights=self.weights.subset(kept.columns),
        )


class State(NamedTuple):
    clock: Array
    encoder: Encoder
    tables: Tables
    weights: Weights
    window: Sample
    reservoir: Sample
    watch: Watch
    card: Scorecard
    desk: Desk
    sheet: Sheet

    @classmethod
    def of(cls, learnt: Learnt) -> Self:
        encoder = Encoder.of(learnt.vocabulary, learnt.columns)
        desk = Desk.sized(FIRST_WIDTH, len(learnt.tables.totals))
        return cls(learnt.clock, encoder, *learnt[3:], desk, Sheet.on(desk))

    def learnt(self) -> Learnt:
        """Views of the arrays, without their spare room."""
        vocabulary, columns = self.encoder.trimmed()
        return Learnt(
            self.clock,
            vocabulary,
            columns,
            self.tables._replace(counts=self.tables.counts[: len(vocabulary.entries)]),
            self.weights.subset(slice(len(columns.table))),
            self.window.trimmed(),
            self.reservoir.trimmed(),
            self.watch,
            self.card,
        )

    def age(self) -> int:
        return int(self.clock["now"][0] - self.clock["epoch"][0])

    def _with_desk(self, width: int) -> Self:
        desk = Desk.sized(width, len(self.tables.totals))
        return self._replace(desk=desk, sheet=Sheet.on(desk))

    def wider(self) -> Self:
        return self._with_desk(2 * len(self.desk.items))

    def with_room(self) -> Self:
        """With space for one more record as wide as the desk allows."""
        width = len(self.desk.items)
        encoder = self.encoder.with_room(width)
        return self._replace(
            encoder=encoder,
            tables=self.tables.with_room(len(encoder.vocabulary.entries)),
            weights=self.weights.with_room(len(encoder.columns.table)),
            window=self.window.with_room(width),
            reservoir=self.reservoir.with_room(width),
        )

    def with_class(self) -> Self:
        return self._replace(
            tables=self.tables.with_class(),
            weights=self.weights.with_class(),
            window=self.window.with_class(keeps_shares=False),
            reservoir=self.reservoir.with_class(keeps_shares=True),
            card=self.card.with_classes(len(self.tables.totals) + 1),
        )._with_desk(len(self.desk.items))
