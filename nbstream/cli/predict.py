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
    refuse_respelled,
    require_writable,
)
from nbstream.cli.recipe import Recipe
from nbstream.errors import InputError
from nbstream.io.readers import Source
from nbstream.io.reasons import reasons
from nbstream.io.writers import PredictionWriter
from nbstream.models.loading import load


def _check_columns(source: Source, known: list[Any], columns: list[str]) -> None:
    refuse_respelled(source, known, columns)
    present = set(columns)
    if present.isdisjoint(known):
        raise InputError(
            f"{source.name} has none of the model's columns ({terminal.listed(known)}); "
            f"{describe_columns(source, columns, known)}"
        )
    absent = [name for name in known if name not in present]
    if absent and source.kind != "jsonl":
        terminal.note(f"Not in {source.name}, so missing: {terminal.listed(absent)}")


def predict_file(
    model_path: Path, source: Source, recipe: Recipe, output: Path | None, explain: bool
) -> None:
    require_writable([output], [model_path, source.path])
    terminal.announce_compiling()
    model = recipe.priced(load(model_path))
    if not model.classes:
        raise InputError(f"{model_path} has learnt no labels yet")
    recipe.check_costs(model.classes)
    known, records = set(model.columns), 0
    # Where a model has only seen strings, "7" is one more of them.
    source.spelled, source.is_wanted = (
        frozenset(known - set(model.numeric_columns)),
        known.__contains__,
    )
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
        terminal.progress_bar() as show,
        source.read_ahead(source.blocks()) as blocks,
    ):
        writer = PredictionWriter(file, model.classes, source.skip_bad_rows)
        for count, whole in enumerate(blocks):
            if not count:
                _check_columns(source, model.columns, whole.columns())
            for block in map(whole.part, whole.spans(len(model.classes))):
                X = block.without(set(block.columns()) - known)
                with locating_errors(source, block):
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
                records += len(block.numbers)
                show(records, source.progress)
        if not records:
            raise InputError(f"{source.name} has no records")
    note_skipped(source)
