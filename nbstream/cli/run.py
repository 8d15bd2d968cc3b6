"""`nbstream run`."""

import json
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nbstream.atomic import replacing
from nbstream.cli import terminal
from nbstream.cli.checks import locating_errors, require_columns, require_writable
from nbstream.edges.metrics import Scorecard
from nbstream.edges.readers import Source
from nbstream.edges.spelling import Labels
from nbstream.edges.writers import PredictionWriter, Spool
from nbstream.errors import InputError
from nbstream.models.streaming import StreamingNB, load


class Roles(NamedTuple):
    """What the user said about the file's columns."""

    label: str
    text: list[str]
    categorical: list[str]
    ignore: list[str]


def _open_model(path: Path | None, roles: Roles) -> StreamingNB:
    if roles.label in roles.text + roles.categorical:
        raise InputError(f"{roles.label!r} is the label, so it cannot also be a feature")
    if path is None or not path.exists():
        return StreamingNB(text=roles.text or None, categorical=roles.categorical or None)
    model = load(path)
    for option in "text", "categorical":
        for name in set(getattr(roles, option)) - set(getattr(model, option) or ()):
            raise InputError(
                f"{path} was not trained with --{option} {name}; leave it out, or start a new model"
            )
    return model


def _stream(model: StreamingNB, source: Source, roles: Roles, spool: Spool | None) -> Scorecard:
    labels = Labels(model.classes, untyped=source.kind in ("csv", "tsv"))
    source.spelled = frozenset([roles.label, *(model.text or ()), *(model.categorical or ())])
    card = Scorecard(taught=len(model.classes))
    named = [roles.label, *roles.text, *roles.categorical, *roles.ignore]
    seen: dict[str, None] = {}
    with terminal.progress_bar() as show, closing(source.blocks()) as blocks:
        for block in blocks:
            if not all(name in seen for name in named):
                columns = block.columns()
                seen |= dict.fromkeys(columns[:1000] + [name for name in named if name in columns])
                if source.kind != "jsonl":  # There, a key may yet appear.
                    require_columns(source, named, columns)
            with locating_errors(source, block):
                truth = labels.read(block.column(roles.label))
                X = block.without({roles.label, *roles.ignore})
                answers = model.predict_learn_many(X, labels.column(truth), truth >= 0)
            proba = np.asarray(answers) if model.classes else np.zeros((len(truth), 0))
            card.update(proba, truth)
            if spool:
                spool.write(proba)
            show(card.records, source.progress)
    if not source.stop.is_set():
        require_columns(source, named, seen)
        if not card.records:
            raise InputError(f"{source.name} has no records")
    return card


def _show(summary: dict[str, Any], features: int) -> None:
    unlabelled = summary["records"] - summary["labelled"]
    records = f"{summary['records']:,}" + (f" ({unlabelled:,} unlabelled)" if unlabelled else "")
    rows = [("Records", f"{records} in {summary['seconds']:.1f} s")]
    rows.append(("Classes", terminal.listed(summary["classes"])))
    if summary["scored"]:
        rows.append(("Error", f"{summary['error']:.2%}, each row predicted before it was learnt"))
        rows.append(("Log-loss", f"{summary['log_loss']:.4f}"))
    rows.append(("Active", f"{len(summary['selected']):,} of {features:,} features"))
    rows.append(("Best", terminal.listed(summary["selected"])))
    terminal.show_table(rows)


def run_file(
    source: Source, roles: Roles, model_path: Path | None, output: Path | None, as_json: bool
) -> None:
    require_writable([model_path, output], [source.path])
    terminal.announce_compiling()
    model = _open_model(model_path, roles)
    spool = Spool() if output else None
    began = time.perf_counter()
    with terminal.stopping_on_signals(source.stop):
        card = _stream(model, source, roles, spool)
        seconds = time.perf_counter() - began
        # The model goes last: if anything fails, running again must not learn these rows twice.
        if spool and output:
            with replacing(output) as file:
                spool.drain(PredictionWriter(file, model.classes))
        if model_path:
            model.save(model_path)
    ranking = model.ranking()
    summary = {
        "records": card.records,
        "labelled": card.labelled,
        "scored": card.scored,
        "error": card.error,
        "log_loss": card.log_loss,
        "classes": model.classes,
        "selected": ranking["feature"][ranking["active"]].tolist(),
        "seconds": seconds,
        "interrupted": source.stop.is_set(),
    }
    if as_json:
        print(json.dumps(summary, default=str))
    else:
        _show(summary, len(ranking))
    if source.stop.is_set():
        terminal.note(f"Stopped early; saved to {model_path}." if model_path else "Stopped early.")
        raise SystemExit(terminal.INTERRUPTED)
