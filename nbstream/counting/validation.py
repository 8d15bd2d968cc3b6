"""Checks on state read from a file. Kernels trust every index, so a bad one must stop here."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import Tables
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import IGNORED, Columns
from nbstream.encoding.vocabulary import BIN, COLUMN, PAIRED, Vocabulary


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def within(values: Array, end: float, what: str) -> None:
    require(((values >= 0) & (values < end)).all(), what)


def check_counts(vocabulary: Vocabulary, columns: Columns, tables: Tables) -> None:
    """The file's schema has already checked every shape, and that numbers are finite."""
    entries, width = vocabulary.entries, len(columns.table)
    for array in tables:
        within(array, np.inf, "count")
    require(columns.used[0] == width, "column count")
    require(columns.cap[0] >= 10 and vocabulary.used["cap"][0] >= 200, "cap")
    within(entries["column"], width, "column")
    within(entries["kind"], PAIRED + 1, "kind")
    within(entries["name_start"] + entries["name_size"], len(vocabulary.names) + 1, "name")
    require((entries["column"][entries["kind"] == COLUMN] == np.arange(width)).all(), "column")
    within(columns.table["role"], IGNORED + 1, "role")
    within(columns.table["bins"], BINS + 1, "bin count")
    require((columns.table["bins"][entries["column"][entries["kind"] == BIN]] > 0).all(), "bin")
    within(columns.bins, max(1, len(entries)), "bin")
