"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

if TYPE_CHECKING:
    from nbstream.cli.labelled import Roles
    from nbstream.cli.recipe import Recipe
    from nbstream.io.readers import Source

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
Report = Annotated[Path | None, Option(help="Write an HTML report here.")]
Top = Annotated[int, Option(min=0, help="How many features to list.")]

Format = Annotated[
    str | None,
    Option(
        help="csv, jsonl or parquet, plus .gz, if the file's name does not say.",
        rich_help_panel=_FILE,
    ),
]
Delimiter = Annotated[
    str | None,
    Option(help="What separates CSV fields, if not , ; | or a tab.", rich_help_panel=_FILE),
]
Encoding = Annotated[str, Option(help="The file's text encoding.", rich_help_panel=_FILE)]
Decimal = Annotated[str, Option(help="The decimal mark.", rich_help_panel=_FILE)]
Thousands = Annotated[str, Option(help="The mark between thousands.", rich_help_panel=_FILE)]
SkipLines = Annotated[int, Option(min=0, help="Lines above the header.", rich_help_panel=_FILE)]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Count malformed rows and go on.", rich_help_panel=_FILE)
]
LabelCase = Annotated[
    Literal["fold", "keep"] | None,
    Option(help="Whether Spam and spam are one class.", rich_help_panel=_FILE),
]

Pair = Annotated[
    list[str] | None,
    Option(metavar="COL,COL", help="Columns that matter together.", rich_help_panel=_MODEL),
]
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


def _given(context: Context, *names: str) -> dict[str, Any]:
    """The options of these names that the command has, with lists in place of tuples."""
    found = {name: context.params[name] for name in names if name in context.params}
    return {
        name: list(value) or None if isinstance(value, tuple) else value
        for name, value in found.items()
    }


def source(context: Context) -> "Source":
    from nbstream.io.readers import Source

    names = "format", "delimiter", "encoding", "decimal", "thousands", "skip_lines", "skip_bad_rows"
    return Source(context.params["file"], **_given(context, *names))


def recipe(context: Context) -> "Recipe":
    from nbstream.cli.recipe import Recipe

    return Recipe(**_given(context, *Recipe._fields))


def roles(context: Context) -> "Roles":
    from nbstream.cli.labelled import Roles

    given = context.params
    marked = [*(given["text"] or ()), *(given["categorical"] or ())]
    paired = [name for pair in given.get("pair") or () for name in pair.split(",")]
    return Roles(given["label"], marked, list(given["ignore"] or ()), given["label_case"], paired)
