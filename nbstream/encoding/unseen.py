"""Categories that a model has never learnt, or has learnt twice, for how they are written."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from nbstream._native.jit import lean_kernel
from nbstream.arrays import Array
from nbstream.encoding.encoder import CODES, UNDECIDED, Encoder
from nbstream.encoding.vocabulary import ABSENT, CATEGORY, DROPPED, TEXT, Index, Vocabulary, find
from nbstream.inputs.cells import Chunk, is_string, row_of

_MANY, _FEW = 20, 1000
_MOST_KNOWN = 20_000  # Of a column's categories. With more, it is a column of ids.


@lean_kernel
def _match(vocabulary: Vocabulary, index: Index, chunk: Chunk, rows: Array, known: Array) -> None:
    """For each string cell, `rows` gets its column's row, and `known` whether it is a category."""
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for at in range(len(cells)):
            owner = find(vocabulary, index, names[at]["key"]) if is_string(cells[at]) else ABSENT
            if owner != ABSENT:
                rows[chunk.bounds[row] + at] = vocabulary.entries[owner]["column"]
                known[chunk.bounds[row] + at] = find(vocabulary, index, cells[at]["key"]) != ABSENT


def _plain(text: str) -> str:
    """Near enough to what the encoder would look up."""
    text = text.strip().removesuffix(".0")
    return text.lower() if text.lower() in ("true", "false") else text


class Unseen:
    """What some chunks hold in a model's active columns of categories that have no n-grams."""

    def __init__(self, encoder: Encoder, chunks: Iterable[Chunk]) -> None:
        self._encoder, table = encoder, encoder.columns.live()
        standings = encoder.vocabulary.entries["standing"][table["entry"]]
        is_read = np.isin(table["role"], [UNDECIDED, CODES]) & ~np.isin(standings, [DROPPED, TEXT])
        is_read &= ~np.isin(encoder.column_keys(), table["source"][encoder.ngram_columns])
        is_read = np.append(is_read, False)  # For the row -1, of a cell with no known column.
        self._values: dict[int, Counter[bytes]] = defaultdict(Counter)
        self._has_known = np.zeros(len(is_read), bool)
        for chunk in chunks:
            rows, known = np.full(chunk.bounds[-1], -1), np.zeros(chunk.bounds[-1], bool)
            _match(encoder.vocabulary, encoder.index, chunk, rows, known)
            self._has_known[rows[known]] = True
            places, data = np.flatnonzero(is_read[rows] & ~known), chunk.data.data
            spans = chunk.cells[places][["start", "size"]].tolist()
            for row, (start, size) in zip(rows[places].tolist(), spans, strict=True):
                self._values[row][bytes(data[start : start + size])] += 1

    def _name(self, row: int) -> Hashable:
        return self._encoder.feature_names(self._encoder.columns.table["entry"][[row]])[0]

    def _compared(self, row: int) -> tuple[set[str], set[str]]:
        """The column's unseen values, and its categories. Both are empty if it has very many."""
        vocabulary = self._encoder.vocabulary
        own = np.flatnonzero(vocabulary.live()["column"] == row)
        own = own[vocabulary.entries["kind"][own] == CATEGORY]
        if len(own) > _MOST_KNOWN:
            return set(), set()
        values = {_plain(value.decode(errors="replace")) for value in self._values[row]}
        return values, {name.decode(errors="replace") for name in vocabulary.names_of(own)}

    def strange_columns(self) -> list[Hashable]:
        """Those in which many rows have a value, and none is known."""
        return [
            self._name(row)
            for row, values in self._values.items()
            if values.total() >= _MANY and not self._has_known[row]
            if set.isdisjoint(*self._compared(row))
        ]

    def in_another_case(self) -> dict[Hashable, dict[str, str]]:
        """For each column, the unseen values that differ only in case from one that was learnt."""
        found = {}
        for row in self._values:
            values, known = self._compared(row)
            folded = {name.casefold(): name for name in sorted(known)}
            alike = {own: folded.get(own.casefold()) for own in sorted(values - known)}
            if pairs := {own: name for own, name in alike.items() if name}:
                found[self._name(row)] = pairs
        return found


def learnt_in_two_cases(encoder: Encoder) -> dict[Hashable, tuple[str, str]]:
    """For each column with few categories, two that differ only in case, if any do."""
    vocabulary, table, found = encoder.vocabulary, encoder.columns.live(), {}
    own = np.flatnonzero(vocabulary.live()["kind"] == CATEGORY)
    rows = vocabulary.entries["column"][own]
    is_few = (np.bincount(rows, minlength=len(table)) <= _FEW)[rows]
    seen: dict[tuple[int, str], str] = {}
    for row, name in zip(rows[is_few].tolist(), vocabulary.names_of(own[is_few]), strict=True):
        text = name.decode(errors="replace")
        if len(text) > 2 and (other := seen.setdefault((row, text.casefold()), text)) != text:
            found[row] = other, text
    return dict(
        zip(encoder.feature_names(table["entry"][list(found)]), found.values(), strict=True)
    )
