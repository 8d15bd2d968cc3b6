"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

if TYPE_CHECKING:
    from nbstream.cli.model_options import ModelOptions

_FILE, _MODEL = "Reading files", "The model"

Files = Annotated[
    list[str],
    Argument(help="Files or folders of CSV, JSON, Parquet or Excel; - for standard input."),
]
Reading = dict[str, Any]  # See `with_reading_options`.
ModelFile = Annotated[Path, Argument(help="A file saved by `run --model` or by `save`.")]
Label = Annotated[str, Option(help="The column to predict.")]
Text = Annotated[list[str] | None, Option(help="A column of free text.")]
Categorical = Annotated[list[str] | None, Option(help="A column of numeric ids.")]
Ignore = Annotated[list[str] | None, Option(help="A column to leave out.")]
Chars = Annotated[
    list[str] | None, Option(help="A column of names, URLs or codes, also read in parts.")
]
Time = Annotated[
    list[str] | None,
    Option(metavar="COL[=FORMAT]", help="A column of times that are not in ISO 8601."),
]
Numeric = Annotated[list[str] | None, Option(help="A column of numbers, however written.")]
Missing = Annotated[list[str] | None, Option(help="A value that means missing, such as NA.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead.")]
Host = Annotated[
    str, Option(envvar="NBSTREAM_HTTP_HOST", help="Beyond loopback, it needs a token.")
]
Port = Annotated[
    int, Option(min=0, max=65535, envvar="NBSTREAM_HTTP_PORT", help="0 takes any free one.")
]
TokenFile = Annotated[
    Path | None, Option(help="Holds the bearer token, in place of NBSTREAM_TOKEN.")
]
MaxBodyBytes = Annotated[int, Option(min=1, help="The largest request.")]
Report = Annotated[Path | None, Option(help="Write an HTML report here.")]
Top = Annotated[int, Option(min=0, help="How many features to list.")]

_READING: dict[str, tuple[Any, Any, str]] = {  # The type, default and help of each.
    "format": (str | None, None, "csv, jsonl, json, parquet or xlsx, plus .gz, if no name says."),
    "delimiter": (str | None, None, "What separates CSV fields, if not , ; | or a tab."),
    "quoting": (Literal["csv", "none"] | None, None, 'Whether " encloses a CSV field.'),
    "encoding": (str, "utf-8", "The text encoding."),
    "decimal": (str, ".", "The decimal mark."),
    "thousands": (str, "", "The mark between thousands."),
    "skip_lines": (int, 0, "Lines above the header."),
    "skip_bad_rows": (bool, False, "Count malformed rows and go on."),
    "no_header": (bool, False, "The first row is data. Columns are column_1, column_2 and so on."),
    "sheet": (str | None, None, "The sheet of a workbook that has several."),
}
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


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a typer command the options for reading files, as a dict in its `reading` parameter.

    That dict holds the keyword arguments of `nbstream.read_records`.
    """

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        reading = {name: given.pop(name) for name in _READING}
        command(**given, reading=reading)

    signature = inspect.signature(command, eval_str=True)
    parameters = [own for own in signature.parameters.values() if own.name != "reading"]
    for name, (kind, default, help) in _READING.items():
        flag, least = f"--{name.replace('_', '-')}", 0 if kind is int else None
        option = Option(flag, help=help, min=least, rich_help_panel=_FILE)
        annotation: Any = Annotated[kind, option]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
            )
        )
    gathering.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {own.name: own.annotation for own in parameters}
    return gathering


def token_in(file: Path | None) -> str | None:
    return file.read_text("utf-8-sig", "replace").strip() if file else None


def model_options(context: Context) -> "ModelOptions":
    """Those of the command's options that describe a model and its columns."""
    from nbstream.cli.model_options import ModelOptions

    return ModelOptions(**_given(context, *ModelOptions._fields))
