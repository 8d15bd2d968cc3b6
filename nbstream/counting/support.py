"""How much a model has seen of some records: what is worth exploring, and what is misspelt."""

from collections.abc import Hashable

import numpy as np

from nbstream._native.jit import lean_kernel, signed
from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, Tables
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import ABSENT, DROPPED, TEXT, Index, Vocabulary, find
from nbstream.inputs.cells import Batch, Chunk, row_of

_MANY = 20


@lean_kernel
def _lower(
    vocabulary: Vocabulary, index: Index, tables: Tables, chunk: Chunk, least: Array
) -> None:
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for name, cell in zip(names, cells):  # noqa: B905 (there may be more names)
            column = find(vocabulary, index, name["key"]) if cell["size"] > 0 else ABSENT
            if column != ABSENT and vocabulary.entries[column]["standing"] != TEXT:
                entry, count = find(vocabulary, index, cell["key"]), 0.0
                for label in range(len(tables.totals) if entry != ABSENT else 0):
                    count += tables.counts[entry, label, LASTING]
                least[row] = min(least[row], count / tables.unit[LASTING])


def support(encoder: Encoder, tables: Tables, batch: Batch) -> Array:
    """For each row, how many records held its rarest category; infinity if it has none."""
    least, done = np.full(len(batch), np.inf), 0
    for chunk in batch.chunks():
        _lower(encoder.vocabulary, encoder.index, tables, chunk, least[done:])
        done += len(chunk.bounds) - 1
    return least


@lean_kernel
def _tally_known(vocabulary: Vocabulary, index: Index, chunk: Chunk, tallies: Array) -> None:
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for name, cell in zip(names, cells):  # noqa: B905 (there may be more names)
            column = find(vocabulary, index, name["key"]) if cell["size"] > 0 else ABSENT
            if column != ABSENT:
                is_known = find(vocabulary, index, cell["key"]) != ABSENT
                tallies[signed(is_known), vocabulary.entries[column]["column"]] += 1


def strange_columns(encoder: Encoder, batch: Batch) -> list[Hashable]:
    """The active columns of categories in which the batch has many values, and none is known."""
    ids = encoder.columns.live()["entry"]
    tallies = np.zeros((2, len(ids)), np.int64)
    for chunk in batch.chunks():
        _tally_known(encoder.vocabulary, encoder.index, chunk, tallies)
    is_read = ~np.isin(encoder.vocabulary.entries["standing"][ids], [DROPPED, TEXT])
    return encoder.feature_names(ids[is_read & (tallies[0] >= _MANY) & (tallies[1] == 0)])
