"""`nbstream predict`."""

import sys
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
from nbstream.cli.recipe import Recipe
from nbstream.errors import InputError
from nbstream.io.readers import Block, Hints, Source
from nbstream.io.reasons import reasons
from nbstream.io.writers import PredictionWriter
from nbstream.models.loading import load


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


def predict_file(
    model_path: Path, source: Source, recipe: Recipe, output: Path | None, explain: bool
) -> None:
    require_writable([output], [model_path, *(file.path for file in source.files)])
    terminal.announce_compiling()
    model = recipe.priced(load(model_path))
    if not model.classes:
        raise InputError(f"{model_path} has learnt no labels yet")
    recipe.check_costs(model.classes)
    known, records, checked = set(model.columns), 0, None
    # Where a model has only seen strings, "7" is one more of them.
    numbers = set(model.numeric_columns)
    hints = Hints(known - numbers, numbers, is_wanted=known.__contains__)
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
        terminal.progress_bar() as show,
        source.read_ahead(source.blocks(hints, eager=True)) as blocks,
    ):
        writer = PredictionWriter(file, model.classes, source.options.skip_bad_rows)
        for whole in blocks:
            if whole.file != checked:
                _check_columns(whole, model.columns)
                checked = whole.file
            for block in map(whole.part, whole.spans(len(model.classes))):
                X = block.only(known.__contains__)
                with locating_errors(block):
                    answers = model.answer_many(X)
                if not records and (strange := model.strange_columns(X[:1000])):
                    terminal.note(
                        f"The model knows none of the first values of {terminal.listed(strange)}, "
                        "so they have no say. Were they written another way when it learnt?"
                    )
                writer.write(
                    answers.proba,
                    answers.choices,
                    block.numbers,
                    reasons(model, X, answers) if explain else None,
                )
                file.flush()
                records += len(block.numbers)
                show(records, source.progress)
        if not records:
            raise InputError(f"{source.name} has no records")
    note_skipped(source)
