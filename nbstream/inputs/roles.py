"""What a model was told about its columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Roles:
    """The fields are the models' options of the same names, but for the last."""

    text: frozenset[Hashable] = frozenset()
    categorical: frozenset[Hashable] = frozenset()
    numeric: frozenset[Hashable] = frozenset()
    chars: frozenset[Hashable] = frozenset()
    time: Mapping[Hashable, str | None] = field(default_factory=dict)
    ignore: frozenset[Hashable] = frozenset()
    missing: frozenset[str] = frozenset()
    counts: bool = False
    # False only in a model that was stored with decomposed accents among its categories.
    composes: bool = True

    @cached_property
    def strings(self) -> frozenset[Hashable]:
        """The columns whose numbers are written out at once, so that a long id keeps its digits."""
        return self.text | self.categorical | self.chars

    @cached_property
    def for_kernel(self) -> frozenset[Hashable]:
        """`strings` for `read_record`. With None in it, every record is converted in Python."""
        return self.strings | {None} if self.time or self.counts else self.strings

    def named(self) -> frozenset[Hashable]:
        """Every column that was given a role."""
        return self.strings | self.numeric | self.ignore | frozenset(self.time)
