"""The options of `nbstream learn`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from nbstream.cli import options as shared
from nbstream.errors import NBStreamError


@shared.with_reading_options
def learn(
    context: typer.Context,
    files: Annotated[
        list[str], typer.Argument(help="Files or folders of CSV, JSON, Parquet or Excel.")
    ],
    reading: shared.Reading,
    label: shared.Label,
    model: Annotated[Path, Option(help="Save the model here, or add to the one that is here.")],
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask cluster, in place of this machine.")
    ] = None,
    task_mb: Annotated[
        float | None, Option(min=0.001, help="Megabytes of files for each task (8 to 256).")
    ] = None,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    chars: shared.Chars = None,
    time: shared.Time = None,
    numeric: shared.Numeric = None,
    ignore: shared.Ignore = None,
    missing: shared.Missing = None,
    label_case: shared.LabelCase = None,
    as_json: shared.AsJson = False,
    pair: shared.Pair = None,
    textbook: shared.Textbook = False,
    alpha: shared.Alpha = None,
    selection: shared.Selection = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
) -> None:
    """Learn files in parallel, without scoring them. Needs the extra nbstream\\[dask]."""
    try:
        from nbstream.cli.learn_files import learn_files
    except ImportError as error:
        raise NBStreamError(str(error)) from None
    from nbstream.io.readers import Source

    source, options = Source(files, **reading), shared.model_options(context)
    learn_files(source, options, model, scheduler, task_mb, as_json)
