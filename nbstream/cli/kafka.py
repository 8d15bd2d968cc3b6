"""The `nbstream kafka` commands."""

import json
import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from nbstream.cli import options as shared
from nbstream.cli import terminal
from nbstream.errors import InputError

if TYPE_CHECKING:
    from nbstream.kafka import Hooks, Settings

app = typer.Typer(
    help="Learn and predict on Kafka topics.",
    no_args_is_help=True,
    epilog="Example: nbstream kafka run --bootstrap kafka:9092",
)


def _option(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Kafka", **more)


Config = Annotated[Path | None, _option("A TOML file of settings and client properties.")]
Bootstrap = Annotated[str | None, _option("The brokers (localhost:9092).")]
Client = Annotated[str | None, _option("kafka-python (the default) or confluent.")]
Name = Annotated[str | None, _option("Names the groups and the model's topics (nbstream).")]
Events = Annotated[str | None, _option("The topic of events (events).")]
Labels = Annotated[str | None, _option("The topic of late labels (labels).")]
Predictions = Annotated[str | None, _option("The topic of predictions (predictions).")]
MetricsPort = Annotated[int | None, _option("Serve /metrics, /healthz and /readyz here.")]
Start = Annotated[
    str | None,
    _option("Where a new name begins: earliest, latest or an ISO 8601 time.", metavar="WHEN"),
]
HooksName = Annotated[
    str | None, _option("A kafka.Hooks for your own messages.", metavar="MODULE:NAME")
]
VersionNumber = Annotated[int | None, Option(help="A kept version, from `kafka versions`.")]
Set = Annotated[
    list[str] | None, _option("Any other setting, such as id_field=uid.", metavar="NAME=VALUE")
]
Property = Annotated[
    list[str] | None,
    _option("A client property. Put secrets in the file or environment.", metavar="NAME=VALUE"),
]


def _pairs(given: list[str] | None, option: str) -> dict[str, str]:
    if not all("=" in pair for pair in given or ()):
        raise InputError(f"{option} must look like NAME=VALUE")  # It may be a secret: no echo.
    return dict(pair.split("=", 1) for pair in given or ())


def settings_from(context: typer.Context) -> "Settings":
    """The settings that a command's options describe. It also turns on the log."""
    from nbstream.kafka import Settings

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("nbstream.kafka").setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # It reports every attempt to connect.
    terminal.announce_compiling()
    given = context.params
    # A command's --format and --ignore are about a file or a model.
    names = set(Settings.__struct_fields__) - {"format", "ignore"}
    options = {name: given.get(name) for name in names}
    options |= _pairs(given["set"], "--set") | {
        "properties": _pairs(given["property"], "--property")
    }
    return Settings.load(given["config"], **options)


def _hooks(where: str | None) -> "Hooks | None":
    from nbstream.kafka.messages.hooks import load_hooks

    return load_hooks(where) if where else None


@app.command(
    "run",
    help="Predict each event and learn each label, in one process.",
    epilog="Example: nbstream kafka run --bootstrap kafka:9092 --text body",
)
@app.command(
    "learn",
    help="Learn each label exactly once, and publish the model. A second learner stands by.",
    epilog="Example: nbstream kafka learn --text body --label-wait 3600 --default-label ham",
)
def learn(
    context: typer.Context,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    chars: shared.Chars = None,
    time: shared.Time = None,
    numeric: shared.Numeric = None,
    ignore: shared.Ignore = None,
    missing: shared.Missing = None,
    model: Annotated[
        Path | None, Option(help="Start from this file if Kafka holds no checkpoint.")
    ] = None,
    label_wait: Annotated[float | None, Option(help="Seconds to wait for a label (a day).")] = None,
    default_label: Annotated[str | None, Option(help="What to learn if none comes.")] = None,
    pair: shared.Pair = None,
    textbook: shared.Textbook = False,
    alpha: shared.Alpha = None,
    selection: shared.Selection = None,
    balanced: shared.Balanced = False,
    cost: shared.Cost = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    name: Name = None,
    events: Events = None,
    labels: Labels = None,
    predictions: Predictions = None,
    start: Start = None,
    hooks: HooksName = None,
    metrics_port: MetricsPort = None,
    set: Set = None,
    property: Property = None,
) -> None:
    from nbstream import kafka, load

    settings = settings_from(context)
    options = shared.model_options(context)
    first = options.resume(load(model), model) if model else options.build()
    (kafka.run if context.info_name == "run" else kafka.learn)(first, settings, _hooks(hooks))


@app.command(epilog="Example: nbstream kafka predict --bootstrap kafka:9092 --metrics-port 9100")
def predict(
    context: typer.Context,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    name: Name = None,
    events: Events = None,
    predictions: Predictions = None,
    start: Start = None,
    hooks: HooksName = None,
    metrics_port: MetricsPort = None,
    set: Set = None,
    property: Property = None,
) -> None:
    """Predict each event with the learner's newest model. Start as many as you need."""
    from nbstream import kafka

    kafka.predict(settings_from(context), _hooks(hooks))


@app.command(epilog="Example: nbstream kafka send sms.csv --label label --delay 100 --rate 50")
@shared.with_reading_options
def send(
    context: typer.Context,
    reading: shared.Reading,
    files: Annotated[list[str] | None, typer.Argument(help="As for `nbstream run`.")] = None,
    demo: Annotated[bool, Option("--demo", help="Send an endless drifting stream.")] = False,
    label: Annotated[str | None, Option(help="The column of labels, if there is one.")] = None,
    text: shared.Text = None,
    categorical: shared.Categorical = None,
    time: shared.Time = None,
    numeric: shared.Numeric = None,
    ignore: shared.Ignore = None,
    missing: shared.Missing = None,
    label_case: shared.LabelCase = None,
    delay: Annotated[
        int | None, Option(min=0, help="Send labels on their own topic, this many rows late.")
    ] = None,
    rate: Annotated[float | None, Option(min=0.001, help="Events a second.")] = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    events: Events = None,
    labels: Labels = None,
    set: Set = None,
    property: Property = None,
) -> None:
    """Replay a file into the topics."""
    from nbstream.cli.send import send_file
    from nbstream.io.readers import Source

    if demo == bool(files):
        raise InputError("give a FILE or --demo")
    source = Source(files, **reading) if files else None
    send_file(source, shared.model_options(context), settings_from(context), delay, rate)


@app.command(epilog="Example: nbstream kafka versions --name fraud")
def versions(
    context: typer.Context,
    as_json: shared.AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    name: Name = None,
    set: Set = None,
    property: Property = None,
) -> None:
    """List the models that are kept, with their times, records and recent errors."""
    from nbstream import kafka

    rows = [
        {
            "version": kept.version,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(kept.time))
            if kept.time
            else None,
            "records": kept.records,
            "recent_error": kept.recent_error,
            "restored_from": kept.restored_from or None,
        }
        for kept in kafka.versions(settings_from(context))
    ]
    if as_json:
        return print(json.dumps(rows, indent=2))
    print(f"{'Version':>8}  {'Time':20}  {'Records':>14}  Recent error")
    for row in rows:
        error = "-" if row["recent_error"] is None else f"{row['recent_error']:.1%}"
        when = row["time"] or "-"
        origin = f"  restored from {row['restored_from']}" if row["restored_from"] else ""
        print(f"{row['version']:>8}  {when:20}  {row['records']:>14,}  {error:>12}{origin}")


@app.command(epilog="Example: nbstream kafka export fraud.nbs --name fraud --version 812")
def export(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The model file to write.")],
    version: VersionNumber = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    name: Name = None,
    set: Set = None,
    property: Property = None,
) -> None:
    """Write the live model, or a kept version, to a model file."""
    from nbstream import kafka

    model = kafka.export(settings_from(context), version)
    model.save(file)
    terminal.note(f"Wrote a model of {model.records:,} records to {file}.")


@app.command(epilog="Example: nbstream kafka restore --name fraud --version 812")
def restore(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="A model file.")] = None,
    version: VersionNumber = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    client: Client = None,
    name: Name = None,
    events: Events = None,
    labels: Labels = None,
    start: Start = None,
    set: Set = None,
    property: Property = None,
) -> None:
    """Make a model file, or a kept version, the live model. Learning goes on from where it is."""
    from nbstream import kafka, load

    if (file is None) == (version is None):
        raise InputError("give a FILE or --version")
    new = kafka.restore(load(file) if file else version or 0, settings_from(context))
    terminal.note(f"Restored {file or f'version {version}'} as version {new}.")
