"""Parquet as blocks of a bounded size in bytes."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from nbstream.errors import RecordError
from nbstream.inputs.tables import flat_table
from nbstream.io.readers.blocks import Block
from nbstream.io.readers.lines import RowError

_BLOCK_BYTES, _FIRST_ROWS, _MOST_ROWS = 1 << 23, 16, 1 << 15


def parquet_blocks(stream: Any) -> Iterator[tuple[Block, float]]:
    """Each block, and the share of the file's rows that have then been read."""
    from pyarrow import parquet

    file = parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    stored = max((group.total_byte_size / max(1, group.num_rows) for group in groups), default=0)
    header = flat_table(pa.Table.from_batches([], file.schema_arrow))
    if not isinstance(header, list):  # Otherwise the columns depend on the rows, as in JSON.
        yield Block(header, ()), 0.0
    first = 1
    for batch in file.iter_batches(_FIRST_ROWS, use_threads=False):
        # The file's own sizes count a repeated value once, so the batches are measured too.
        fitting = int(_BLOCK_BYTES / max(stored, batch.nbytes / max(1, len(batch)), 1))
        file.reader.set_batch_size(max(1, min(fitting, _MOST_ROWS, 8 * first)))
        try:
            rows = flat_table(pa.Table.from_batches([batch]))
        except RecordError as error:
            raise RowError(first + error.row, error.reason) from None
        numbers, first = range(first, first + len(batch)), first + len(batch)
        yield Block(rows, numbers), (first - 1) / file.metadata.num_rows
