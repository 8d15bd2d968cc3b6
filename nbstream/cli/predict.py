"""`nbstream predict`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path

from nbstream.atomic import replacing
from nbstream.cli import terminal
from nbstream.cli.checks import describe_columns, locating_errors, require_writable
from nbstream.cli.recipe import Recipe
from nbstream.edges.readers import Source
from nbstream.edges.writers import PredictionWriter
from nbstream.errors import InputError
from nbstream.models.loading import load


def predict_file(model_path: Path, source: Source, recipe: Recipe, output: Path | None) -> None:
    require_writable([output], [model_path, source.path])
    terminal.announce_compiling()
    model = recipe.priced(load(model_path))
    recipe.check_costs(model.classes)
    if not model.classes:
        raise InputError(f"{model_path} has learnt no labels yet")
    source.spelled = frozenset([*(model.text or ()), *(model.categorical or ())])
    known, writer, records = set(model.columns), None, 0
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
        terminal.progress_bar() as show,
        closing(source.blocks()) as blocks,
    ):
        for block in blocks:
            columns = block.columns()
            if writer is None:
                if known.isdisjoint(columns):
                    raise InputError(
                        f"{source.name} has none of the model's columns "
                        f"({terminal.listed(model.columns)}); {describe_columns(source, columns)}"
                    )
                absent = [name for name in model.columns if name not in set(columns)]
                if absent and source.kind != "jsonl":
                    terminal.note(f"Not in {source.name}, so missing: {terminal.listed(absent)}")
                writer = PredictionWriter(file, model.classes)
            with locating_errors(source, block):
                answers = model.answer_many(block.without(set(columns) - known))
            writer.write(answers.proba, answers.choices)
            records += len(block.numbers)
            show(records, source.progress)
        if writer is None:
            raise InputError(f"{source.name} has no records")
