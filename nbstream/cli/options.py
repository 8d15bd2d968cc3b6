"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FILE, _MODEL = "Reading the file", "The model"

File = Annotated[
    str, Argument(help="CSV, JSON Lines or Parquet, gzipped or not; - for standard input.")
]
ModelFile = Annotated[Path, Argument(help="A file saved by `run --model` or by `save`.")]
Label = Annotated[str, Option(help="The column to predict.")]
Text = Annotated[list[str] | None, Option(help="A column of free text.")]
Categorical = Annotated[list[str] | None, Option(help="A column of numeric ids.")]
Ignore = Annotated[list[str] | None, Option(help="A column to leave out.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead.")]
Top = Annotated[int, Option(min=0, help="How many features to list.")]

Format = Annotated[
    str | None,
    Option(
        help="csv, tsv, jsonl or parquet, plus .gz, if the file's name does not say.",
        rich_help_panel=_FILE,
    ),
]
Delimiter = Annotated[
    str | None, Option(help="What separates CSV fields, if not a comma.", rich_help_panel=_FILE)
]
Encoding = Annotated[str, Option(help="The file's text encoding.", rich_help_panel=_FILE)]

Textbook = Annotated[
    bool,
    Option("--textbook", help="Use NaiveBayes in place of StreamingNB.", rich_help_panel=_MODEL),
]
Alpha = Annotated[
    float | None, Option(help="The textbook model's smoothing (1).", rich_help_panel=_MODEL)
]
Selection = Annotated[
    str | None,
    Option(
        help="pelt (the default), fdr, binseg, bottomup, window or none.", rich_help_panel=_MODEL
    ),
]
Balanced = Annotated[
    bool,
    Option(
        "--balanced", help="Decide as if all classes were equally common.", rich_help_panel=_MODEL
    ),
]
Cost = Annotated[
    list[str] | None,
    Option(metavar="CLASS=N", help="What missing a class costs (1).", rich_help_panel=_MODEL),
]
