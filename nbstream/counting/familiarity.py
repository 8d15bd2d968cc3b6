"""How much a model has seen of a record, which tells a recommender what is worth exploring."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, Tables
from nbstream.encoding.cells import Batch, Chunk, row_of
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import ABSENT, TEXT, Index, Vocabulary, find
from nbstream.jit import lean_kernel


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


def familiarity(encoder: Encoder, tables: Tables, batch: Batch) -> Array:
    """For each row, how many records held its rarest category; infinity if it has none."""
    least, done = np.full(len(batch), np.inf), 0
    for chunk in batch.chunks():
        _lower(encoder.vocabulary, encoder.index, tables, chunk, least[done:])
        done += len(chunk.bounds) - 1
    return least
