"""The commands and their options. Each imports what it needs late, so `--help` is quick."""

import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from nbstream.cli.terminal import complain
from nbstream.errors import NBStreamError

app = typer.Typer(
    help="A streaming Naive Bayes classifier that keeps choosing its own features.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

File = Annotated[
    str, typer.Argument(help="CSV, JSON Lines or Parquet, gzipped or not; - for standard input.")
]
ModelFile = Annotated[Path, typer.Argument(help="A file saved by `run --model` or by `save`.")]
Format = Annotated[
    str | None,
    typer.Option(help="csv, tsv, jsonl or parquet, plus .gz, if the file's name does not say."),
]
Delimiter = Annotated[str | None, typer.Option(help="What separates CSV fields, if not a comma.")]
Encoding = Annotated[str, typer.Option(help="The file's text encoding.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]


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
    file: File,
    label: Annotated[str, typer.Option(help="The column to predict.")],
    text: Annotated[list[str] | None, typer.Option(help="A column of free text.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="A column of numeric ids.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="Resume from this file, and save to it.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write the predictions to this CSV.")] = None,
    as_json: AsJson = False,
    format: Format = None,
    delimiter: Delimiter = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Predict each row and then learn it. A row with an empty label is only predicted."""
    from nbstream.cli.run import Roles, run_file
    from nbstream.edges.readers import Source

    roles = Roles(label, text or [], categorical or [], ignore or [])
    run_file(Source(file, format, delimiter, encoding), roles, model, output, as_json)


@app.command(epilog="Example: nbstream predict sms.nbs new.csv > predictions.csv")
def predict(
    model: ModelFile,
    file: File,
    output: Annotated[Path | None, typer.Option(help="Write here, not to standard output.")] = None,
    format: Format = None,
    delimiter: Delimiter = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write each row's likeliest class and probabilities as CSV. Nothing is learnt."""
    from nbstream.cli.predict import predict_file
    from nbstream.edges.readers import Source

    predict_file(model, Source(file, format, delimiter, encoding), output)


@app.command(epilog="Example: nbstream inspect sms.nbs --top 40")
def inspect(
    model: ModelFile,
    top: Annotated[int, typer.Option(min=0, help="How many features to list.")] = 20,
    as_json: AsJson = False,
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
