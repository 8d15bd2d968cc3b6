"""Drives the kernel: grows its arrays, adds classes, and does the maintenance it asks for."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from nbstream._native.interrupts import uninterrupted
from nbstream._native.jit import Handle
from nbstream.arrays import Array, flatten, resized, unflatten
from nbstream.counting.workspace import FIRST_WIDTH, IN_TURN, UNANSWERED, Rows
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import is_crowded
from nbstream.encoding.vocabulary import DROPPED
from nbstream.errors import InputError
from nbstream.inputs import records
from nbstream.inputs.cells import Batch, Chunk
from nbstream.inputs.nested import with_ancestors
from nbstream.inputs.roles import Roles
from nbstream.models.engines import kernel
from nbstream.models.labels import Costs, Targets, check_class_count, check_label, misnamed_cost
from nbstream.prefetch import prefetched
from nbstream.status import MAINTENANCE, NEW_CLASS, NO_ROOM, TOO_LARGE, TOO_WIDE, UNUSUAL
from nbstream.streaming import state as streaming
from nbstream.text.listing import listed_early
from nbstream.textbook import state as textbook

# Each value has counts for each class, so with more classes than this fewer values are kept.
_CLASSES_AT_FULL_SIZE = 32
_CHUNKS_PREFETCHED = 3  # So that the second thread has work while the first does maintenance.

S = TypeVar("S", streaming.State, textbook.State)


class Answers(NamedTuple):
    """For each row, the probability of each class, and the place of the class decided on."""

    proba: Array
    choices: Array  # -1 until a class has been taught.
    classes: list[Hashable]


def _copy(learnt: Any) -> Any:
    """With its padding zeroed."""
    return unflatten(learnt, dict(flatten(learnt)))


def _unpickled(kind: "type[Engine[Any]]", learnt: Any, *rest: Any) -> "Engine[Any]":
    """joblib may hand back arrays that are mapped read-only."""
    return kind(_copy(learnt), *rest)


class Engine(Generic[S]):
    """Callers hold `lock` around `attempt` and `run_record`, and while they read the state.

    Maintenance runs under the same hold as the record that caused them, so a swap is atomic.
    """

    state_type: type[S]
    state: S

    def __init__(
        self, learnt: Any, roles: Roles, costs: Costs, classes: Iterable[Hashable] = ()
    ) -> None:
        self.lock = threading.RLock()
        self.roles, self.costs = roles, costs
        self.classes = {label: place for place, label in enumerate(classes)}
        self._make_room_for_one(FIRST_WIDTH)
        self.adopt(self.state_type.of(learnt))
        self._text_keys = self.state.encoder.text_keys()

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (type(self), *self.copied())

    def copied(self) -> tuple[Any, ...]:
        """The arguments that would make a copy."""
        with self.lock:
            learnt = _copy(self.state.learnt())
            return learnt, self.roles, self.costs, list(self.classes), *self.history()

    def restored(self, learnt: Any, classes: Iterable[Hashable], swaps: Iterable[Any]) -> Self:
        """An engine with the same options, and a stored state."""
        return type(self)(learnt, self.roles, self.costs, classes)

    def history(self) -> list[Any]:
        """What else a copy needs, as the last arguments of the constructor."""
        return []

    def adopt(self, state: S) -> None:
        self._unbind()
        self.handle, self.state = Handle(state), state
        self._columns_used = state.encoder.columns.used
        self.most_keys = int(state.encoder.columns.cap[0])
        self._active_columns: tuple[int, list[Hashable]] = (-1, [])
        self.set_costs(self.costs)

    @uninterrupted()
    def declare(self, roles: Roles) -> None:
        """Take on more roles, none of which may be at odds with what has been learnt."""
        self.roles = roles
        self.adopt(self.state.with_encoder(self.state.encoder.declaring(roles)).with_room())
        self._text_keys = self.state.encoder.text_keys()

    def _make_room_for_one(self, cells: int) -> None:
        job = kernel.Job.for_one(cells, len(self.classes))
        self._unbind()
        self._alone, self._room, self.choice = Handle(job), cells, job.rows.choices

    def set_costs(self, costs: Costs) -> None:
        self.costs, self.state.workspace.balanced[0] = costs, costs == "balanced"
        by_label = costs if isinstance(costs, dict) else {}
        self.state.workspace.costs[:] = [by_label.get(label, 1.0) for label in self.classes]

    def _unbind(self) -> None:
        """`attempt` is `kernel.run_record` from its `x` on, loaded only if it is ever called.

        It holds the handles' addresses, so it must go before either of them does.
        """
        # Through a proxy, or a cycle would keep a discarded model's arrays alive.
        self.attempt: Callable[..., int] = functools.partial(Engine._bind, weakref.proxy(self))

    def _bind(self, *arguments: object) -> int:
        run = kernel.for_records(self.handle, self._alone)
        fixed = self.handle.address, self._alone.address, self.roles.for_kernel, self.classes
        self.attempt = functools.partial(run, *fixed)
        return self.attempt(*arguments)

    def _caps(self, classes: int) -> tuple[int, int]:
        """The most values and columns that the model will hold once it has this many classes."""
        values, columns = int(self.state.encoder.vocabulary.used["cap"][0]), self.most_keys
        for count in range(max(len(self.classes), _CLASSES_AT_FULL_SIZE), classes):
            values = max(200, values * count // (count + 1))
        if classes > max(len(self.classes), _CLASSES_AT_FULL_SIZE):
            named = int(self.state.encoder.columns.live()["marked"].sum())
            columns = min(columns, values // (BINS + 4) + 3 * named)
        return values, columns

    def check_width(self, keys: int, new_classes: int = 0) -> None:
        """With more, the model would forget columns as fast as it learnt them."""
        most = self._caps(len(self.classes) + new_classes)[1]
        if keys > most:
            raise InputError(
                f"a record has {keys:,} features, and the model holds {most:,}; raise max_values, "
                f"which allows one column for every 20, up to {_CLASSES_AT_FULL_SIZE} classes"
            )

    def add_class(self, label: Hashable) -> int:
        if label not in self.classes:
            check_class_count(len(self.classes) + 1)
            caps, state = self._caps(len(self.classes) + 1), self.state.with_class()
            with uninterrupted():
                state.encoder.vocabulary.used["cap"], state.encoder.columns.cap[0] = caps
                self.classes[label] = len(self.classes)
                self._make_room_for_one(self._room)
                self.adopt(state)
            if message := misnamed_cost(self.costs, self.classes):
                warnings.warn(message, stacklevel=1)  # That class may yet come, so it is no error.
        return self.classes[label]

    def active_columns(self) -> frozenset[Hashable]:
        """The columns that a prediction reads."""
        return frozenset(self._active_list())

    def _active_list(self) -> list[Hashable]:
        if self._active_columns[0] != self._columns_used[0]:
            encoder = self.state.encoder
            ids = encoder.columns.live()["entry"]
            is_read = encoder.vocabulary.entries["standing"][ids] != DROPPED
            pairs = encoder.pairs[is_read[encoder.pairs["own"]]]
            is_read[pairs["first"]] = is_read[pairs["second"]] = True
            is_read |= np.isin(encoder.column_keys(), encoder.columns.live()["source"][is_read])
            self._active_columns = len(ids), with_ancestors(encoder.feature_names(ids[is_read]))
        return self._active_columns[1]

    def keys_to_read(self, x: records.Record) -> list[Hashable] | None:
        """The active columns, if they are few enough for picking them out to pay."""
        used = self._columns_used[0]
        if self.roles.counts:  # Then a key is a word, and no column.
            return None
        # Listing them again for each new key would cost more than it saves.
        if self._active_columns[0] == used or used < 2 * len(x):
            active = self._active_list()
            return active if 3 * len(active) < len(x) else None
        return None

    def run_record(self, x: records.Record, label: int, weight: float) -> None:
        """Score, learn (weight above 0) or unlearn (below 0) one record."""
        self.retry(self.attempt(x, None, label, weight, None), x, None, label, weight, None)

    def retry(
        self,
        status: int,
        x: records.Record,
        reading: Any,
        label: int,
        weight: float,
        answer: dict[Any, float] | None,
    ) -> None:
        """Do what an `attempt` asked for, and make others until the record has been dealt with."""
        while status:
            if status == UNUSUAL:
                x = {key: x[key] for key in reading if key in x} if reading else x
                x, is_converted = records.simplified(x, self.roles)
                reading = is_converted or None
                if weight > 0:  # Nested keys show only now.
                    self.check_width(len(x))
            else:
                self.attend(status)
            status = status != MAINTENANCE and self.attempt(x, reading, label, weight, answer)

    def class_for(self, x: records.Record, y: object) -> int:
        label = check_label(y)
        self.run_record(x, 0, 0.0)  # A refused record must not leave its class behind.
        self.check_width(len(records.converted(x, self.roles)))
        self.check_width(len(x), label not in self.classes)
        return self.add_class(label)

    def run_batch(self, batch: Batch, targets: Targets, mode: int = IN_TURN) -> Answers:
        """Predict each row and then learn it."""
        with self.lock:
            new = sum(targets.labels[code] not in self.classes for code in targets.taught)
            check_class_count(len(self.classes) + new)
            if targets.taught:
                self.check_width(batch.width, new)
            places = np.array([self.classes.get(label, -1) for label in targets.labels], np.int64)
            rows = Rows.of(
                places, targets.codes, targets.weights, len(self.classes) + new, mode != UNANSWERED
            )
            done, classes = 0, len(self.classes)
        chunks = self.chunks_of(batch)
        for chunk in prefetched(chunks, _CHUNKS_PREFETCHED) if batch.is_large else chunks:
            span = slice(done, done + len(chunk.bounds) - 1)
            with self.lock:
                if len(self.classes) > classes:  # Another thread has taught some.
                    rows = rows._replace(proba=resized(rows.proba, len(self.classes) + new, axis=1))
                self._run_chunk(chunk, rows.part(span), targets.labels, mode)
                done, classes = span.stop, len(self.classes)
        with self.lock:
            proba = np.ascontiguousarray(rows.proba[:, :classes])
            return Answers(proba, rows.choices, list(self.classes)[:classes])

    def chunks_of(self, batch: Batch) -> Iterator[Chunk]:
        """With as much done as needs no model, for a batch that another thread may take."""
        lists_early = batch.is_large and len(self._text_keys)
        return listed_early(batch.chunks(), self._text_keys) if lists_early else batch.chunks()

    def _run_chunk(self, chunk: Chunk, rows: Rows, labels: list[Hashable], mode: int) -> None:
        job = Handle(kernel.Job(chunk, rows))
        run = kernel.for_rows(self.handle, job)
        row = answers_from = 0
        while row < len(rows.codes):
            # The first row of a class is answered, and then learnt once there is such a class.
            end = answers_from if row < answers_from else len(rows.codes)
            wanted = mode if row >= answers_from else UNANSWERED
            row, status = run(self.handle.address, job.address, row, end, wanted)
            if status == NEW_CLASS:
                code, answers_from = rows.codes[row], row + 1
                rows.places[code] = self.add_class(labels[code])
            elif status:
                self.attend(status)

    @uninterrupted()
    def attend(self, status: int) -> None:
        """Do what a kernel asked for. A signal waits, since this changes arrays that must agree."""
        if status == TOO_LARGE:
            self._make_room_for_one(2 * self._room)
        elif status == TOO_WIDE:
            self.adopt(self.state.wider())
        elif status == NO_ROOM:
            self.adopt(self.state.with_room())
        else:
            self.maintain()

    def maintain(self) -> None:
        if is_crowded(self.state.encoder):
            self.adopt(self.state.holding(self.state.learnt().evicted()))
