"""A file's rows, split into features and labels."""

from collections.abc import Generator, Hashable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

from nbstream.arrays import Array
from nbstream.cli import terminal
from nbstream.cli.checks import locating_errors, note_skipped, require_columns
from nbstream.errors import InputError
from nbstream.io.readers import Block, Source
from nbstream.io.spelling import Labels


class Roles(NamedTuple):
    """What the user said about the file's columns."""

    label: str | None
    marked: list[str]
    ignore: list[str]
    label_case: str | None
    paired: list[str]

    def labels(self, source: Source, classes: Iterable[Hashable] = ()) -> Labels:
        return Labels(classes, source.is_untyped, self.label_case)


class Labelled(NamedTuple):
    block: Block
    X: Any
    truth: Array  # Each row's place in the labels' classes, or -1.


def read_labelled(
    source: Source, roles: Roles, labels: Labels, spelled: Iterable[Hashable]
) -> Generator[Labelled, None, None]:
    if roles.label in roles.marked + roles.paired:
        raise InputError(f"{roles.label!r} is the label, so it cannot also be a feature")
    source.spelled = frozenset([roles.label, *spelled])
    source.is_wanted = lambda name: name not in roles.ignore
    dropped = [*filter(None, [roles.label]), *roles.ignore]
    named, records = dropped + roles.marked + roles.paired, 0
    seen: dict[str, None] = {}
    with terminal.progress_bar() as show, closing(source.blocks()) as blocks:
        for block in blocks:
            if not all(name in seen for name in named):
                columns = block.columns()
                seen |= dict.fromkeys(columns[:1000] + [name for name in named if name in columns])
                if source.kind != "jsonl":  # There, a key may yet appear.
                    require_columns(source, named, columns)
            if block.numbers:
                with locating_errors(source, block):
                    given = (
                        block.column(roles.label) if roles.label else [None] * len(block.numbers)
                    )
                    truth = labels.read(given)
                for span in block.spans(len(labels.classes)):
                    part = block.part(span)
                    yield Labelled(part, part.without(set(dropped)), truth[span])
                records += len(truth)
                show(records, source.progress)
    note_skipped(source)
    if not source.stop.is_set():
        require_columns(source, named, seen)
        if not records:
            raise InputError(f"{source.name} has no records")
