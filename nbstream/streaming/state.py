"""All that the kernel reads and writes, and how it grows."""

from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record
from nbstream.counting import validation
from nbstream.counting.eviction import survivors
from nbstream.counting.scorecard import Scorecard
from nbstream.counting.tables import LASTING, Tables
from nbstream.counting.workspace import FIRST_WIDTH, Workspace
from nbstream.encoding.encoder import Columns, Encoder
from nbstream.encoding.renumbering import Kept
from nbstream.encoding.vocabulary import Vocabulary
from nbstream.streaming import constants as c
from nbstream.streaming.cusum import Cusum
from nbstream.streaming.sample import Sample
from nbstream.streaming.scoring import Scratch
from nbstream.streaming.timing import AnswerLog
from nbstream.streaming.weights import Weights

# Times count records learnt.
CLOCK = record(
    now="i8",
    epoch="i8",  # The start of the stream, or the latest drift.
    next_check="i8",
    next_selection="i8",
    next_search="i8",
    run="i8",  # How many records in a row have had the last one's class.
    changed_at="i8",  # A change that the lasting counts have yet to follow, or 0.
    max_pairs="i8",
    pace="i8",  # log2 of the records in a period of `dropped_in`.
    drifted="?",  # No subset has been chosen since the drift.
    seed="u8",
    holdout="f8",  # The share of records that are being held out.
    recency_gain="f8",  # How much lower prompt answers' log-loss has lately been.
    replays_due="f8",
    replay_phase="f8",  # From 0 to 1: where in the sample the last replay was.
)


class Learnt(NamedTuple):
    """What a model file stores."""

    clock: Array
    vocabulary: Vocabulary
    columns: Columns
    tables: Tables
    weights: Weights
    sample: Sample
    cusum: Cusum
    card: Scorecard

    @classmethod
    def empty(cls, window: int = 0) -> Self:
        parts = Vocabulary.empty(), Columns.empty(), Tables.empty(), Weights.fresh()
        return cls(
            np.zeros(1, CLOCK), *parts, Sample.empty(window), Cusum.fresh(), Scorecard.empty()
        )

    def check(self, classes: int) -> None:
        """Raise ValueError unless the arrays fit one another."""
        validation.check_counts(self.vocabulary, self.columns, self.tables)
        self.card.check(classes)
        clock, sample, require = self.clock[0], self.sample, validation.require
        require(0 <= clock["epoch"] <= clock["now"] < 2**60 and 0 <= clock["pace"] < 60, "clock")
        require(0 <= clock["replay_phase"] < 1 and 0 <= clock["run"] < 2**60, "clock")
        require(self.cusum.level["seen"][0] >= 0 and sample.window > 0, "clock")
        validation.within(sample.entries, len(self.vocabulary.entries), "sample entry")
        validation.within(sample.rows["time"], clock["now"], "sample time")
        validation.within(sample.rows["label"], classes, "sample label")
        for amounts in sample.rows["weight"], sample.counted, sample.class_weights:
            validation.within(amounts, np.inf, "sample weight")

    def evicted(self) -> Self:
        return self.keeping(survivors(self.vocabulary, self.columns, self.tables))

    def keeping(self, kept: Kept) -> Self:
        self.sample.renumber(kept.renumbering().entries, self.vocabulary.entries)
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
    sample: Sample
    cusum: Cusum
    card: Scorecard
    log: AnswerLog
    workspace: Workspace
    scratch: Scratch

    @classmethod
    def of(cls, learnt: Learnt, log: AnswerLog | None = None) -> Self:
        encoder, classes = Encoder.of(learnt.vocabulary, learnt.columns), len(learnt.tables.totals)
        # A replay puts any row of the sample on the workspace.
        widest = int(learnt.sample.live()["size"].max(initial=FIRST_WIDTH))
        workspace, log = Workspace.sized(widest, classes), log or AnswerLog.empty(classes)
        return cls(learnt.clock, encoder, *learnt[3:], log, workspace, Scratch.on(workspace))

    def learnt(self) -> Learnt:
        """Views of the arrays, without their spare room."""
        vocabulary, columns = self.encoder.trimmed()
        return Learnt(
            self.clock,
            vocabulary,
            columns,
            self.tables._replace(counts=self.tables.counts[: len(vocabulary.entries)]),
            self.weights.subset(slice(len(columns.table))),
            self.sample.trimmed(),
            self.cusum,
            self.card,
        )

    def holding(self, learnt: Learnt) -> Self:
        """With these in place of what it has learnt."""
        return self.of(learnt, self.log)

    def epoch(self) -> int:
        return int(self.clock["epoch"][0])

    def age(self) -> int:
        return int(self.clock["now"][0] - self.clock["epoch"][0])

    def class_shares(self) -> Array:
        """Each class's share of the lasting counts."""
        totals = self.tables.totals[:, LASTING]
        return totals / max(totals.sum(), 1e-300)

    def sample_shares(self) -> Array:
        """Each class's share of the sample, which for a rare one is more than of the counts."""
        shares = self.class_shares()
        return (1 - c.SHARED_EQUALLY) * shares + c.SHARED_EQUALLY / max(1, len(shares))

    def _with_workspace(self, width: int) -> Self:
        workspace = Workspace.sized(width, len(self.tables.totals))
        return self._replace(workspace=workspace, scratch=Scratch.on(workspace))

    def wider(self) -> Self:
        return self._with_workspace(2 * len(self.workspace.items))

    def with_room(self) -> Self:
        """With space for one more record as wide as the workspace allows."""
        return self.with_encoder(self.encoder.with_room(len(self.workspace.items)))

    def with_encoder(self, encoder: Encoder) -> Self:
        """With an encoder that may have grown."""
        return self._replace(
            encoder=encoder,
            tables=self.tables.with_room(len(encoder.vocabulary.entries)),
            weights=self.weights.with_room(len(encoder.columns.table)),
            sample=self.sample.with_room(len(self.workspace.items)),
        )

    def with_class(self) -> Self:
        classes = len(self.tables.totals) + 1
        return self._replace(
            tables=self.tables.with_class(),
            weights=self.weights.with_class(),
            sample=self.sample.with_class(),
            card=self.card.with_classes(classes),
            log=self.log.with_classes(classes),
        )._with_workspace(len(self.workspace.items))
