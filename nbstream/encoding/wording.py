"""Vocabulary entries in the user's own words: `job = student`, `age 60 to 72`, `"prize"`."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from nbstream.encoding.encoder import Encoder
from nbstream.encoding.values import unpack_name
from nbstream.encoding.vocabulary import ABSENT, CATEGORY, PAIRED, TOKEN, id_of


def _range(low: float, high: float) -> str:
    """Rounded to as few digits as keep the two ends apart."""
    for digits in range(2, 16):
        shown = [f"{float(f'{edge:.{digits}g}'):.12g}" for edge in (low, high)]
        gap = (
            high - low if math.isfinite(high - low) else abs(low if math.isinf(high) else high) / 10
        )
        if all(
            math.isinf(e) or abs(float(s) - e) <= gap / 10
            for s, e in zip(shown, (low, high), strict=True)
        ):
            break
    if math.isinf(low):
        return f"up to {shown[1]}"
    return f"over {shown[0]}" if math.isinf(high) else f"{shown[0]} to {shown[1]}"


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
    if found["kind"] == TOKEN:
        return f"a {len(text)}-digit number" if text.startswith("#") else f'"{text}"'
    if found["kind"] == CATEGORY:
        return f"{title} = {text}"
    bins = encoder.columns.bins[found["column"], : column["bins"]]
    if len(bins) < 2 or entry not in bins["entry"]:
        return f"{title} = {record[title]}" if title in record else str(title)
    place = int((bins["entry"] == entry).argmax())
    return f"{title} {_range(bins['edge'][place - 1] if place else -math.inf, bins['edge'][place])}"
