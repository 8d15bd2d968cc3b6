"""Ranks a feed's items for each user, and learns from clicks. docs/feed-ranker.md is its manual."""

import csv
import gzip
import itertools
import json
import logging
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import typer

import nbstream

app = typer.Typer(
    help="A feed ranker.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Explore = Annotated[float, typer.Option(min=0, max=1, help="How often a new item goes first.")]
Attributes = dict[str, Any]

NEW_UNTIL = 20  # Impressions.
_YEAR = re.compile(r"\((\d{4})\)\s*$")
_LIKED = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0}


def new_model() -> nbstream.StreamingNB:
    """Without pairs, every user would get the items in the same order."""
    return nbstream.StreamingNB(
        categorical=["user_id", "item_id", "decade"],
        text=["genres", "title"],
        pairs=[("user_id", "genres"), ("user_id", "decade")],
    )


def p_like(answers: Any) -> np.ndarray:
    if 1 in answers.classes:
        return np.where(answers.proba.any(1), answers.proba[:, answers.classes.index(1)], 0.5)
    return np.where(answers.proba.any(1), 0.0, 0.5)


class Request(msgspec.Struct):
    id: str | int
    user: Attributes
    items: list[Attributes]


def rank(model: Any, request: Request, explore: float = 0.05, seed: int = 0) -> dict[str, Any]:
    """Best first. `chance_first` is how likely each item was to be put at the top."""
    answers = model.answer_candidates(request.user, request.items)
    scores, is_new = p_like(answers), answers.familiarity < NEW_UNTIL
    order, new = np.argsort(-scores, kind="stable"), np.flatnonzero(is_new)
    chances = is_new * (explore / max(1, len(new)))
    chances[order[:1]] += 1 - explore * (len(new) > 0)
    luck = random.Random(f"{seed}/{request.id}")
    if len(new) and luck.random() < explore:
        lucky = new[luck.randrange(len(new))]
        order = np.append(lucky, order[order != lucky])
    return {
        "id": request.id,
        "items": [request.items[at]["item_id"] for at in order.tolist()],
        "scores": scores[order].tolist(),
        "chance_first": chances[order].tolist(),
    }


def _rows(file: Path) -> Iterator[tuple[Attributes, int]]:
    with (gzip.open if file.suffix == ".gz" else open)(
        file, "rt", encoding="utf-8-sig", newline=""
    ) as text:
        reader = csv.DictReader(text)
        reader.fieldnames = [name.strip() for name in reader.fieldnames or ()]
        for name in {"user_id", "item_id", "genres", "label"}.difference(reader.fieldnames):
            sys.exit(f"{file} has no column {name!r}; it must be comma-separated, with a header")
        for row in reader:
            if not any(str(cell or "").strip() for cell in row.values()):
                continue
            if None in row or None in row.values():
                sys.exit(f"{file}, line {reader.line_num}: too many or too few fields")
            if (label := _LIKED.get(row["label"].strip().lower())) is None:
                sys.exit(f"{file}, line {reader.line_num}: the label must be 1 or 0")
            x = {
                name: row.get(name, "").strip()
                for name in ("user_id", "item_id", "genres", "title")
            }
            year = _YEAR.search(x["title"])
            yield x | {"decade": year and f"{year[1][:3]}0"}, label


@app.command()
def replay(file: Path, scores: Annotated[Path, typer.Option()], model: Path | None = None) -> None:
    """Predict and then learn each row of a CSV, writing one P(like) a line."""
    learner = nbstream.load(model) if model and model.exists() else new_model()
    rows, found = _rows(file), [np.zeros(0)]
    while batch := list(itertools.islice(rows, 10_000)):
        found.append(p_like(learner.answer_many(*zip(*batch, strict=True))))
    np.savetxt(scores, np.concatenate(found), "%.10g")
    if model:
        learner.save(model)


@app.command("rank")
def rank_requests(model: Path, explore: Explore = 0.05, seed: int = 0) -> None:
    """Answer JSON Lines of {"id", "user", "items"} from standard input."""
    ranker = nbstream.load(model)
    for line in filter(str.strip, sys.stdin):
        print(
            json.dumps(rank(ranker, msgspec.json.decode(line, type=Request), explore, seed)),
            flush=True,
        )


class Impression(msgspec.Struct):
    id: str | int
    user: Attributes
    item: Attributes


@app.command("kafka")
def on_kafka(
    role: Literal["learn", "rank"],
    config: Path | None = None,
    requests: str = "requests",
    deadline: Annotated[float, typer.Option(help="Seconds until no click means no.")] = 1800,
    explore: Explore = 0.05,
    seed: int = 0,
) -> None:
    """Learn from impressions (events) and clicks (labels), or answer requests (predictions)."""
    from nbstream import kafka

    def impression(payload: bytes) -> kafka.Event:
        shown = msgspec.json.decode(payload, type=Impression)
        return kafka.Event(shown.id, shown.user | shown.item)

    def request(payload: bytes) -> kafka.Event:
        asked = msgspec.json.decode(payload, type=Request)
        return kafka.Event(asked.id, {}, context=asked)

    def respond(model: Any, event: kafka.Event, usual: dict[str, Any]) -> dict[str, Any]:
        return rank(model, event.context, explore, seed) | {"model_version": usual["model_version"]}

    logging.basicConfig(level=logging.ERROR)
    logging.getLogger("nbstream.kafka").setLevel(logging.INFO)
    if role == "learn":
        settings = kafka.Settings.load(config, label_wait=deadline, default_label=0)
        hooks = kafka.Hooks(impression, label=lambda click: (json.loads(click)["id"], 1))
        kafka.learn(new_model(), settings, hooks)
    else:
        kafka.predict(
            kafka.Settings.load(config, events=requests), kafka.Hooks(request, respond=respond)
        )


if __name__ == "__main__":
    try:
        app()
    except (
        nbstream.NBStreamError,
        OSError,
        EOFError,
        UnicodeError,
        csv.Error,
        msgspec.DecodeError,
    ) as error:
        sys.exit(f"feed_ranker: {error}")
