"""Format 2: every array of a model file, with its type, its axes and its place in memory.

docs/formats.md says what each means. A change of memory layout changes only the last column here.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbstream.arrays import Array, flatten, unflatten
from nbstream.counting.validation import require, within
from nbstream.encoding.vocabulary import BIN, COLUMN, TOKEN
from nbstream.streaming import state as streaming
from nbstream.textbook import state as textbook


class Field(NamedTuple):
    name: str
    dtype: str
    axes: tuple[str, ...]  # A number, or a name whose length all fields must agree on.
    source: str  # Its name from `flatten`.
    # For a weight, which lies in memory beside AdaGrad's sum for it: the axis, and the place on it.
    part: tuple[int, int] | None


def _fields(table: str) -> list[Field]:
    fields = []
    for line in filter(None, table.splitlines()):
        name, dtype, axes, source, *part = line.split()
        split = (int(part[0]), int(part[1])) if part else None
        fields.append(Field(name, dtype, tuple(axes.split(",")), source, split))
    return fields


_OF_BOTH = """
model.records              i8  1                   clock.now
model.value_cap            i8  1                   vocabulary.used.cap
model.column_cap           i8  1                   columns.cap
model.entry.key            u8  entry               vocabulary.entries.key
model.entry.kind           u1  entry               vocabulary.entries.kind
model.entry.column         u4  entry               vocabulary.entries.column
model.entry.standing       u1  entry               vocabulary.entries.standing
model.entry.name_size      u2  entry               vocabulary.entries.name_size
model.entry.names          u1  byte                vocabulary.names
model.column.marked        ?   column              columns.table.marked
model.column.role          u1  column              columns.table.role
model.column.source        u8  column              columns.table.source
model.column.next_trial    i8  column              columns.table.next_trial
model.missing              u8  marker              columns.missing
model.column.phrases       i4  column              columns.table.phrases
model.column.parts         u8  column,2            columns.table.parts
model.column.bins          i4  column              columns.table.bins
model.column.bin_entries   u4  column,16           columns.bins
model.column.edges         f8  column,16           columns.table.edges
model.class_totals         f8  class,table         tables.totals
model.units                f8  table               tables.unit
"""
_OF_TEXTBOOK = """
model.counts               f8  entry,class,table   tables.counts
model.alpha                f8  1                   clock.alpha
model.moments              f8  column,class,2      moments
model.shrinkage            f8  entry               shrinkage
"""
_OF_STREAMING = """
model.counts               f4  entry,class,table   tables.counts
model.column.mean          f8  column              columns.table.mean
model.column.inverse_sd    f8  column              columns.table.inverse_sd
model.weights              f8  3,8                 weights.linear.weights
model.offsets              f4  column,2,table      weights.offsets 2 0
model.slopes               f4  column,2,class      weights.slopes 2 0
model.biases               f4  class,2,2           weights.biases 3 0
optimizer.covariance       f8  3,8,8               weights.linear.covariance
optimizer.offset_squares   f4  column,2,table      weights.offsets 2 1
optimizer.slope_squares    f4  column,2,class      weights.slopes 2 1
optimizer.bias_squares     f4  class,2,2           weights.biases 3 1
optimizer.replays_due      f8  1                   clock.replays_due
optimizer.replay_phase     f8  1                   clock.replay_phase
optimizer.recency_gain     f8  1                   clock.recency_gain
optimizer.seed             u8  1                   clock.seed
schedule.epoch             i8  1                   clock.epoch
schedule.changed_at        i8  1                   clock.changed_at
schedule.drifted           ?   1                   clock.drifted
schedule.run               i8  1                   clock.run
schedule.last_label        i8  1                   card.totals.last
schedule.class_records     i8  class               card.seen
schedule.next_check        i8  1                   clock.next_check
schedule.next_selection    i8  1                   clock.next_selection
schedule.next_search       i8  1                   clock.next_search
schedule.max_pairs         i8  1                   clock.max_pairs
schedule.holdout           f8  1                   clock.holdout
drift.losses               f4  512                 cusum.losses
drift.seen                 i8  1                   cusum.level.seen
drift.usual                f8  1                   cusum.level.usual
drift.excess               f8  1                   cusum.level.excess
drift.run                  i8  1                   cusum.level.run
sample.window              i8  1                   sample.used.window
sample.thin_at             i8  1                   sample.used.thin_at
sample.class_weights       f8  class               sample.class_weights
sample.label               i2  row                 sample.rows.label
sample.weight              f8  row                 sample.rows.weight
sample.time                i8  row                 sample.rows.time
sample.held_out            ?   row                 sample.rows.held_out
sample.fingerprint         u8  row                 sample.rows.fingerprint
sample.residual            f4  row                 sample.rows.residual
sample.counted             f4  row,table           sample.counted
sample.proba               f4  row,class           sample.proba
sample.size                i4  row                 sample.rows.size
sample.entries             u4  item                sample.entries
sample.numbers             f8  number              sample.numbers
diagnostics.dropped_in     u4  entry               vocabulary.entries.dropped_in
diagnostics.dropped_pace   i8  1                   clock.pace
diagnostics.scored         i8  1                   card.totals.scored
diagnostics.loss           f8  1                   card.totals.loss
diagnostics.majority       i8  1                   card.totals.majority
diagnostics.confusion      i8  class,class         card.confusion
diagnostics.timeline       i8  128,7               card.timeline
diagnostics.timeline_pace  i8  1                   card.totals.pace
diagnostics.band_rows      i8  10                  card.calibration.rows
diagnostics.band_right     i8  10                  card.calibration.right
diagnostics.band_sum       f8  10                  card.calibration.confidence
"""
SCHEMAS = {
    "NaiveBayes": _fields(_OF_BOTH + _OF_TEXTBOOK),
    "StreamingNB": _fields(_OF_BOTH + _OF_STREAMING),
}


def to_arrays(kind: str, learnt: streaming.Learnt | textbook.Learnt) -> dict[str, Array]:
    """What a file stores of a model's state."""
    memory, stored = dict(flatten(learnt)), {}
    for name, dtype, _, source, part in SCHEMAS[kind]:
        array = memory[source].take(part[1], part[0]) if part else memory[source]
        stored[name] = array.astype(dtype, casting="equiv", copy=False)
    return stored


def from_arrays(kind: str, stored: Mapping[str, Array], classes: int) -> Any:
    """Undo `to_arrays`. Raises ValueError or KeyError for arrays that no model could have."""
    is_streaming = kind == "StreamingNB"
    template = streaming.Learnt.empty() if is_streaming else textbook.Learnt.empty()
    memory, lengths = (
        dict(flatten(template)),
        {"class": classes, "table": len(template.tables.unit)},
    )
    for name, dtype, axes, source, part in SCHEMAS[kind]:
        array = stored[name]
        require(array.dtype == dtype and array.ndim == len(axes), name)
        for axis, length in zip(axes, array.shape, strict=True):
            require(
                length == lengths.setdefault(axis, int(axis) if axis.isdigit() else length), name
            )
        if array.dtype.kind == "f":
            require((np.isfinite(array) | (array == np.inf) & name.endswith("edges")).all(), name)
        memory[source] = np.stack([memory[source], array], part[0]) if part and part[1] else array
    memory |= _vocabulary_links(stored)
    if is_streaming:
        memory |= _sample_links(stored) | {"card.odds": np.zeros((classes, 2, 0), np.int64)}
    else:
        memory["vocabulary.entries.dropped_in"] = np.zeros(lengths["entry"], np.uint32)
        for name in "mean", "inverse_sd":
            memory[f"columns.table.{name}"] = np.zeros(lengths["column"])
    learnt = unflatten(template, memory)
    learnt.check(classes)
    return learnt


def _starts(sizes: Array) -> Array:
    return sizes.cumsum(dtype=np.int64) - sizes


def _vocabulary_links(stored: Mapping[str, Array]) -> dict[str, Array]:
    """What memory holds of the vocabulary, and a file leaves out because it follows."""
    kinds, columns = stored["model.entry.kind"], stored["model.entry.column"]
    owners = np.flatnonzero(kinds == COLUMN).astype(np.uint32)
    is_own = (kinds == COLUMN) | (kinds == TOKEN)
    features = np.where(is_own, np.arange(len(kinds), dtype=np.uint32), owners[columns])
    return {
        "vocabulary.used.entries": np.array([len(kinds)]),
        "vocabulary.used.name_bytes": np.array([len(stored["model.entry.names"])]),
        "vocabulary.entries.name_start": _starts(stored["model.entry.name_size"]),
        "vocabulary.entries.feature": features,
        "columns.used": np.array([len(owners)]),
        "columns.table.entry": owners,
    }


def _sample_links(stored: Mapping[str, Array]) -> dict[str, Array]:
    """The same for the sample: where each row's entries and numbers are."""
    sizes, entries = stored["sample.size"], stored["sample.entries"]
    within(sizes, len(entries) + 1, "sample row")
    numbers = np.append(0, (stored["model.entry.kind"][entries] == BIN).cumsum())
    require((sizes.sum(), numbers[-1]) == (len(entries), len(stored["sample.numbers"])), "sample")
    starts = _starts(sizes)
    return {
        "sample.used.rows": np.array([len(sizes)]),
        "sample.used.entries": np.array([len(entries)]),
        "sample.used.numbers": numbers[-1:],
        "sample.rows.start": starts,
        "sample.rows.first_number": numbers[starts],
        "sample.rows.numbers": (numbers[starts + sizes] - numbers[starts]).astype(np.int32),
    }
