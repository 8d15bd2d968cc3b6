"""`nbstream predict`."""

import sys
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nbstream.atomic import replacing
from nbstream.cli import terminal
from nbstream.cli.checks import (
    describe_columns,
    locating_errors,
    note_skipped,
    refuse_renamed,
    require_writable,
)
from nbstream.cli.model_options import ModelOptions
from nbstream.errors import InputError
from nbstream.io.readers import Block, Source
from nbstream.io.readers.blocks import as_records
from nbstream.io.reasons import reasons
from nbstream.io.writers import PredictionWriter
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers
from nbstream.models.loading import load

_ROWS_COMPARED = 1000  # Of each block.


def _check_columns(block: Block, known: list[Any]) -> None:
    columns = block.columns()
    refuse_renamed(block, known, columns)
    present = set(columns)
    # The first line down a pipe may be any sort of event.
    if present.isdisjoint(known) and (
        block.has_header() or block.file.size or len(block.rows) > 20
    ):
        raise InputError(
            f"{block.file.name} has none of the model's columns ({terminal.listed(known)}); "
            f"{describe_columns(block, columns, known)}"
        )
    absent = [name for name in known if name not in present]
    if absent and block.has_header():
        terminal.note(f"Not in {block.file.name}, so missing: {terminal.listed(absent)}")


def _note_unseen(model: Classifier, X: Any, is_first: bool, noted: set[Hashable]) -> None:
    """Say which values seem to be written another way, once for each column."""
    unseen = model._unseen(X[:_ROWS_COMPARED])
    if is_first and (strange := unseen.strange_columns()):
        terminal.note(
            f"The model knows none of the first values of {terminal.listed(strange)}, "
            "so they have no say. Were they written another way when it learnt?"
        )
    for column, pairs in unseen.in_another_case().items():
        if column not in noted:
            noted.add(column)
            value, known = next(iter(pairs.items()))
            terminal.note(
                f"{value!r} in {column!r} was never learnt, so has no say, but {known!r} was. "
                "Give --fold-case to read it as that."
            )


def _case_folded(model: Classifier, X: Any) -> Any:
    """With each unseen value replaced by the one that was learnt in another case, if any was."""
    found = model._unseen(X, whole=True).in_another_case()
    if not found:
        return X
    rows = as_records(X)
    for column, pairs in found.items():
        for row in rows:
            if isinstance(value := row.get(str(column)), str):
                row[str(column)] = pairs.get(value.strip(), value)
    return rows


def _answered(
    model: Classifier, source: Source, options: ModelOptions, explain: bool, fold_case: bool
) -> Generator[tuple[Answers, Sequence[int], dict[str, Any] | None], None, None]:
    """Each block's answers, its rows' lines, and its reasons if they are wanted."""
    known, is_first, checked = set(model.columns), True, None
    # A model of word counts knows a column for none of its words.
    is_counting = model._engine.roles.counts
    is_wanted: Callable[[str], bool] = (lambda name: True) if is_counting else known.__contains__
    # Where a model has only seen strings, "7" is one more of them.
    hints, noted = options.hints(model), set[Hashable]()
    hints = hints._replace(strings={*hints.strings, *hints.words}, is_wanted=is_wanted)
    with source.read_ahead(source.blocks(hints, eager=True)) as blocks:
        for whole in blocks:
            if whole.file != checked and not is_counting:
                _check_columns(whole, model.columns)
                checked = whole.file
            for block in map(whole.part, whole.spans(len(model.classes))):
                X = block.only(is_wanted)
                with locating_errors(block):
                    X = _case_folded(model, X) if fold_case else X
                    answers = model.answer_many(X)
                _note_unseen(model, X, is_first, noted)
                is_first = False
                yield answers, block.numbers, reasons(model, X, answers) if explain else None


def predict_file(
    model_path: Path,
    source: Source,
    options: ModelOptions,
    output: Path | None,
    explain: bool,
    fold_case: bool,
) -> None:
    require_writable([output], [model_path, *(file.path for file in source.files)])
    terminal.announce_compiling()
    model = options.resume(load(model_path), model_path)
    if not model.classes:
        raise InputError(f"{model_path} has learnt no labels yet")
    options.check_costs(model.classes)
    records = 0
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
        terminal.progress_bar() as show,
        # Writing the numbers out takes as long as working them out, so it has its own thread.
        source.read_ahead(_answered(model, source, options, explain, fold_case)) as parts,
    ):
        writer = PredictionWriter(file, model.classes, source.options.skip_bad_rows)
        for answers, lines, more in parts:
            writer.write(answers.proba, answers.choices, lines, more)
            file.flush()
            records += len(lines)
            show(records, source.progress)
        if not records:
            raise InputError(f"{source.name} has no records")
    note_skipped(source)
