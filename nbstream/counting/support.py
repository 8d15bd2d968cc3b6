"""How much a model has seen of some records: what is worth exploring."""

import numpy as np

from nbstream._native.jit import lean_kernel
from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, Tables
from nbstream.encoding.encoder import CODES, UNDECIDED, Encoder
from nbstream.encoding.vocabulary import ABSENT, TEXT, Index, Vocabulary, find
from nbstream.inputs.cells import Batch, Chunk, is_string, row_of


@lean_kernel
def _lower(
    vocabulary: Vocabulary, index: Index, columns: Array, tables: Tables, chunk: Chunk, least: Array
) -> None:
    """Lower each row's `least` to the count of its rarest category."""
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for name, cell in zip(names, cells):  # noqa: B905 (there may be more names)
            column = find(vocabulary, index, name["key"]) if is_string(cell) else ABSENT
            if column == ABSENT or vocabulary.entries[column]["standing"] == TEXT:
                continue
            role = columns[vocabulary.entries[column]["column"]]["role"]
            if (role == UNDECIDED) | (role == CODES):
                entry, count = find(vocabulary, index, cell["key"]), 0.0
                for label in range(len(tables.totals) if entry != ABSENT else 0):
                    count += tables.counts[entry, label, LASTING]
                least[row] = min(least[row], count / tables.unit[LASTING])


def support(encoder: Encoder, tables: Tables, batch: Batch) -> Array:
    """For each row, how many records held its rarest category; infinity if it has none."""
    least, done = np.full(len(batch), np.inf), 0
    for chunk in batch.chunks():
        _lower(
            encoder.vocabulary, encoder.index, encoder.columns.table, tables, chunk, least[done:]
        )
        done += len(chunk.bounds) - 1
    return least
