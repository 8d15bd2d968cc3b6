"""The commands and their options. Each imports what it needs late, so `--help` is quick."""

import contextlib
import gc
import os
import sys
import warnings
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from nbstream.cli import kafka, learn, merge, serve
from nbstream.cli import options as shared
from nbstream.cli.terminal import complain, printable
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
@shared.with_reading_options
def run(
    context: typer.Context,
    files: shared.Files,
    reading: shared.Reading,
    label: shared.Label,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    chars: shared.Chars = None,
    time: shared.Time = None,
    numeric: shared.Numeric = None,
    ignore: shared.Ignore = None,
    missing: shared.Missing = None,
    label_case: shared.LabelCase = None,
    model: Annotated[
        Path | None, typer.Option(help="Resume from this file, and save to it.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write the predictions to this CSV.")] = None,
    report: shared.Report = None,
    delay: Annotated[int, typer.Option(min=0, help="Learn each label this many rows late.")] = 0,
    as_json: shared.AsJson = False,
    pair: shared.Pair = None,
    textbook: shared.Textbook = False,
    alpha: shared.Alpha = None,
    selection: shared.Selection = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
) -> None:
    """Predict each row and then learn it. A row with an empty label is only predicted."""
    from nbstream.cli.run import Outputs, run_file
    from nbstream.io.readers import Source

    outputs = Outputs(model, output, report, as_json)
    run_file(Source(files, **reading), shared.model_options(context), delay, outputs)


app.command(epilog="Example: nbstream learn logs/ --label clicked --model clicks.nbs")(learn.learn)
app.command(epilog="Example: nbstream merge all.nbs monday.nbs tuesday.nbs")(merge.merge)


@app.command(epilog="Example: nbstream predict sms.nbs new.csv > predictions.csv")
@shared.with_reading_options
def predict(
    context: typer.Context,
    model: shared.ModelFile,
    files: shared.Files,
    reading: shared.Reading,
    output: Annotated[Path | None, typer.Option(help="Write here, not to standard output.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each row's reasons.")] = False,
    fold_case: Annotated[
        bool, typer.Option("--fold-case", help="Read an unseen Basic as the basic that was learnt.")
    ] = False,
    time: shared.Time = None,
    missing: shared.Missing = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
) -> None:
    """Write each row's class and probabilities as CSV. Nothing is learnt."""
    from nbstream.cli.predict import predict_file
    from nbstream.io.readers import Source

    predict_file(
        model, Source(files, **reading), shared.model_options(context), output, explain, fold_case
    )


@app.command(epilog="Example: nbstream select genes.csv --label disease --method fdr")
@shared.with_reading_options
def select(
    context: typer.Context,
    files: shared.Files,
    reading: shared.Reading,
    label: shared.Label,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    chars: shared.Chars = None,
    time: shared.Time = None,
    numeric: shared.Numeric = None,
    ignore: shared.Ignore = None,
    missing: shared.Missing = None,
    label_case: shared.LabelCase = None,
    method: Annotated[str, typer.Option(help="cv, paper, fdr, binseg, bottomup or window.")] = "cv",
    seed: Annotated[int, typer.Option(min=0, help="Decides how the rows are split.")] = 0,
    model: Annotated[Path | None, typer.Option(help="Save the fitted model here.")] = None,
    report: shared.Report = None,
    top: shared.Top = 20,
    as_json: shared.AsJson = False,
) -> None:
    """Choose the features of a whole table, which must fit in memory."""
    from nbstream.cli.select import select_file
    from nbstream.io.readers import Source

    source, options = Source(files, **reading), shared.model_options(context)
    select_file(source, options, method, seed, model, report, top, as_json)


@app.command(epilog="Example: nbstream inspect sms.nbs --top 40")
def inspect(
    model: shared.ModelFile,
    report: shared.Report = None,
    top: shared.Top = 20,
    as_json: shared.AsJson = False,
) -> None:
    """Show a model's classes, its best features and its latest swaps."""
    from nbstream.cli.inspect import inspect_model

    inspect_model(model, report, top, as_json)


app.command(epilog="Example: nbstream serve sms.nbs --port 8000")(serve.serve)


@app.command(epilog="Example: nbstream demo")
def demo() -> None:
    """Run a real data set and a drifting stream. Needs no download."""
    from nbstream.cli.demo import run_demo

    run_demo()


@app.command("compile", epilog="Example: nbstream compile")
def compile_() -> None:
    """Compile the kernels now, for every user of this installation."""
    from nbstream.cli.compile import compile_kernels

    compile_kernels()


def main() -> None:
    gc.set_threshold(100_000)  # Imports make a great many objects, and no garbage.
    # Nothing here multiplies large matrices, and idle BLAS threads spin on the second core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except NBStreamError as error:
        complain(str(error))
        sys.exit(1)
    except MemoryError:
        complain("out of memory")
        sys.exit(1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        complain(f"{where}{error.strerror or error}")
        sys.exit(1)


def script() -> None:
    """`main`, without the interpreter's teardown.

    After a bad row, a thread may still be waiting on a pipe, and could hang or abort a Python that
    is shutting down. Every file has been closed by now.
    """
    warnings.formatwarning = lambda message, *_, **__: printable(f"nbstream: {message}") + "\n"
    try:
        main()
    except SystemExit as stop:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(BrokenPipeError):
                stream.flush()
        os._exit(int(stop.code or 0))
