"""Word counts, as River's `BagOfWords` and scikit-learn's `CountVectorizer` give them.

A word is a key or a column there, but to a model it is a token of the one column COLUMN. So a word
that a record lacks costs nothing, and the textbook model is multinomial.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from nbstream.errors import InputError
from nbstream.inputs.cells import LIST_START, NEXT_TAG, REPEATS
from nbstream.inputs.roles import Roles
from nbstream.inputs.values import as_text, is_missing

COLUMN = "counts"
MOST_RECORDS_TO_TELL = 32
_LARGEST = 10_000  # The most that a word counts for in one record.


def _is_count(value: Any) -> bool:
    is_number = isinstance(value, int | float | np.integer | np.floating)
    return is_number and not isinstance(value, bool) and 0 <= value < math.inf and value % 1 == 0


def _word(name: Hashable) -> bytes:
    """River names an n-gram by a tuple of words."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else as_text(name, name)
    return text.encode(errors="replace")


def _cell(words: Sequence[bytes], counts: Sequence[Any]) -> bytes | None:
    tags = [
        word if count == 1 else b"%b%b%d" % (word, REPEATS, min(count, _LARGEST))
        for word, count in zip(words, counts, strict=True)
        if count
    ]
    return LIST_START + NEXT_TAG.join(tags) if tags else None


def gathered(x: dict[Any, Any], roles: Roles) -> dict[Any, Any]:
    """A flat record with its whole numbers in one cell, but for those that have another role."""
    named = roles.named()
    counts = {name: value for name, value in x.items() if _is_count(value) and name not in named}
    others = {name: value for name, value in x.items() if name not in counts}
    if not counts:
        return others
    if COLUMN in others:
        raise InputError(
            f"{COLUMN!r} names the word counts, so no other feature can have that name"
        )
    return others | {COLUMN: _cell(list(map(_word, counts)), list(counts.values()))}


def sparse_parts(X: Any) -> tuple[Any, Sequence[Hashable]] | None:
    """A sparse matrix or a wholly sparse pandas frame, as a CSR matrix and its columns' names."""
    if hasattr(X, "iloc") and X.shape[1:] > (0,) and hasattr(X, "sparse"):
        if all(kind.fill_value == 0 or is_missing(kind.fill_value) for kind in set(X.dtypes)):
            columns = [X.iloc[:, at].array for at in range(X.shape[1])]
            return _from_columns(columns, len(X)), X.columns.tolist()
    elif hasattr(X, "tocsr") and X.ndim == 2:
        return X.tocsr(), range(X.shape[1])
    return None


def _from_columns(columns: list[Any], rows: int) -> Any:
    from scipy.sparse import csc_array

    values = np.concatenate([own.sp_values for own in columns])
    places = np.concatenate([own.sp_index.indices for own in columns])
    ends = np.cumsum([0, *(len(own.sp_values) for own in columns)])
    return csc_array((values, places, ends), (rows, len(columns))).tocsr()


def sparse_records(matrix: Any, names: Sequence[Hashable], roles: Roles) -> list[dict[Any, Any]]:
    """The rows of a CSR matrix, as `gathered` would give them."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    places, values = matrix.indices.tolist(), matrix.data.tolist()
    rows = list(map(slice, matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist()))
    if roles.named() or not ((matrix.data >= 0) & (matrix.data == matrix.data.round())).all():
        keys = [names[place] for place in places]
        return [dict(zip(keys[row], values[row], strict=True)) for row in rows]
    by_place = {place: _word(names[place]) for place in set(places)}
    words = list(map(by_place.__getitem__, places))
    return [{COLUMN: _cell(words[row], values[row])} for row in rows]


def is_count_matrix(matrix: Any) -> bool:
    """Whether a sparse matrix holds integers, none negative, of which half or more are 1."""
    values = matrix.data[matrix.data != 0]
    is_whole = values.dtype.kind in "iu" and len(values) > 0
    return bool(is_whole and values.min() > 0 and (values == 1).mean() >= 0.5)


def as_counts(x: object) -> dict[Any, int] | None:
    """The record, if it holds nothing but whole numbers from 1 up."""
    if not isinstance(x, Mapping):
        return None
    counts = {}
    for name, value in x.items():
        if _is_count(value) and value:
            counts[name] = min(int(value), 2**53)
        elif not is_missing(value) and not (isinstance(value, str | bytes) and not value):
            return None
    return counts


def are_word_counts(records: Sequence[dict[Any, int]]) -> bool:
    """Whether the keys differ from one record to the next, and half the values or more are 1.

    A table of whole numbers has much the same keys in every row.
    """
    values = [value for x in records for value in x.values()]
    keys, widest = len(set().union(*records)), max(map(len, records))
    return keys >= max(4, 1.5 * widest) and 2 * values.count(1) >= len(values)
