"""A file's rows, split into features and labels."""

from collections.abc import Generator, Hashable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

from nbstream.arrays import Array
from nbstream.cli import terminal
from nbstream.cli.checks import locating_errors, note_skipped, refuse_renamed, require_columns
from nbstream.cli.model_options import ModelOptions
from nbstream.errors import InputError
from nbstream.inputs.nested import is_within, with_ancestors
from nbstream.io.labels import Labels
from nbstream.io.readers import Block, Hints, Source


class Labelled(NamedTuple):
    block: Block
    X: Any
    truth: Array  # Each row's place in the labels' classes, or -1.


def labels_of(
    source: Source, options: ModelOptions, hints: Hints, classes: Iterable[Hashable] = ()
) -> Labels:
    return Labels(classes, source.is_untyped, options.label_case, hints.missing)


def read_labelled(
    source: Source,
    options: ModelOptions,
    labels: Labels,
    hints: Hints,
    known: Iterable[Hashable] = (),
) -> Generator[Labelled, None, None]:
    """`known` are the columns of a model that is being resumed."""
    features = options.features_named()
    if options.label in features:
        raise InputError(f"{options.label!r} is the label, so it cannot also be a feature")
    label = [options.label] if options.label else []
    dropped = {*label, *hints.ignored}
    hints = hints._replace(strings={*label, *hints.strings})
    named, records, file = label + features + (options.ignore or []), 0, None
    seen, known = dict[str, None](), dict.fromkeys(known)
    with terminal.progress_bar() as show, closing(source.blocks(hints)) as blocks:
        for block in blocks:
            if is_new_file := block.file != file:
                file, columns = block.file, block.columns()
                if block.has_header():
                    require_columns(block, named if len(source.files) == 1 else label, columns)
                refuse_renamed(block, known, columns)
                known |= dict.fromkeys(columns)
            if is_new_file or not all(name in seen for name in named):
                found = list(map(str, with_ancestors(block.columns())))
                seen |= dict.fromkeys(found[:1000] + [name for name in named if name in found])
            if block.numbers:
                with locating_errors(block):
                    given = block.column(*label) if label else [None] * len(block.numbers)
                    truth = labels.read(given)
                for span in block.spans(len(labels.classes)):
                    part = block.part(span)
                    X = part.only(lambda name: not is_within(name, dropped))
                    yield Labelled(part, X, truth[span])
                records += len(truth)
                show(records, source.progress)
    note_skipped(source)
    if not source.stop.is_set():
        if not records:
            raise InputError(f"{source.name} has no records")
        require_columns(block, named, seen)
