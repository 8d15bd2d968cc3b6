"""Vocabulary entries in the user's own words: `job = student`, `age 60 to 72`, `"prize"`."""

import itertools
import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from nbstream.encoding.encoder import NGRAMS, TAGS, Encoder
from nbstream.encoding.vocabulary import ABSENT, CATEGORY, PAIRED, TOKEN, id_of
from nbstream.inputs.names import unpack_name


def _rounded(edges: list[float], place: int) -> str:
    """An edge, to a tenth of the narrower bin beside it."""
    gaps = [high - low for low, high in itertools.pairwise(edges[max(0, place - 1) : place + 2])]
    gap = min(gaps, default=abs(edges[place]) / 10)
    digits = -math.floor(math.log10(gap / 5)) if 1e-300 < gap < math.inf else 12
    return f"{round(edges[place], digits) + 0.0:.12g}"


def _range(edges: list[float], place: int) -> str:
    if place == 0:
        return f"up to {_rounded(edges, 0)}"
    low = _rounded(edges, place - 1)
    return f"over {low}" if place == len(edges) else f"{low} to {_rounded(edges, place)}"


def describe(encoder: Encoder, entry: int, record: Mapping[Any, Any]) -> str:
    """`record` supplies the number of a column that is not cut into bins."""
    vocabulary = encoder.vocabulary
    found, name = vocabulary.entries[entry], vocabulary.name_of(entry)
    if found["kind"] == PAIRED:
        keys = np.frombuffer(name[:16].ljust(16), "<u8")
        parts = [id_of(vocabulary, encoder.index, key) for key in keys]
        if all(part != ABSENT and vocabulary.entries["kind"][part] != PAIRED for part in parts):
            return " and ".join(sorted(describe(encoder, part, record) for part in parts))
    column = encoder.columns.table[found["column"]]
    title = unpack_name(vocabulary.name_of(column["entry"]))
    text = unicodedata.normalize("NFC", name.decode(errors="ignore"))
    if found["kind"] == TOKEN and column["role"] == TAGS:
        return f"{title} has {text}"
    if found["kind"] == TOKEN and column["role"] == NGRAMS:
        return f'{str(title).removesuffix(".chars")} has "{text}"'
    if found["kind"] == TOKEN:
        return f"a {len(text)}-digit number" if text.startswith("#") else f'"{text}"'
    if found["kind"] == CATEGORY:
        return f"{title} = {text}"
    edges = [edge for edge in column["edges"].tolist() if edge < math.inf]
    bins = encoder.columns.bins[found["column"], : len(edges) + 1].tolist()
    if not edges or entry not in bins:
        return f"{title} = {record[title]}" if title in record else str(title)
    return f"{title} {_range(edges, bins.index(entry))}"
