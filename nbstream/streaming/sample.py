"""The records that a model keeps, to replay them and to choose bins, features and pairs.

The sample holds the latest records, and also the latest of each class, so that no run of one class
can push another class out. A held-out record takes no part in ranking features, and judges subsets.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined, kernel, lean_kernel
from nbstream._native.memory import move
from nbstream.arrays import Array, record, resized, with_room
from nbstream.counting.tables import TABLES
from nbstream.encoding.vocabulary import BIN

# However wide its records and however many its classes, a thinned sample holds no more numbers.
_BUDGET = 1 << 22
_FEW = 8
_FIRST_ROWS = 200  # Each time that the arrays grow costs as much as learning this many records.

# A row's entries are `size` from `start`. Those that are bins have their numbers, in the same
# order, `numbers` from `first_number`. `fingerprint` lets a record be found and unlearnt.
# `residual` is 1 less the probability that the population head last gave its label.
ROW = record(
    start="i8",
    first_number="i8",
    size="i4",
    numbers="i4",
    time="i8",
    weight="f8",
    fingerprint="u8",
    residual="f4",
    label="i2",
    held_out="?",
)
# `window` is the model's option. The sample is thinned once it has `thin_at` rows.
_USED = record(rows="i8", entries="i8", numbers="i8", window="i8", thin_at="i8")


class Sample(NamedTuple):
    """Rows are appended in the order in which they are learnt, and thinned now and then."""

    used: Array
    rows: Array
    entries: Array
    numbers: Array
    counted: Array  # row × table: what it adds to each of its entries in the lasting tables
    proba: Array  # row × class: its answer just before its label was learnt, or -1
    class_weights: Array  # class: the weight of its rows

    @classmethod
    def empty(cls, window: int) -> Self:
        return cls(
            np.array([(0, 0, 0, window, 2 * window)], _USED),
            np.zeros(0, ROW),
            np.zeros(0, np.uint32),
            np.zeros(0),
            np.zeros((0, TABLES), np.float32),
            np.zeros((0, 0), np.float32),
            np.zeros(0),
        )

    @property
    def window(self) -> int:
        return int(self.used["window"][0])

    def live(self) -> Array:
        return self.rows[: self.used["rows"][0]]

    def trimmed(self) -> Self:
        """Views without the spare room."""
        rows, entries, numbers, *_ = self.used[0].item()
        return self._replace(
            rows=self.rows[:rows],
            entries=self.entries[:entries],
            numbers=self.numbers[:numbers],
            counted=self.counted[:rows],
            proba=self.proba[:rows],
        )

    def with_room(self, width: int) -> Self:
        rows, entries, numbers, *_ = self.used[0].item()
        rows, entries = max(rows, _FIRST_ROWS), max(entries, 32 * _FIRST_ROWS)
        return self._replace(
            rows=with_room(self.rows, rows + 16),
            entries=with_room(self.entries, entries + width),
            numbers=with_room(self.numbers, numbers + width),
            counted=with_room(self.counted, rows + 16),
            proba=with_room(self.proba, rows + 16),
        )

    def with_class(self) -> Self:
        classes = len(self.class_weights) + 1
        rows, proba = self.rows.copy(), resized(self.proba, classes, axis=1)
        rows["residual"], proba[:, -1] = 1, -1  # No row has been tried against the new class.
        return self._replace(
            rows=rows, proba=proba, class_weights=resized(self.class_weights, classes)
        )

    def latest(self, rows: int, shares: Array, since: int = 0, held_out: int = -1) -> Array:
        """The places of the latest `rows` rows from the time `since`, oldest first.

        If their classes are clearly not in these shares, older rows are added for each class that
        has too few. `held_out` is 0 or 1 for only the rows of that kind. Held-out rows are
        few, so those are always added.
        """
        return _latest(self.live(), rows, shares, since, held_out)

    def fair_weights(self, places: Array, shares: Array) -> Array:
        """Weights for some rows, with a mean of 1, that give each class its share."""
        labels, weights = self.rows["label"][places], self.rows["weight"][places]
        weights *= (shares / np.bincount(labels, weights, len(shares)).clip(1e-300))[labels]
        return weights / max(weights.mean(), 1e-300) if len(places) else weights

    def thin(self, shares: Array, since: int = 0) -> None:
        """Keep the latest window, and of each class the latest that make up its share of one.

        Rows from before the time `since` go, but for a few of a class that has hardly any others.
        """
        _thin(
            self, shares * self.window * 8 / 7, since
        )  # So that a window of them is not held out.
        self.used["thin_at"] = self.used["rows"] + 2 * self.window

    def renumber(self, new_ids: Array, vocabulary: Array) -> None:
        """Follow an eviction. Entries whose new id is negative are gone."""
        _renumber(self, new_ids, vocabulary)


@kernel
def _latest(live: Array, rows: int, shares: Array, since: int, held_out: int) -> Array:
    """See `Sample.latest`. `live` holds the sample's rows, and `shares` each class's share."""
    places, found, held = np.empty(len(live), np.int64), 0, np.zeros(len(shares))
    for place in range(len(live) - 1, -1, -1):
        row = live[place]
        if row["time"] < since:
            break
        is_wanted = found < rows or held[row["label"]] + 1 <= rows * shares[row["label"]]
        if is_wanted and row["weight"] > 0 and row["held_out"] != 1 - held_out:
            held[row["label"]] += 1
            found += 1
            places[len(live) - found] = place
            if found == rows and held_out != 1 and not _is_skewed(held, shares, rows):
                break
    return places[len(live) - found :]


@inlined
def _is_skewed(held: Array, shares: Array, rows: int) -> bool:
    """Whether some class is off by over five standard errors, and by a quarter."""
    is_skewed = False
    for label in range(len(held)):
        expected = shares[label] * rows
        is_skewed |= (held[label] - expected) ** 2 > expected * max(25, expected / 16)
    return is_skewed


@kernel
def _thin(sample: Sample, quotas: Array, since: int) -> None:
    """Move the rows that stay to the front. `quotas` is how many each class may keep."""
    used, classes = sample.used[0], len(quotas)
    stays, held, kept = np.zeros(used["rows"], np.bool_), np.zeros(classes), 0
    size = np.zeros(classes)
    room = _BUDGET / quotas.sum()
    for place in range(used["rows"] - 1, -1, -1):
        row = sample.rows[place]
        label = row["label"]
        is_wanted = kept < used["window"] or held[label] < quotas[label]
        is_wanted &= row["time"] >= since or held[label] < _FEW
        if is_wanted and row["weight"] > 0 and size[label] + row["size"] <= room * quotas[label]:
            stays[place], kept = True, kept + 1
            held[label] += 1
            size[label] += row["size"] + classes
    rows = entries = numbers = 0
    for label in range(classes):
        sample.class_weights[label] = 0.0
    for place in range(used["rows"]):
        if stays[place]:
            sample.rows[rows] = sample.rows[place]
            row = sample.rows[rows]
            move(sample.entries, entries, sample.entries, row["start"], row["size"])
            move(sample.numbers, numbers, sample.numbers, row["first_number"], row["numbers"])
            for table in range(TABLES):
                sample.counted[rows, table] = sample.counted[place, table]
            for label in range(classes):
                sample.proba[rows, label] = sample.proba[place, label]
            row["start"], row["first_number"] = entries, numbers
            sample.class_weights[row["label"]] += row["weight"]
            rows, entries, numbers = rows + 1, entries + row["size"], numbers + row["numbers"]
    used["rows"], used["entries"], used["numbers"] = rows, entries, numbers


@lean_kernel
def _renumber(sample: Sample, new_ids: Array, vocabulary: Array) -> None:
    """`new_ids` has an id for each entry of `vocabulary`, as that was before the eviction."""
    entries = numbers = 0
    for row in sample.rows[: sample.used[0]["rows"]]:
        held, source = sample.entries[span_of(row)], row["first_number"]
        row["start"], row["first_number"] = entries, numbers
        for entry in held:
            is_bin = vocabulary[entry]["kind"] == BIN
            if new_ids[entry] >= 0:
                sample.entries[entries], entries = new_ids[entry], entries + 1
                if is_bin:
                    sample.numbers[numbers], numbers = sample.numbers[source], numbers + 1
            source += is_bin
        row["size"], row["numbers"] = entries - row["start"], numbers - row["first_number"]
    sample.used[0]["entries"], sample.used[0]["numbers"] = entries, numbers


@inlined
def span_of(row: np.void) -> slice:
    return slice(row["start"], row["start"] + row["size"])


@inlined
def has_room(sample: Sample, size: int) -> bool:
    used = sample.used[0]
    return (
        used["rows"] < len(sample.rows)
        and used["entries"] + size <= len(sample.entries)
        and used["numbers"] + size <= len(sample.numbers)
    )


@inlined
def is_overfull(sample: Sample) -> bool:
    used = sample.used[0]
    held = used["entries"] + used["rows"] * len(sample.class_weights)
    return used["rows"] >= used["thin_at"] or 2 * held > 3 * _BUDGET


@inlined
def append(sample: Sample, items: Array, label: int, weight: float, time: int) -> Any:
    """Add a row with these items, and return it."""
    used = sample.used[0]
    row, start, numbers = sample.rows[used["rows"]], used["entries"], used["numbers"]
    row["start"], row["size"], row["first_number"] = start, len(items), numbers
    for at in range(len(items)):
        sample.entries[np.uint64(start + at)] = items[at]["entry"]
        if items[at]["kind"] == BIN:
            sample.numbers[np.uint64(numbers)], numbers = items[at]["number"], numbers + 1
    row["numbers"], row["label"] = numbers - used["numbers"], label
    row["weight"], row["time"] = weight, time
    used["rows"], used["entries"], used["numbers"] = used["rows"] + 1, start + len(items), numbers
    sample.class_weights[label] += weight
    return row


@inlined
def find_row(sample: Sample, fingerprint: Any, label: int) -> int:
    """The place of the latest row that matches, or -1."""
    for place in range(sample.used[0]["rows"] - 1, -1, -1):
        row = sample.rows[place]
        if row["fingerprint"] == fingerprint and row["label"] == label and row["weight"] > 0:
            return place
    return -1
