"""The command `nbstream-spam`."""

import asyncio
import itertools
import json
import logging
import os
import sqlite3
import sys
import zlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

import nbstream
from nbstream_spam import mailboxes, verdicts
from nbstream_spam.daemon import Daemon
from nbstream_spam.features import THIS_HOST
from nbstream_spam.filter import ADMINISTRATOR, Filter, judge
from nbstream_spam.message import Message
from nbstream_spam.store import database_of, model_file, open_model
from nbstream_spam.verdicts import BUDGET, Label

app = typer.Typer(
    help="A spam filter.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Model = Annotated[Path, typer.Argument(help="A model file, or the daemon's folder.")]
Mail = Annotated[
    str,
    typer.Argument(help="An mbox, a Maildir, a folder, one message, or - for standard input."),
]
Budget = Annotated[
    float, typer.Option(min=0, max=1, help="The share of good mail that may be lost.")
]
Subfolders = Annotated[bool, typer.Option("--subfolders", help="Read the folders inside too.")]
User = Annotated[str, typer.Option(help="Whose mail it is.", show_default="the administrator")]
AuthservId = Annotated[
    str,
    typer.Option(
        envvar="NBSTREAM_SPAM_AUTHSERV_ID",
        help="The server whose Authentication-Results are believed.",
        show_default="this host",
    ),
]

_BATCH = 200  # Reports to a transaction: one wait for the disk, and a short one for other writers.
_SAVE_CHANGES = 20_000


@app.command()
def serve(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where it keeps its state.")],
    socket: Annotated[Path | None, typer.Option(help="A Unix socket to listen on.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="A port of 127.0.0.1 to listen on.")
    ] = None,
    socket_mode: Annotated[
        Literal["600", "660", "666"], typer.Option(help="Who may use the socket.")
    ] = "660",
    budget: Budget = BUDGET,
    max_size: Annotated[
        int, typer.Option(min=1, help="A message of more bytes passes unchecked.")
    ] = 1 << 26,
    timeout: Annotated[
        float, typer.Option(min=0.01, help="Seconds to wait for a client, or for a verdict.")
    ] = 10,
    authserv_id: AuthservId = THIS_HOST,
) -> None:
    """Answer spamc and other clients of SpamAssassin's spamd."""
    if socket is None and port is None:
        raise typer.BadParameter("say where to listen, with --socket PATH or --port 783")
    _log_from("nbstream_spam")
    if not folder.exists():
        folder.mkdir(0o700, parents=True)
    daemon = Daemon(Filter(folder, budget), authserv_id, max_size, timeout)
    asyncio.run(daemon.serve(socket, int(socket_mode, 8), port))


@app.command()
def learn(
    model: Model,
    label: Label,
    mail: Mail = "-",
    subfolders: Subfolders = False,
    user: User = ADMINISTRATOR,
    was: Annotated[
        Label | None, typer.Option(help="Reverse a report that only the model file remembers.")
    ] = None,
    authserv_id: AuthservId = THIS_HOST,
) -> None:
    """Report mail as spam or ham, and print how much was learnt and skipped."""
    spam_filter, batch, learnt, skipped = Filter(model), list[Message](), 0, Counter[str]()

    def report() -> None:
        nonlocal learnt
        news = spam_filter.report(batch, label.value, user.lower(), was.value if was else None)
        learnt += news
        skipped["already learnt"] += len(batch) - news
        batch.clear()
        if spam_filter.store.unsaved >= _SAVE_CHANGES:
            spam_filter.store.save()

    for stored in mailboxes.messages(mail, subfolders):
        if stored.flaw and (stored.flaw, label) != (mailboxes.IN_JUNK, Label.spam):
            skipped[stored.flaw] += 1
            continue
        batch.append(Message.read(stored.raw, authserv_id))
        if len(batch) == _BATCH:
            report()
    report()
    if spam_filter.store.unsaved or not spam_filter.store.path.exists():
        spam_filter.store.save()
    print(json.dumps({"learnt": learnt, "skipped": skipped.total(), "why": +skipped}))


@app.command()
def classify(
    model: Model,
    mail: Mail = "-",
    budget: Budget = BUDGET,
    subfolders: Subfolders = False,
    user: User = ADMINISTRATOR,
    authserv_id: AuthservId = THIS_HOST,
) -> None:
    """Print one JSON line for each message."""
    path = model_file(model)
    # A model file alone is enough, so that whoever may read it can use it.
    has_reports = model.is_dir() or (path.exists() and os.access(database_of(path), os.W_OK))
    spam_filter = Filter(model, budget) if has_reports else None
    shared = spam_filter.store.current()[0] if spam_filter else open_model(path, path.read_bytes())
    for stored in mailboxes.messages(mail, subfolders):
        if stored.flaw in mailboxes.NOT_MAIL and stored.id not in ("-", mail):
            continue
        message = Message.read(stored.raw, authserv_id)
        if spam_filter:
            judged = spam_filter.judge(message, user.lower())
        else:
            judged = judge(shared, message, verdicts.threshold(shared, budget, 0))
        print(json.dumps({"id": stored.id, **judged.shown()}))


@app.command("replay")
def replay_corpus(
    file: Path,
    scores: Annotated[Path, typer.Option(help="The file to write.")],
    budget: Budget = BUDGET,
    authserv_id: AuthservId = THIS_HOST,
) -> None:
    """Predict and then learn JSON Lines of {"raw", "label"}, writing one P(spam) a line."""
    from nbstream_spam.replay import replay

    if scores.exists() and scores.samefile(file):
        raise typer.BadParameter("--scores would overwrite the corpus")
    outcome = replay(file, budget, authserv_id)
    scores.write_text("".join(f"{spam}\n" for spam in outcome.scores))
    seen = Counter(outcome.labels)
    called = Counter(itertools.compress(outcome.labels, outcome.is_called_spam))
    print(json.dumps({"messages": seen, "called_spam": {label: called[label] for label in seen}}))


@app.command("kafka")
def on_kafka(
    role: Annotated[Literal["run", "learn", "predict"], typer.Argument()] = "run",
    config: Path | None = None,
    budget: Budget = BUDGET,
    authserv_id: AuthservId = THIS_HOST,
) -> None:
    """Read {"id", "raw"} from the events topic, and reports {"id", "label"} from the labels."""
    from nbstream import kafka
    from nbstream_spam.on_kafka import hooks

    _log_from("nbstream.kafka")
    settings = kafka.Settings.load(config, defaults={"max_message_bytes": 1 << 26})
    if role == "predict":
        kafka.predict(settings, hooks(budget, authserv_id))
    else:
        start = kafka.run if role == "run" else kafka.learn
        start(verdicts.new_model(), settings, hooks(budget, authserv_id))


def _log_from(name: str) -> None:
    logging.basicConfig(level=logging.ERROR)
    logging.getLogger(name).setLevel(logging.INFO)


def main() -> None:
    """Run the command, and turn what a user can put right into one line."""
    try:
        app()
    except (
        nbstream.NBStreamError,
        OSError,
        EOFError,
        UnicodeError,
        sqlite3.Error,
        zlib.error,
    ) as error:
        sys.exit(f"nbstream-spam: {error}")
