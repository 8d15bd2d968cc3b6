"""Checks on state read from a file. Kernels trust every index, so a bad one must stop here."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.samples import Sample
from nbstream.counting.state import Learnt
from nbstream.counting.tables import TABLES
from nbstream.counting.watch import HISTORY
from nbstream.counting.weights import SHARED
from nbstream.encoding.bins import BINS
from nbstream.encoding.vocabulary import COLUMN, TOKEN


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _within(values: Array, end: float, what: str) -> None:
    _require(((values >= 0) & (values < end)).all(), what)


def _check_sample(sample: Sample, entries: int, classes: int, kept_classes: int) -> None:
    rows, size = sample.rows, len(sample.entries)
    _require(sample.used.shape == (1,) and sample.used["limit"][0] > 0, "sample")
    _require(sample.used[0].item()[:2] == (len(rows), size), "sample size")
    _require(sample.shares.shape == (size, kept_classes), "sample evidence")
    _require(sample.baselines.shape == (len(rows), kept_classes), "sample evidence")
    _within(sample.entries, entries, "sample entry")
    _within(rows["label"], classes, "sample label")
    _within(rows["size"], size + 1, "sample row")
    _require(rows["size"].sum() == size, "sample row")
    _require((rows["start"] == rows["size"].cumsum() - rows["size"]).all(), "sample row")


def check(learnt: Learnt, classes: int) -> None:
    """Raise ValueError unless the arrays fit one another."""
    vocabulary, columns, weights = learnt.vocabulary, learnt.columns, learnt.weights
    entries, width = vocabulary.entries, len(columns.table)
    shapes = [
        (learnt.clock, (1,)),
        (columns.bins, (width, BINS)),
        (learnt.tables.counts, (len(entries), classes, TABLES)),
        (learnt.tables.totals, (classes, TABLES)),
        (learnt.tables.unit, (TABLES,)),
        (weights.shared, (SHARED,)),
        (weights.doubt, (SHARED, SHARED)),
        (weights.offsets, (width, 2, TABLES)),
        (weights.slopes, (width, classes, 2)),
        (weights.biases, (classes, 2, 2)),
        (learnt.watch.level, (1,)),
        (learnt.watch.losses, (HISTORY,)),
    ]
    _require(all(array.shape == shape for array, shape in shapes), "shape")
    _require(vocabulary.used.tolist() == [(len(entries), len(vocabulary.names))], "vocabulary")
    _require(columns.used.tolist() == [width], "column count")
    _require(all(np.isfinite(array).all() for array in weights), "weight")
    for array in learnt.tables:
        _within(array, np.inf, "count")
    _within(entries["feature"], len(entries), "feature")
    _within(entries["column"], width, "column")
    _within(entries["kind"], TOKEN + 1, "kind")
    _within(entries["name_start"], len(vocabulary.names) + 1, "name")
    _within(entries["name_start"] + entries["name_size"], len(vocabulary.names) + 1, "name")
    owners = np.flatnonzero(entries["kind"] == COLUMN)
    _require(np.array_equal(columns.table["entry"], owners), "column")
    _within(columns.table["bins"], BINS + 1, "bin count")
    _within(columns.bins["entry"], max(1, len(entries)), "bin")
    _check_sample(learnt.window, len(entries), classes, 0)
    _check_sample(learnt.reservoir, len(entries), classes, classes)
