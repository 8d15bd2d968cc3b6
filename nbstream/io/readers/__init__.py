"""Data files as a stream of blocks of flat rows."""

from nbstream.io.readers.blocks import Block
from nbstream.io.readers.cell_types import Hints
from nbstream.io.readers.source import Source, read_records

__all__ = ["Block", "Hints", "Source", "read_records"]
