"""All that the kernel reads and writes, and how it grows."""

from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record
from nbstream.counting import validation
from nbstream.counting.eviction import survivors
from nbstream.counting.scorecard import Scorecard
from nbstream.counting.tables import TABLES, Tables
from nbstream.counting.workspace import FIRST_WIDTH, Workspace
from nbstream.encoding.encoder import Columns, Encoder
from nbstream.encoding.renumbering import Kept
from nbstream.encoding.vocabulary import Vocabulary
from nbstream.streaming.cusum import HISTORY, Watch
from nbstream.streaming.samples import Sample
from nbstream.streaming.scoring import Sheet
from nbstream.streaming.weights import Weights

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
        validation.check_counts(self.vocabulary, self.columns, self.tables, (classes, TABLES))
        for array, shape in zip(self.weights, Weights.shapes(width, classes), strict=True):
            validation.check_finite(array, shape)
        validation.check_finite(self.clock["holdout"], (1,))
        validation.check_finite(self.watch.level["usual"], (1,))
        validation.check_finite(self.watch.losses, (HISTORY,))
        self.card.check(classes)
        validation.check_clock(self.clock[0])
        validation.check_sample(self.window, self.clock["now"][0], entries, classes, 0)
        validation.check_sample(self.reservoir, self.clock["now"][0], entries, classes, classes)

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
    workspace: Workspace
    sheet: Sheet

    @classmethod
    def of(cls, learnt: Learnt) -> Self:
        encoder = Encoder.of(learnt.vocabulary, learnt.columns)
        workspace = Workspace.sized(FIRST_WIDTH, len(learnt.tables.totals))
        return cls(learnt.clock, encoder, *learnt[3:], workspace, Sheet.on(workspace))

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

    def _with_workspace(self, width: int) -> Self:
        workspace = Workspace.sized(width, len(self.tables.totals))
        return self._replace(workspace=workspace, sheet=Sheet.on(workspace))

    def wider(self) -> Self:
        return self._with_workspace(2 * len(self.workspace.items))

    def with_room(self) -> Self:
        """With space for one more record as wide as the workspace allows."""
        width = len(self.workspace.items)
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
        )._with_workspace(len(self.workspace.items))
