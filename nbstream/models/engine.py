"""Drives the kernel: grows its arrays, adds classes, and does the chores that it asks for."""

import threading
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nbstream.ahead import ahead
from nbstream.arrays import Array, flatten, unflatten
from nbstream.counting import kernel
from nbstream.counting.desk import CHORES, NO_ROOM, TOO_WIDE, UNUSUAL, Rows
from nbstream.encoding import records
from nbstream.encoding.cells import Batch, Chunk, Marks
from nbstream.encoding.encoder import is_crowded
from nbstream.encoding.vocabulary import DROPPED
from nbstream.errors import InputError
from nbstream.jit import hold, undispatched
from nbstream.models.labels import MOST_CLASSES, Costs, Targets, check_class_count, check_label

# Each value has counts for each class, so with more classes than this fewer values are kept.
_CLASSES_AT_FULL_SIZE = 32
_WORTH_A_THREAD = 1 << 21  # Cells.


class Answers(NamedTuple):
    """For each row, the probability of each class, and the place of the class decided on."""

    proba: Array
    choices: Array  # -1 until a class has been taught.
    classes: list[Hashable]


class Engine:
    """Callers hold `lock` around `run_record` and while they read the state.

    Chores run under the same hold as the record that caused them, so a swap is atomic.
    """

    State: ClassVar[Any]
    Learnt: ClassVar[Any]

    def __init__(
        self, learnt: Any, marks: Marks, costs: Costs, classes: Iterable[Hashable] = ()
    ) -> None:
        self.lock = threading.RLock()
        self.marks, self.spelled, self.costs = marks, marks.spelled(), costs
        self.classes = {label: place for place, label in enumerate(classes)}
        self.adopt(self.State.of(learnt))
        self._most_keys = int(learnt.columns.cap[0])
        self._run_record = self._first_record

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.copied()

    def copied(self) -> tuple[Any, ...]:
        """The arguments that would make a copy."""
        with self.lock:
            learnt = unflatten(self.Learnt.empty(), self.arrays())
            return learnt, self.marks, self.costs, list(self.classes), *self.history()

    def arrays(self) -> dict[str, Array]:
        return dict(flatten(self.state.learnt()))

    def history(self) -> list[Any]:
        """What else a copy needs, as the last arguments of the constructor."""
        return []

    def adopt(self, state: Any) -> None:
        self._handle, self.state = hold(state), state
        self.proba, self.choice = state.desk.proba, state.desk.alone.choices
        self._columns_used = state.encoder.columns.used
        self._active_columns: tuple[int, frozenset[Hashable]] = (-1, frozenset())
        self.set_costs(self.costs)

    def set_costs(self, costs: Costs) -> None:
        self.costs, self.state.desk.balanced[0] = costs, costs == "balanced"
        by_label = costs if isinstance(costs, dict) else {}
        self.state.desk.costs[:] = [by_label.get(label, 1.0) for label in self.classes]

    def _first_record(self, *arguments: object) -> int:
        # Bound late, so that a model used only on batches never loads this entry point.
        self._run_record = undispatched(kernel.run_record, *arguments)  # type: ignore[assignment]
        return self._run_record(*arguments)

    def check_width(self, keys: int) -> None:
        """With more, the model would forget columns as fast as it learnt them."""
        if keys > self._most_keys:
            raise InputError(
                f"a record has {keys:,} features, and the model holds {self._most_keys:,}; "
                "raise max_values, which allows one column for every 20"
            )

    def add_class(self, label: Hashable) -> int:
        if label not in self.classes:
            check_class_count(len(self.classes) + 1)
            if (classes := len(self.classes)) >= _CLASSES_AT_FULL_SIZE:
                used = self.state.encoder.vocabulary.used
                used["cap"] = max(200, used["cap"][0] * classes // (classes + 1))
            state = self.state.with_class()
            self.classes[label] = len(self.classes)
            self.adopt(state)
        return self.classes[label]

    def active_columns(self) -> frozenset[Hashable]:
        """The columns that a prediction reads."""
        if self._active_columns[0] != self._columns_used[0]:
            encoder = self.state.encoder
            ids = encoder.columns.live()["entry"]
            is_read = encoder.vocabulary.entries["standing"][ids] != DROPPED
            pairs = encoder.pairs[is_read[encoder.pairs["own"]]]
            is_read[pairs["first"]] = is_read[pairs["second"]] = True
            self._active_columns = len(ids), frozenset(encoder.feature_names(ids[is_read]))
        return self._active_columns[1]

    def narrowed(self, x: records.Record) -> records.Record:
        """Only the active columns, if they are few enough for picking them out to pay."""
        # Listing them again for each new key would cost more than it saves.
        fresh_enough = self._active_columns[0] == self._columns_used[0] or self._columns_used[
            0
        ] < 2 * len(x)
        if fresh_enough and 3 * len(active := self.active_columns()) < len(x):
            return {name: x[name] for name in active if name in x}
        return x

    def run_record(self, x: records.Record, label: int, weight: float) -> None:
        """Score, learn (weight above 0) or unlearn (below 0) one record."""
        packed = records.pack(x, self.spelled)
        while status := self._run_record(self._handle, packed, label, weight):
            if status == UNUSUAL:
                packed = records.pack_unusual(x, self.spelled)
                continue
            self._attend(status)
            if status == CHORES:
                return

    def learn(self, x: records.Record, y: object, weight: float) -> None:
        if type(x) is dict and len(x) > self._most_keys:
            self.check_width(len(x))
        with self.lock:
            try:
                place = self.classes[y]
            except (KeyError, TypeError):
                label = check_label(y)
                self.run_record(x, 0, 0.0)  # A refused record must not leave its class behind.
                place = self.add_class(label)
            self.run_record(x, place, weight)

    def run_batch(self, batch: Batch, targets: Targets, answered: bool = True) -> Answers:
        """Predict each row and then learn it."""
        if batch.width > self._most_keys and targets.weights.any():
            self.check_width(batch.width)
        places = np.array([self.classes.get(label, -1) for label in targets.labels], np.int64)
        if len(self.classes) + len(places) > MOST_CLASSES:
            taught = np.unique(targets.codes[targets.weights > 0])
            check_class_count(len(self.classes) + int((places[taught] < 0).sum()))
        parts: list[Rows] = []
        done = 0
        is_large = len(batch) * batch.width > _WORTH_A_THREAD
        for chunk in ahead(batch.chunks()) if is_large else batch.chunks():
            span = slice(done, done + len(chunk.bounds) - 1)
            with self.lock:
                parts += self._run_chunk(chunk, targets.rows(span), places, answered)
            done = span.stop
        with self.lock:
            classes = list(self.classes)
        rows, done = len(batch) * answered, 0
        answers = Answers(np.zeros((rows, len(classes))), np.empty(rows, np.int64), classes)
        for part in parts:
            span = slice(done, done + len(part.proba))
            answers.proba[span, : part.proba.shape[1]] = part.proba
            answers.choices[span], done = part.choices, span.stop
        return answers

    def _run_chunk(
        self, chunk: Chunk, targets: Targets, places: Array, answered: bool
    ) -> Iterator[Rows]:
        """`places` gives the class of each of the batch's labels, or -1 until it is taught."""
        codes, weights, row = targets.codes, targets.weights, 0
        while row < len(codes):
            labels = places[codes[row:]]
            is_new = (labels < 0) & (weights[row:] > 0)
            known = int(is_new.argmax()) if is_new.any() else len(labels)
            if known:
                yield self._run_rows(chunk, row, labels[:known], weights[row:], answered)
            else:
                # Predicted before its class exists, as it would be on its own.
                yield self._run_rows(chunk, row, labels[:1], np.zeros(1), answered)
                labels[0] = places[codes[row]] = self.add_class(targets.labels[codes[row]])
                self._run_rows(chunk, row, labels[:1], weights[row:], False)
            row += known or 1

    def _run_rows(
        self, chunk: Chunk, first: int, labels: Array, weights: Array, answered: bool
    ) -> Rows:
        rest = chunk._replace(bounds=chunk.bounds[first:])
        rows, row = Rows.of(labels, weights, len(self.classes), answered), 0
        while row < len(labels):
            row, status = kernel.run_rows(self._handle, rest, row, rows)
            if status:
                self._attend(status)
        return rows

    def _attend(self, status: int) -> None:
        if status == TOO_WIDE:
            self.adopt(self.state.wider())
        elif status == NO_ROOM:
            self.adopt(self.state.with_room())
        else:
            self.do_chores()

    def do_chores(self) -> None:
        if is_crowded(self.state.encoder):
            self.adopt(self.State.of(self.state.learnt().evicted()))
