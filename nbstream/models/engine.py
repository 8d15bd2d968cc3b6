"""Drives the kernel: grows its arrays, adds classes, and does the chores that it asks for."""

import threading
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from nbstream.arrays import Array
from nbstream.counting import kernel, samples
from nbstream.counting.eviction import column_cap, evict
from nbstream.counting.state import Learnt, State
from nbstream.encoding import records
from nbstream.encoding.cells import Batch, Chunk, Marks
from nbstream.encoding.encoder import mark_column
from nbstream.encoding.values import pack_name
from nbstream.encoding.vocabulary import DROPPED
from nbstream.jit import hold, undispatched
from nbstream.models.labels import Targets, check_label
from nbstream.selection.selector import NEVER, Selector, Swap, schedule_check


def start(marks: Marks, selects: bool, window: int, max_values: int, seed: int) -> Learnt:
    """What a model knows before its first record."""
    state = State.of(Learnt.empty(window, reservoir=max(16, window // 8)))
    clock = state.clock[0]
    clock["seed"], clock["next_check"] = seed % 2**64, NEVER
    clock["max_entries"] = max_values
    clock["max_columns"] = column_cap(max_values) + len(marks.spelled())
    if selects:
        schedule_check(state)
    for names, is_text in (marks.text, True), (marks.categorical, False):
        for name in sorted(set(map(pack_name, names))):
            state = state.with_room()
            mark_column(state.encoder, np.frombuffer(name, np.uint8), is_text)
    return state.learnt()


class Engine:
    """Callers hold `lock` around `run_record` and while they read the state.

    Chores run under the same hold as the record that caused them, so a swap is atomic.
    """

    def __init__(
        self,
        learnt: Learnt,
        marks: Marks,
        classes: Iterable[Hashable] = (),
        swaps: Iterable[Swap] = (),
    ) -> None:
        self.lock = threading.RLock()
        self.marks = marks
        self.spelled = marks.spelled()
        self.classes = {label: place for place, label in enumerate(classes)}
        self.selector = Selector(swaps)
        self._adopt(State.of(learnt))
        self._run_record = self._first_record

    def __reduce__(self) -> tuple[object, ...]:
        with self.lock:
            learnt = Learnt.from_arrays(self.state.learnt().arrays())
            return Engine, (learnt, self.marks, list(self.classes), list(self.selector.swaps))

    def _adopt(self, state: State) -> None:
        self._handle, self.state, self.proba = hold(state), state, state.scratch.sheet.proba
        self._columns_used = state.encoder.columns.used
        self._active_columns: tuple[int, frozenset[Hashable] | None] = (-1, None)

    def _first_record(self, *arguments: object) -> int:
        # Bound late, so that a model used only on batches never loads this entry point.
        self._run_record = undispatched(kernel.run_record, *arguments)  # type: ignore[assignment]
        return self._run_record(*arguments)

    def _add_class(self, label: Hashable) -> int:
        if label not in self.classes:
            self._adopt(self.state.with_class())
            self.classes[label] = len(self.classes)
        return self.classes[label]

    def active_columns(self) -> frozenset[Hashable] | None:
        """The columns that a prediction reads, or None unless most others can be skipped."""
        if self._active_columns[0] != self._columns_used[0]:
            encoder = self.state.encoder
            ids = encoder.columns.live()["entry"]
            active = ids[encoder.vocabulary.entries["standing"][ids] != DROPPED]
            few = 3 * len(active) < len(ids)
            names = frozenset(encoder.feature_names(active)) if few else None
            self._active_columns = len(ids), names
        return self._active_columns[1]

    def run_record(self, x: records.Record, label: int, weight: float) -> None:
        """Score, learn (weight above 0) or unlearn (below 0) one record."""
        packed = records.pack(x, self.spelled)
        while status := self._run_record(self._handle, packed, label, weight):
            if status == kernel.UNUSUAL:
                packed = records.pack_unusual(x, self.spelled)
                continue
            self._attend(status)
            if status == kernel.CHORES:
                return

    def learn(self, x: records.Record, y: object, weight: float) -> None:
        with self.lock:
            try:
                place = self.classes[y]
            except (KeyError, TypeError):
                label = check_label(y)
                self.run_record(x, 0, 0.0)  # A refused record must not leave its class behind.
                place = self._add_class(label)
            self.run_record(x, place, weight)

    def run_batch(self, batch: Batch, targets: Targets) -> tuple[Array, list[Hashable]]:
        """Predict each row and then learn it. Returns the probabilities and their classes."""
        places = np.array([self.classes.get(label, -1) for label in targets.labels], np.int64)
        answers: list[Array] = []
        done = 0
        for chunk in batch.chunks():
            span = slice(done, done + len(chunk.bounds) - 1)
            with self.lock:
                answers += self._run_chunk(chunk, targets.rows(span), places)
            done = span.stop
        with self.lock:
            classes = list(self.classes)
        proba, done = np.zeros((len(batch), len(classes))), 0
        for answer in answers:
            proba[done : done + len(answer), : answer.shape[1]] = answer
            done += len(answer)
        return proba, classes

    def _run_chunk(self, chunk: Chunk, targets: Targets, places: Array) -> Iterator[Array]:
        """`places` gives the class of each of the batch's labels, or -1 until it is taught."""
        codes, weights, row = targets.codes, targets.weights, 0
        while row < len(codes):
            labels = places[codes[row:]]
            is_new = (labels < 0) & (weights[row:] > 0)
            known = int(is_new.argmax()) if is_new.any() else len(labels)
            if known:
                yield self._run_rows(chunk, row, labels[:known], weights[row:])
            else:
                # Predicted before its class exists, as it would be on its own.
                yield self._run_rows(chunk, row, labels[:1], np.zeros(1))
                labels[0] = places[codes[row]] = self._add_class(targets.labels[codes[row]])
                self._run_rows(chunk, row, labels[:1], weights[row:])
            row += known or 1

    def _run_rows(self, chunk: Chunk, first: int, labels: Array, weights: Array) -> Array:
        rest = chunk._replace(bounds=chunk.bounds[first:])
        out, row = np.empty((len(labels), len(self.classes))), 0
        while row < len(labels):
            row, status = kernel.run_rows(self._handle, rest, row, labels, weights, out)
            if status:
                self._attend(status)
        return out

    def _attend(self, status: int) -> None:
        if status == kernel.TOO_WIDE:
            self._adopt(self.state.wider())
        elif status == kernel.NO_ROOM:
            self._adopt(self.state.with_room())
        else:
            self._do_chores()

    def _do_chores(self) -> None:
        for sample in self.state.window, self.state.reservoir:
            if samples.is_overfull(sample):
                sample.thin()
        if self.selector.tend(self.state):
            self._active_columns = (-1, None)
        if kernel.is_crowded(self.state):
            self._adopt(State.of(evict(self.state.learnt())))
            self.selector.ids_changed()
