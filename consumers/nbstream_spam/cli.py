"""The command `nbstream-spam`."""

import functools
import gzip
import itertools
import json
import logging
import mailbox
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

import nbstream
from nbstream_spam.features import TEXT, features

app = typer.Typer(
    help="A spam filter.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Budget = Annotated[
    float, typer.Option(min=0, max=1, help="The share of good mail that may be lost.")
]
Mail = Annotated[
    str, typer.Argument(help="An mbox, a Maildir, one message, or - for standard input.")
]
SURELY_HAM = 0.2


class Label(StrEnum):
    spam = "spam"
    ham = "ham"


def new_model() -> nbstream.StreamingNB:
    return nbstream.StreamingNB(text=TEXT)


@functools.lru_cache(1)
def _threshold(model: nbstream.StreamingNB, budget: float, era: int) -> float:
    return max(0.5, model.threshold("spam", budget))


def verdict(model: nbstream.StreamingNB, spam: float, budget: float) -> str:
    if spam > _threshold(model, budget, era=model.records // 20):
        return "spam"
    return "ham" if spam < SURELY_HAM else "unsure"


def judge(
    model: nbstream.StreamingNB, x: dict[str, str], spam: float, budget: float
) -> dict[str, Any]:
    """The verdict, with the tokens that pushed hardest that way."""
    leaning = "spam" if spam > 0.5 else "ham"
    tokens = (name for name, share in model.explain_one(x).items() if share.get(leaning, 0) > 0)
    shown = [str(name).replace("ꞏ", ".") for name in itertools.islice(tokens, 5)]
    return {"verdict": verdict(model, spam, budget), "spam": spam, "tokens": shown}


def p_spam(model: nbstream.StreamingNB, proba: dict[str, float]) -> float:
    """Until it has seen both kinds the model is certain, so Laplace's rule stands in."""
    if len(proba) < 2:
        return (model.records * ("spam" in proba) + 1) / (model.records + 2)
    return proba["spam"]


def messages(path: str) -> Iterator[tuple[str, bytes]]:
    if path == "-":
        yield "-", sys.stdin.buffer.read()
        return
    if Path(path).is_dir():
        box: mailbox.Mailbox = mailbox.Maildir(path, create=False)
    else:
        with open(path, "rb") as file:
            if (start := file.read(5)) != b"From ":
                yield path, start + file.read()
                return
        box = mailbox.mbox(path, create=False)
    for key in sorted(box.keys()):
        yield str(key), box.get_bytes(key)


@app.command()
def learn(
    model: Path,
    label: Label,
    mail: Mail = "-",
    was: Annotated[Label | None, typer.Option(help="Reverse an earlier report.")] = None,
) -> None:
    """Report mail as spam or ham."""
    learner = nbstream.load(model) if model.exists() else new_model()
    for _, raw in messages(mail):
        x = features(raw)
        if was:
            learner.unlearn_one(x, was.value)
        learner.learn_one(x, label.value)
    learner.save(model)


@app.command()
def classify(model: Path, mail: Mail = "-", budget: Budget = 0.005) -> None:
    """Print one JSON line for each message."""
    learner = nbstream.load(model)
    for key, raw in messages(mail):
        x = features(raw)
        print(
            json.dumps(
                {
                    "id": key,
                    **judge(learner, x, p_spam(learner, learner.predict_proba_one(x)), budget),
                }
            )
        )


@app.command()
def replay(file: Path, scores: Annotated[Path, typer.Option()], budget: Budget = 0.005) -> None:
    """Predict and then learn JSON Lines of {"raw", "label"}, writing one P(spam) a line."""
    model, written, seen, flagged = new_model(), [], Counter[str](), Counter[str]()
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                raw, label = row["raw"].encode(errors="replace"), Label(row["label"]).value
            except (ValueError, KeyError, TypeError, AttributeError):
                sys.exit(
                    f'{file}, line {number}: expected {{"raw": text, "label": "spam" or "ham"}}'
                )
            x = features(raw)
            spam = p_spam(model, model.predict_proba_one(x))
            written.append(f"{spam}\n")
            seen[label] += 1
            flagged[label] += verdict(model, spam, budget) == "spam"
            model.learn_one(x, label)
    scores.write_text("".join(written))
    print(json.dumps({"messages": seen, "called_spam": flagged}))


class Incoming(msgspec.Struct):
    id: str | int
    raw: str
    label: Label | None = None


class Report(msgspec.Struct):
    id: str | int
    label: Label


def hooks(budget: float) -> Any:
    from nbstream import kafka

    def event(payload: bytes) -> kafka.Event:
        mail = msgspec.json.decode(payload, type=Incoming)
        return kafka.Event(mail.id, features(mail.raw.encode()), mail.label and mail.label.value)

    def label(payload: bytes) -> tuple[str | int, str]:
        report = msgspec.json.decode(payload, type=Report)
        return report.id, report.label.value

    def respond(model: Any, event: kafka.Event, usual: dict[str, Any]) -> dict[str, Any]:
        judged = judge(model, event.features, p_spam(model, usual["probabilities"]), budget)
        return {"id": event.id, **judged, "model_version": usual["model_version"]}

    return kafka.Hooks(event, label, respond)


@app.command("kafka")
def on_kafka(
    role: Annotated[Literal["run", "learn", "predict"], typer.Argument()] = "run",
    config: Path | None = None,
    budget: Budget = 0.005,
) -> None:
    """Read {"id", "raw"} from the events topic, and reports {"id", "label"} from the labels."""
    from nbstream import kafka

    logging.basicConfig(level=logging.ERROR)
    logging.getLogger("nbstream.kafka").setLevel(logging.INFO)
    settings = kafka.Settings.load(config, max_message_bytes=1 << 26)
    if role == "predict":
        kafka.predict(settings, hooks(budget))
    else:
        (kafka.run if role == "run" else kafka.learn)(new_model(), settings, hooks(budget))


def main() -> None:
    try:
        app()
    except (nbstream.NBStreamError, OSError, EOFError, UnicodeError, mailbox.Error) as error:
        sys.exit(f"nbstream-spam: {error}")
