"""The maintenance of a streaming model: its sample, drift, bins, active features and pairs."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.calls import run
from nbstream.arrays import Array
from nbstream.counting.support import support
from nbstream.counting.workspace import Rows
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.pairs import with_pair
from nbstream.encoding.renumbering import Kept
from nbstream.inputs.records import RecordBatch
from nbstream.inputs.roles import Roles
from nbstream.models.engines.base import Engine
from nbstream.models.labels import Costs
from nbstream.selection import binning
from nbstream.selection.activity import note_arrival
from nbstream.selection.choice import survey_for_choice
from nbstream.selection.drift import drift_length, forget_if_outdated, respond, settle_change
from nbstream.selection.ngrams import paying_columns
from nbstream.selection.pairing import found_pairs, promising_pairs, spent_pairs
from nbstream.selection.selector import Selector, Swap, schedule_check
from nbstream.selection.window import Survey
from nbstream.streaming.candidates import CandidateJob, run_candidates
from nbstream.streaming.cusum import is_alarmed
from nbstream.streaming.recounting import with_pairs_recounted
from nbstream.streaming.sample import is_overfull
from nbstream.streaming.state import Learnt, State
from nbstream.streaming.step import has_doubled_in_a_run, may_be_outdated
from nbstream.streaming.weights import HEADS, INPUTS

_EAGER_WINDOWS = 4
_SHORTEST_WAIT = 64  # Between two searches for pairs.
_RUN_FOR_EACH_CLASS = 16  # With many classes, one more is too small a change to select again for.


def start(encoder: Encoder, selects: bool, max_pairs: int, window: int, seed: int) -> Learnt:
    """What a model knows before its first record."""
    begun = State.of(Learnt.empty(window)).with_encoder(encoder).with_room()
    begun.clock["seed"], begun.clock["max_pairs"] = seed % 2**64, max_pairs * selects
    return begun.learnt()


class Candidates(NamedTuple):
    """`Answers`, and for each candidate how many records held the rarest of its categories."""

    proba: Array
    choices: Array
    classes: list[Hashable]
    familiarity: Array


class StreamingEngine(Engine[State]):
    state_type = State

    def __init__(
        self,
        learnt: Learnt,
        roles: Roles,
        costs: Costs,
        classes: Iterable[Hashable] = (),
        method: str | None = None,
        swaps: Iterable[Iterable[Any]] = (),
    ) -> None:
        self.selector = Selector(method, (Swap(*swap) for swap in swaps))
        super().__init__(learnt, roles, costs, classes)

    def restored(self, learnt: Learnt, classes: Iterable[Hashable], swaps: Iterable[Any]) -> Self:
        return type(self)(learnt, self.roles, self.costs, classes, self.selector.method, swaps)

    def history(self) -> list[Any]:
        return [self.selector.method, list(self.selector.swaps)]

    def adopt(self, state: State) -> None:
        super().adopt(state)
        self.selector.ids_changed()
        self._survey: Survey | None = None

    def _surveyed(self) -> Survey:
        """Selection and the search for pairs share one."""
        self._survey = self._survey or survey_for_choice(self.state)
        return self._survey

    def maintain(self) -> None:
        clock, self._survey = self.state.clock[0], None
        if is_overfull(self.state.sample):
            self.state.sample.thin(self.state.sample_shares())
        if is_alarmed(self.state.cusum) and (length := drift_length(self.state)):
            respond(self.state, length)
        if may_be_outdated(clock):
            forget_if_outdated(self.state, self.handle)
        has_doubled = has_doubled_in_a_run(clock, self.state.card)
        if has_doubled and clock["run"] >= _RUN_FOR_EACH_CLASS * len(self.classes):
            clock["next_search"] = clock["next_selection"] = clock["now"]
        if has_doubled or clock["now"] >= clock["next_check"]:
            settle_change(self.state, self.handle)
            self._renew_bins(is_strict=has_doubled)
            if self.selector.maintain(self.state, self.handle, self._surveyed):
                self._active_columns = (-1, [])
            if clock["max_pairs"] and clock["now"] >= clock["next_search"]:
                self._renew_pairs()
            if self.selector.method:
                self._try_ngrams()
            schedule_check(self.state, self.selector.method is not None)
        super().maintain()

    def _renew_bins(self, is_strict: bool) -> None:
        uneven, encoder = binning.uneven_columns(self.state, is_strict), self.state.encoder
        if not uneven.any():
            return
        more = int((BINS - encoder.columns.live()["bins"][uneven]).sum())
        if len(encoder.vocabulary.live()) + more > len(encoder.vocabulary.entries):
            self.adopt(self.state.with_encoder(encoder.with_room(more)))
        binning.recut(self.state, uneven)
        if uneven[encoder.pairs["first"]].any() or uneven[encoder.pairs["second"]].any():
            self.adopt(with_pairs_recounted(self.state))

    def _try_ngrams(self) -> None:
        now = int(self.state.clock["now"][0])
        for name in paying_columns(self.state.encoder, self.state.tables, now):
            encoder = self.state.encoder.with_ngrams(name, marked=False)
            self.adopt(self.state.with_encoder(encoder).with_room())

    def _renew_pairs(self) -> None:
        """Forget the pairs that the search found and that no longer help, and look for others."""
        clock, encoder = self.state.clock[0], self.state.encoder
        stays = ~spent_pairs(self.state, self._surveyed)
        if not stays.all():
            kept = Kept(stays[encoder.vocabulary.live()["column"]], stays)
            self.adopt(self.state.holding(self.state.learnt().keeping(kept)))
            encoder = self.state.encoder
        room = int(clock["max_pairs"] - found_pairs(encoder).sum())
        found = promising_pairs(self.state, self.handle, room, self._surveyed) if room > 0 else []
        for rows in found:
            first, second = sorted(
                encoder.feature_names(encoder.columns.table["entry"][list(rows)]), key=str
            )
            encoder = with_pair(encoder, first, second, named=False)
        if found:
            self.adopt(with_pairs_recounted(self.state.with_encoder(encoder).with_room()))
            for head in range(HEADS):
                self.state.weights.linear.loosen(head)
            note_arrival(self.state, encoder.columns.live()["entry"][-len(found) :])
        # One interaction makes others likely, and they show only once it is in the model.
        is_young = self.state.age() < _EAGER_WINDOWS * self.state.sample.window
        is_promising = found or (is_young and found_pairs(self.state.encoder).any())
        wait = self.state.age() // (4 if is_promising else 1)
        clock["next_search"] = clock["now"] + max(_SHORTEST_WAIT, wait)

    def run_candidates(self, shared: RecordBatch, batch: RecordBatch) -> Candidates:
        """Answer for the one row of `shared` together with each row of `batch`."""
        with self.lock:
            classes, (given,), done = len(self.classes), shared.chunks(), 0
            nothing = np.zeros(1, np.int64), np.zeros(len(batch), np.int64), np.zeros(len(batch))
            rows, inputs = Rows.of(*nothing, classes), np.zeros((classes, INPUTS))
            for chunk in batch.chunks():
                span = slice(done, done := done + len(chunk.bounds) - 1)
                job = CandidateJob(given, chunk, rows.part(span), inputs)
                while status := run(run_candidates, self.handle, job):
                    self.attend(status)
            counts = support(self.state.encoder, self.state.tables, batch)
            return Candidates(rows.proba, rows.choices, list(self.classes), counts)
