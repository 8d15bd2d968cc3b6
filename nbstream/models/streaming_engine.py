"""The maintenance of a streaming model: thinning its samples and re-selecting its features."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from nbstream.arrays import Array
from nbstream.counting.support import familiarity
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.pairs import with_pair
from nbstream.encoding.renumbering import Kept
from nbstream.inputs.cells import Marks
from nbstream.inputs.records import Record, RecordBatch
from nbstream.models.engine import Engine
from nbstream.models.labels import Costs, Targets
from nbstream.models.options import one_of
from nbstream.selection.activity import note_arrival
from nbstream.selection.choice import survey_for_choice
from nbstream.selection.pairing import found_pairs, promising_pairs, spent_pairs
from nbstream.selection.selector import NEVER, Selector, Swap, schedule_check
from nbstream.selection.window import Survey
from nbstream.stats.cuts import METHODS
from nbstream.streaming import samples, state


def start(encoder: Encoder, selects: bool, max_pairs: int, window: int, seed: int) -> state.Learnt:
    """What a model knows before its first record."""
    empty = state.State.of(state.Learnt.empty(window, reservoir=max(16, window // 8)))
    begun = empty._replace(encoder=encoder).with_room()
    begun.clock["seed"], begun.clock["next_check"] = seed % 2**64, NEVER
    if selects:
        begun.clock["max_pairs"] = max_pairs
        schedule_check(begun)
    return begun.learnt()


class Candidates(NamedTuple):
    """`Answers`, and for each candidate how many records held the rarest of its categories."""

    proba: Array
    choices: Array
    classes: list[Hashable]
    familiarity: Array


class StreamingEngine(Engine):
    State, Learnt = state.State, state.Learnt

    def __init__(
        self,
        learnt: state.Learnt,
        marks: Marks,
        costs: Costs,
        classes: Iterable[Hashable] = (),
        method: str | None = None,
        swaps: Iterable[Iterable[Any]] = (),
    ) -> None:
        one_of(method, "selection", (*METHODS, None))
        self.selector = Selector(method, (Swap(*swap) for swap in swaps))
        super().__init__(learnt, marks, costs, classes)

    def history(self) -> list[Any]:
        return [self.selector.method, list(self.selector.swaps)]

    def adopt(self, state: Any) -> None:
        super().adopt(state)
        self.selector.ids_changed()
        self._survey: Survey | None = None

    def _surveyed(self) -> Survey:
        """Selection and the search for pairs share one."""
        self._survey = self._survey or survey_for_choice(self.state)
        return self._survey

    def maintain(self) -> None:
        for sample in self.state.window, self.state.reservoir:
            if samples.is_overfull(sample):
                sample.thin()
        clock = self.state.clock[0]
        may_search = clock["max_pairs"] and clock["now"] >= max(
            clock["next_search"], clock["next_check"]
        )
        self._survey = None
        if self.selector.maintain(self.state, self._surveyed):
            self._active_columns = (-1, [])
        if may_search:
            self._renew_pairs()
        super().maintain()

    def _renew_pairs(self) -> None:
        """Forget the pairs that the search found and that no longer help, and look for others."""
        clock, encoder = self.state.clock[0], self.state.encoder
        stays = ~spent_pairs(self.state, self._surveyed)
        if not stays.all():
            kept = Kept(stays[encoder.vocabulary.live()["column"]], stays)
            self.adopt(state.State.of(self.state.learnt().keeping(kept)))
            encoder = self.state.encoder
        room = int(clock["max_pairs"] - found_pairs(encoder).sum())
        found = promising_pairs(self.state, room, self._surveyed) if room > 0 else []
        for rows in found:
            first, second = sorted(
                encoder.feature_names(encoder.columns.table["entry"][list(rows)]), key=str
            )
            encoder = with_pair(encoder, first, second, named=False)
        if found:
            self.adopt(self.state._replace(encoder=encoder).with_room())
            self.state.weights.loosen()
            note_arrival(self.state, encoder.columns.live()["entry"][-len(found) :])
        clock["next_search"] = clock["now"] + self.state.age() // (4 if found else 1)

    def run_candidates(self, shared: Record, batch: RecordBatch) -> Candidates:
        """The shared record is encoded and scored once, and then stays on the workspace."""
        with self.lock:
            while True:
                self.run_record(shared, 0, 0.0)
                workspace, sheet = self.state.workspace, self.state.sheet
                sheet.given[0], sheet.given_inputs[:] = (
                    (workspace.width[0], sheet.used[1]),
                    sheet.inputs,
                )
                try:
                    answers = self.run_batch(batch, Targets.unlabelled(len(batch)))
                finally:
                    sheet.given[0], sheet.given_inputs[:] = (0, 0), 0
                if self.state.workspace is workspace:  # Or a wide candidate needed a new one.
                    counts = familiarity(self.state.encoder, self.state.tables, batch)
                    return Candidates(*answers, counts)
