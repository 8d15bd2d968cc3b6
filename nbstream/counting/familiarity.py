"""How much a model has seen of a record, which tells a recommender what is worth exploring."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, Tables
from nbstream.encoding.cells import Chunk
from nbstream.encoding.vocabulary import ABSENT, TEXT, Index, Vocabulary, find
from nbstream.jit import brief_kernel


@brief_kernel
def familiarity(vocabulary: Vocabulary, index: Index, tables: Tables, chunk: Chunk) -> Array:
    """For each row, how many records held its rarest category; infinity if it has none."""
    least = np.full(len(chunk.bounds) - 1, np.inf)
    for row in range(len(least)):
        for cell in chunk.cells[chunk.bounds[row] : chunk.bounds[row + 1]]:
            column = find(vocabulary, index, cell["column"]) if cell["size"] else ABSENT
            if column != ABSENT and vocabulary.entries[column]["standing"] != TEXT:
                entry, count = find(vocabulary, index, cell["key"]), 0.0
                for label in range(len(tables.totals) if entry != ABSENT else 0):
                    count += tables.counts[entry, label, LASTING]
                least[row] = min(least[row], count / tables.unit[LASTING])
    return least
