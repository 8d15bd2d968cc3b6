"""Finding the string columns whose values keep being new, and whose character n-grams would pay.

The vocabulary already holds such a column's values in the order in which they came, and the counts
give the class of each. So the trial needs no sample of its own, and a column of random ids never
has an n-gram counted.
"""

import re
import warnings
from collections.abc import Hashable

import numpy as np

from nbstream._native.jit import kernel, signed
from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, Tables
from nbstream.encoding.encoder import CODES, UNDECIDED, Encoder
from nbstream.encoding.vocabulary import CATEGORY, TEXT
from nbstream.inputs.cells import LISTED_TOKEN
from nbstream.inputs.dates import odd_date_format
from nbstream.text.ngrams import BUFFER_BYTES, MOST_NGRAMS, list_ngrams

_FEWEST_VALUES, _MOST_VALUES, _MOST_CLASSES = 100, 1000, 32
_LEAST_NEW_SHARE = 0.25  # Of the records that held the column.
_YOUNG, _YOUNG_NEW_SHARE = 2000, 0.75  # At first, many values are new in any large column.
_LEAST_Z = 3.5
_LONGEST_WAIT = 1 << 20  # Records. Until then, each wait is as long as the stream so far.
_FRACTION = re.compile(r"[-+]?\d+\.\d+")


@kernel
def _ngram_keys(names: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """For each n-gram of the strings `names[starts[i]:][:sizes[i]]`, its key and that i."""
    buffer, ngrams = np.zeros(BUFFER_BYTES, np.uint8), np.zeros(MOST_NGRAMS, LISTED_TOKEN)
    keys, owners = (
        np.empty(len(starts) * MOST_NGRAMS, np.uint64),
        np.empty(len(starts) * MOST_NGRAMS, np.int64),
    )
    count = 0
    for value in range(len(starts)):
        at, end = signed(starts[value]), signed(starts[value]) + sizes[value]
        for ngram in ngrams[: list_ngrams(names, at, end, np.uint64(0), buffer, ngrams)]:
            keys[count], owners[count], count = ngram["key"], value, count + 1
    return keys[:count], owners[:count]


def _z_on_later_values(keys: Array, owners: Array, labels: Array) -> float:
    """How well the first half's n-grams tell the second half's classes, in standard errors.

    Split so, ids that only count upwards get no credit for following a drift in the classes.
    """
    half, classes = len(labels) // 2, labels.max() + 1
    ngrams, is_early = np.unique(keys, return_inverse=True)[1], owners < half
    counts = np.zeros((ngrams.max() + 1, classes))
    np.add.at(counts, (ngrams[is_early], labels[owners[is_early]]), 1)
    expected = counts.sum(1, keepdims=True) * np.bincount(labels[:half], minlength=classes) / half
    evidence = np.log((counts + 1) / (expected + 1))[ngrams[~is_early]]
    later, owners = labels[half:], owners[~is_early] - half
    scores = np.column_stack([np.bincount(owners, own, len(later)) for own in evidence.T])
    # Against the same scores with the later labels shuffled.
    shares = np.bincount(later, minlength=classes) / len(later)
    scores = scores - scores.mean(0)
    scores -= (scores @ shares)[:, None]
    variance = (scores**2 @ shares).sum()
    return scores[np.arange(len(later)), later].sum() / np.sqrt(variance) if variance > 1e-9 else 0


def _advise(column: Hashable, values: list[str]) -> None:
    """Such a column would be of far more use if it were declared."""
    if format := odd_date_format(values):
        advice = f"dates that are not in ISO 8601; give time={{{column!r}: {format!r}}}, or --time"
    elif all(map(_FRACTION.fullmatch, values)):
        advice = f"numbers as strings; give numeric=[{column!r}], or --numeric"
    else:
        return
    warnings.warn(f"each value of {column!r} is a category, but it holds {advice}", stacklevel=1)


def paying_columns(encoder: Encoder, tables: Tables, now: int) -> list[Hashable]:
    """Try the columns whose turn it is after `now` records, and name those that pass."""
    table, entries = encoder.columns.live(), encoder.vocabulary.live()
    is_due = table["next_trial"] <= now
    if now < _FEWEST_VALUES or not is_due.any():
        return []
    table["next_trial"][is_due] = now + min(now, _LONGEST_WAIT)
    is_due &= (table["role"] == UNDECIDED) | (table["role"] == CODES)
    is_due &= ~table["marked"] & (table["source"] == 0)
    is_due &= entries["standing"][table["entry"]] != TEXT
    if not is_due.any():
        return []
    is_due &= ~np.isin(encoder.column_keys(), table["source"][encoder.ngram_columns])
    categories = np.flatnonzero(entries["kind"] == CATEGORY)
    rows, found = entries["column"][categories], []
    per_record = max(tables.totals[:, LASTING].sum() / tables.unit[LASTING] / now, 1e-30)
    held = tables.frequencies(len(entries))[categories] / per_record
    values, once, records = (np.bincount(rows, own, len(table)) for own in (None, held < 1.5, held))
    # Good and Turing: the share of records whose value came once is the chance of a new one.
    is_due &= once >= records * (_YOUNG_NEW_SHARE if now < _YOUNG else _LEAST_NEW_SHARE)
    for row in np.flatnonzero(is_due & (values >= _FEWEST_VALUES)):
        own = categories[rows == row][-_MOST_VALUES:]
        labels = tables.counts[own, :, LASTING].argmax(1)
        # Classes are renumbered by how common they are, and the rarest become one.
        ranks = (-np.bincount(labels)).argsort(kind="stable").argsort()
        starts, sizes = entries["name_start"][own], entries["name_size"][own]
        keys, owners = _ngram_keys(encoder.vocabulary.names, starts, sizes)
        [name] = encoder.feature_names(table["entry"][[row]])
        _advise(name, [encoder.vocabulary.name_of(at).decode(errors="ignore") for at in own[:30]])
        if _z_on_later_values(keys, owners, ranks[labels].clip(max=_MOST_CLASSES)) > _LEAST_Z:
            found.append(name)
    return sorted(found, key=str)
