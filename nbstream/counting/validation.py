"""Checks on state read from a file. Kernels trust every index, so a bad one must stop here."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import Tables
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import Columns
from nbstream.encoding.vocabulary import COLUMN, PAIRED, Vocabulary
from nbstream.streaming.samples import Sample


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _within(values: Array, end: float, what: str) -> None:
    _require(((values >= 0) & (values < end)).all(), what)


def check_sample(sample: Sample, now: int, entries: int, classes: int, kept_classes: int) -> None:
    rows, size = sample.rows, len(sample.entries)
    _require(sample.used.shape == (1,) and sample.used["limit"][0] > 0, "sample")
    _require(sample.used[0].item()[:2] == (len(rows), size), "sample size")
    _require(sample.shares.shape == (size, kept_classes), "sample evidence")
    _require(sample.proba.shape == (len(rows), classes), "sample evidence")
    _within(sample.entries, entries, "sample entry")
    _within(rows["time"], now, "sample time")
    _within(rows["label"], classes, "sample label")
    _within(rows["size"], size + 1, "sample row")
    _require(rows["size"].sum() == size, "sample row")
    _require((rows["start"] == rows["size"].cumsum() - rows["size"]).all(), "sample row")


def check_finite(array: Array, shape: tuple[int, ...]) -> None:
    _require(array.shape == shape and (array.dtype.names or np.isfinite(array).all()), "array")


def check_counts(
    vocabulary: Vocabulary, columns: Columns, tables: Tables, per_entry: tuple[int, int]
) -> None:
    entries, width = vocabulary.entries, len(columns.table)
    _require(columns.bins.shape == (width, BINS) and columns.cap.shape == (1,), "shape")
    for array, shape in zip(
        tables, [(len(entries), *per_entry), per_entry, per_entry[1:]], strict=True
    ):
        check_finite(array, shape)
        _within(array, np.inf, "count")
    sizes = vocabulary.used[["entries", "name_bytes"]].tolist()
    _require(sizes == [(len(entries), len(vocabulary.names))], "vocabulary")
    _require(columns.used.tolist() == [width], "column count")
    _require(columns.cap[0] >= 10 and vocabulary.used["cap"][0] >= 200, "cap")
    _within(entries["feature"], len(entries), "feature")
    _within(entries["column"], width, "column")
    _within(entries["kind"], PAIRED + 1, "kind")
    _within(entries["name_start"], len(vocabulary.names) + 1, "name")
    _within(entries["name_start"] + entries["name_size"], len(vocabulary.names) + 1, "name")
    owners = np.flatnonzero(entries["kind"] == COLUMN)
    _require(np.array_equal(columns.table["entry"], owners), "column")
    _within(columns.table["bins"], BINS + 1, "bin count")
    _within(columns.bins["entry"], max(1, len(entries)), "bin")


def check_clock(clock: np.void) -> None:
    _require(0 <= clock["epoch"] <= clock["now"] < 2**60 and 0 <= clock["pace"] < 60, "clock")
