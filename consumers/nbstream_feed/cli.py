"""`nbstream-feed`. Each command imports what it needs late, so `--help` is quick."""

import codecs
import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, TypeVar

import msgspec
import typer
from typer import Argument, Option

import nbstream
from nbstream.cli import options as shared
from nbstream_feed.messages import Click, Impression, Request

T = TypeVar("T")
app = typer.Typer(
    help="Ranks a feed for each user, and learns from clicks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
EXPLORE = 0.05
Explore = Annotated[float, Option(min=0, max=1, help="The share of answers that are shuffled.")]
Seed = Annotated[int, Option(help="With a request's id, it decides which are.")]
Config = Annotated[Path | None, Option(help="A TOML file of Kafka settings.")]
_UNREADABLE = msgspec.DecodeError, UnicodeError, RecursionError


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank, with their numbers."""
    for number, line in enumerate(file, 1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _messages(path: Path, kind: type[T]) -> Iterator[T]:
    with path.open("rb") as file:
        for number, line in _lines(file):
            try:
                yield msgspec.json.decode(line, type=kind)
            except _UNREADABLE as error:
                raise nbstream.InputError(f"{path}, line {number}: {error}") from None


def _load(path: Path) -> "nbstream.StreamingNB":
    model = nbstream.load(path)
    if not isinstance(model, nbstream.StreamingNB) or set(model.classes) - {0, 1}:
        raise nbstream.InputError(f"{path} is not a feed's model: a StreamingNB of 1 and 0")
    return model


def _log_progress() -> None:
    logging.basicConfig(level=logging.ERROR)
    for name in "nbstream.kafka", "nbstream.serving":
        logging.getLogger(name).setLevel(logging.INFO)


@app.command()
@shared.with_reading_options
def replay(
    files: Annotated[list[str], Argument(help="Ratings or clicks, as `nbstream run` reads them.")],
    reading: dict[str, Any],
    scores: Annotated[Path | None, Option(help="Write one P(like) a line here.")] = None,
    model: Annotated[Path | None, Option(help="Resume from this file, and save to it.")] = None,
    page: Annotated[int, Option(min=1, help="Score this many of a user's rows at once.")] = 1,
) -> None:
    """Predict and then learn each row, and say how well the predictions were ordered."""
    from nbstream_feed.model import new_model
    from nbstream_feed.replay import by_page, by_row, read_rows

    if scores and scores.resolve() in {Path(path).resolve() for path in [*files, model] if path}:
        raise nbstream.InputError(f"--scores would overwrite {scores}")
    with nbstream.locked(model) if model else contextlib.nullcontext():
        learner = _load(model) if model and model.exists() else new_model()
        rows = read_rows(files, reading)
        found = by_page(learner, rows, page) if page > 1 else by_row(learner, rows)
        if scores:
            scores.write_text("".join(f"{score:.10g}\n" for score in found.scores))
        if model:
            learner.save(model)
    print(f"Rows: {len(found.labels):,}")
    if found.labels and (auc := found.auc(found.scores)) is not None:
        print(f"AUC within a {'page' if page > 1 else 'user'}: {auc:.4f}")
        print(f"By each item's running like rate alone: {found.auc(found.like_rates):.4f}")


@app.command("rank")
def rank_requests(model: Path, explore: Explore = EXPLORE, seed: Seed = 0) -> None:
    """Answer JSON Lines of {"id", "user", "items"} from standard input."""
    from nbstream_feed.ranking import rank

    ranker = _load(model)
    for number, line in _lines(sys.stdin.buffer):
        given = None
        try:
            given = msgspec.json.decode(line)
            answer = rank(ranker, msgspec.convert(given, Request), explore, seed)
        except (nbstream.InputError, *_UNREADABLE) as error:
            id_ = given.get("id") if isinstance(given, dict) else None
            answer = {"id": id_, "error": f"line {number}: {error}"}
        print(json.dumps(answer), flush=True)


@app.command()
def serve(
    model: Annotated[Path | None, Argument(help="A model file, which may be replaced.")] = None,
    kafka: Annotated[bool, Option("--kafka", help="Follow the learner on Kafka instead.")] = False,
    config: Config = None,
    host: shared.Host = "127.0.0.1",
    port: shared.Port = 8000,
    token_file: shared.TokenFile = None,
    max_body_bytes: shared.MaxBodyBytes = 1_000_000,
    explore: Explore = EXPLORE,
    seed: Seed = 0,
) -> None:
    """Answer POST /rank over HTTP, on nbstream's server."""
    if (kafka or config is not None) == (model is not None):
        raise nbstream.InputError("give either a MODEL file or --kafka")
    from nbstream import serving
    from nbstream.kafka import Settings
    from nbstream_feed.model import new_model
    from nbstream_feed.ranking import rank

    def answer(ranker: Any, request: Request) -> dict[str, Any]:
        return rank(ranker, request, explore, seed)

    _log_progress()
    # So that no request waits for a kernel to load.
    answer(_load(model) if model else new_model(), Request(0, {}, [{"item_id": 0}]))
    route = serving.Route("/rank", Request, answer, "Put a user's items in order")
    serving.serve(
        model or Settings.load(config),
        host=host,
        port=port,
        token=shared.token_in(token_file),
        max_body_bytes=max_body_bytes,
        routes=[route],
    )


@app.command("evaluate")
def evaluate_model(
    model: Annotated[Path, Argument(help="A model that has not learnt from these logs.")],
    requests: Annotated[Path, Option(help="JSON Lines of the requests.")],
    impressions: Annotated[Path, Option(help="JSON Lines of what was shown.")],
    clicks: Annotated[Path, Option(help="JSON Lines of the ids that were clicked.")],
) -> None:
    """Estimate from logs the click rate that a model would have had, with a 95% interval."""
    from nbstream_feed.evaluation import evaluate

    logs = (
        _messages(requests, Request),
        _messages(impressions, Impression),
        _messages(clicks, Click),
    )
    print(json.dumps(evaluate(_load(model), *logs)._asdict()))


@app.command("kafka")
def on_kafka(
    role: Literal["learn", "rank"],
    config: Config = None,
    requests: Annotated[str, Option(help="The topic of requests.")] = "requests",
    deadline: Annotated[float, Option(help="Seconds until no click means no.")] = 1800,
    explore: Explore = EXPLORE,
    seed: Seed = 0,
) -> None:
    """Learn from impressions (events) and clicks (labels), or answer requests (predictions)."""
    from nbstream import kafka
    from nbstream_feed.model import new_model
    from nbstream_feed.on_kafka import learning_hooks, ranking_hooks

    _log_progress()
    if role == "learn":
        settings = kafka.Settings.load(config, label_wait=deadline, default_label=0)
        kafka.learn(new_model(), settings, learning_hooks())
    else:
        kafka.predict(kafka.Settings.load(config, events=requests), ranking_hooks(explore, seed))


def main() -> None:
    try:
        app()
    except (nbstream.NBStreamError, OSError) as error:
        sys.exit(f"nbstream-feed: {error}")
