"""The chores of a streaming model: thinning its samples and re-selecting its features."""

from collections.abc import Hashable, Iterable
from typing import Any

from nbstream.counting import samples, state
from nbstream.encoding.cells import Marks
from nbstream.encoding.encoder import Encoder
from nbstream.models.engine import Engine
from nbstream.models.labels import Costs
from nbstream.selection.selector import NEVER, Selector, Swap, schedule_check


def start(encoder: Encoder, selects: bool, window: int, seed: int) -> state.Learnt:
    """What a model knows before its first record."""
    empty = state.State.of(state.Learnt.empty(window, reservoir=max(16, window // 8)))
    begun = empty._replace(encoder=encoder).with_room()
    begun.clock["seed"], begun.clock["next_check"] = seed % 2**64, NEVER
    if selects:
        schedule_check(begun)
    return begun.learnt()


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
        self.selector = Selector(method, (Swap(*swap) for swap in swaps))
        super().__init__(learnt, marks, costs, classes)

    def history(self) -> list[Any]:
        return [self.selector.method, list(self.selector.swaps)]

    def adopt(self, state: Any) -> None:
        super().adopt(state)
        self.selector.ids_changed()

    def do_chores(self) -> None:
        for sample in self.state.window, self.state.reservoir:
            if samples.is_overfull(sample):
                sample.thin()
        if self.selector.tend(self.state):
            self._active_columns = (-1, frozenset())
        super().do_chores()
