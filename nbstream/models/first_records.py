"""What a model makes of the first records that it learns: misnamed columns, and word counts."""

import difflib
import re
import warnings
from collections.abc import Collection, Hashable, Iterator
from typing import Any

import numpy as np

from nbstream.errors import InputError
from nbstream.inputs import counts
from nbstream.inputs.names import pack_name, storable
from nbstream.inputs.nested import ancestors, flattened, with_ancestors
from nbstream.models.batches import names_in
from nbstream.models.labels import Targets

# Records that may yet prove to be word counts, each as its sorted (name, count) pairs, its label
# and its weight. If they do, the model starts again from them.
Early = list[tuple[Any, Hashable, float]]


def _near_miss(named: Collection[Hashable], present: Collection[Hashable]) -> str | None:
    """A message, if a column that was named is absent, and one that was not has nearly its name."""
    columns, present = set(present), set(with_ancestors(present))
    others = {str(name).casefold(): name for name in present if name not in named}
    for name in sorted(named, key=str):
        if name in present or not columns.isdisjoint(ancestors(name)):  # It may be `ts.hour`.
            continue
        for near in difflib.get_close_matches(str(name).casefold(), others, 3, 0.8):
            # Numbered columns are all alike.
            if near == str(name).casefold() or re.findall(r"\d+", near) == re.findall(
                r"\d+", str(name)
            ):
                return f"there is no column {name!r}; did you mean {others[near]!r}?"
    return None


def _names(x: Any, named: Collection[Hashable]) -> list[Hashable]:
    """The keys that were named are not looked into, as some of those are to be ignored."""
    return [*x, *flattened(x, named)]


def check_names(named: Collection[Hashable], X: Any) -> None:
    """A table shows all its columns, so a near miss is refused. A dict may just lack a key."""
    if not named:
        return
    is_table = not isinstance(X, list | tuple)
    present = names_in(X) if is_table else {name for x in X[:100] for name in _names(x, named)}
    if message := _near_miss(named, present):
        if is_table:
            raise InputError(message)
        warnings.warn(message, stacklevel=1)


def _records(X: Any, rows: list[int]) -> Iterator[Any]:
    if isinstance(X, list | tuple):
        return (X[row] for row in rows)
    from nbstream.inputs.matrices import unmasked

    if hasattr(X, "column_names"):
        return (X.slice(row, 1).to_pylist()[0] for row in rows)
    if hasattr(X, "iter_rows"):
        return (X.row(row, named=True) for row in rows)
    values = X.take(rows).to_numpy(object) if hasattr(X, "iloc") else unmasked(X[rows])
    return (dict(zip(names_in(X), own.tolist(), strict=True)) for own in values)


def with_more(early: Early, X: Any, targets: Targets) -> Early | bool:
    """Whether the stream is of word counts or, if that is not yet clear, the records so far.

    It depends only on the records that have some weight, and on their order.
    """
    rows = np.flatnonzero(targets.weights)[: counts.MOST_RECORDS_TO_TELL - len(early)].tolist()
    if not rows:
        return early
    if parts := counts.sparse_parts(X):
        return counts.is_count_matrix(parts[0])
    early, seen = list(early), [dict(x) for x, _, _ in early]
    for row, x in zip(rows, _records(X, rows), strict=True):
        if (x := counts.as_counts(x)) is None:
            return False
        seen.append(x)
        if counts.are_word_counts(seen):
            return True
        pairs = [(storable(name, "a feature's name"), x[name]) for name in sorted(x, key=pack_name)]
        early.append((pairs, targets.labels[targets.codes[row]], float(targets.weights[row])))
    return early if len(early) < counts.MOST_RECORDS_TO_TELL else False
