"""The commands and their options. Each imports what it needs late, so `--help` is quick."""

import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from nbstream.cli import kafka
from nbstream.cli import options as shared
from nbstream.cli.terminal import complain
from nbstream.errors import NBStreamError

app = typer.Typer(
    help="A streaming Naive Bayes classifier that keeps choosing its own features.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(kafka.app, name="kafka")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("nbstream"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: nbstream run sms.csv --label label --text text --model sms.nbs")
def run(
    file: shared.File,
    label: shared.Label,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    ignore: shared.Ignore = None,
    model: Annotated[
        Path | None, typer.Option(help="Resume from this file, and save to it.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write the predictions to this CSV.")] = None,
    as_json: shared.AsJson = False,
    textbook: shared.Textbook = False,
    alpha: shared.Alpha = None,
    selection: shared.Selection = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
    format: shared.Format = None,
    delimiter: shared.Delimiter = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Predict each row and then learn it. A row with an empty label is only predicted."""
    from nbstream.cli.labelled import Roles
    from nbstream.cli.recipe import Recipe
    from nbstream.cli.run import run_file
    from nbstream.edges.readers import Source

    roles = Roles(label, [*(text or ()), *(categorical or ())], ignore or [])
    recipe = Recipe(text, categorical, textbook, alpha, selection, balanced, cost)
    run_file(Source(file, format, delimiter, encoding), roles, recipe, model, output, as_json)


@app.command(epilog="Example: nbstream predict sms.nbs new.csv > predictions.csv")
def predict(
    model: shared.ModelFile,
    file: shared.File,
    output: Annotated[Path | None, typer.Option(help="Write here, not to standard output.")] = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
    format: shared.Format = None,
    delimiter: shared.Delimiter = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Write each row's class and probabilities as CSV. Nothing is learnt."""
    from nbstream.cli.predict import predict_file
    from nbstream.cli.recipe import Recipe
    from nbstream.edges.readers import Source

    recipe = Recipe(balanced=balanced, costs=cost)
    predict_file(model, Source(file, format, delimiter, encoding), recipe, output)


@app.command(epilog="Example: nbstream select genes.csv --label disease --method fdr")
def select(
    file: shared.File,
    label: shared.Label,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    ignore: shared.Ignore = None,
    method: Annotated[str, typer.Option(help="cv, paper, fdr, binseg, bottomup or window.")] = "cv",
    seed: Annotated[int, typer.Option(min=0, help="Decides how the rows are split.")] = 0,
    model: Annotated[Path | None, typer.Option(help="Save the fitted model here.")] = None,
    top: shared.Top = 20,
    as_json: shared.AsJson = False,
    format: shared.Format = None,
    delimiter: shared.Delimiter = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Choose the features of a whole table, which must fit in memory."""
    from nbstream.cli.labelled import Roles
    from nbstream.cli.select import select_file
    from nbstream.edges.readers import Source

    roles = Roles(label, [*(text or ()), *(categorical or ())], ignore or [])
    options = {"method": method, "seed": seed, "text": text, "categorical": categorical}
    select_file(Source(file, format, delimiter, encoding), roles, options, model, top, as_json)


@app.command(epilog="Example: nbstream inspect sms.nbs --top 40")
def inspect(
    model: shared.ModelFile,
    top: shared.Top = 20,
    as_json: shared.AsJson = False,
) -> None:
    """Show a model's classes, its best features and its latest swaps."""
    from nbstream.cli.inspect import inspect_model

    inspect_model(model, top, as_json)


@app.command()
def demo() -> None:
    """Run a real data set and a drifting stream. Needs no download."""
    from nbstream.cli.demo import run_demo

    run_demo()


def main() -> None:
    try:
        app()
    except NBStreamError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        complain(f"{where}{error.strerror or error}")
        sys.exit(1)
