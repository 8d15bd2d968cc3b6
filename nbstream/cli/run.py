"""`nbstream run`."""

import json
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from nbstream.atomic import replacing
from nbstream.cli import terminal
from nbstream.cli.checks import locating_errors, require_writable
from nbstream.cli.labelled import Roles, read_labelled
from nbstream.cli.recipe import Recipe
from nbstream.cli.summary import figure_rows, show_classes
from nbstream.edges.metrics import Scorer, figures
from nbstream.edges.readers import Source
from nbstream.edges.spelling import Labels
from nbstream.edges.writers import PredictionWriter, Spool
from nbstream.models.classifier import Classifier
from nbstream.signals import stopping_on_signals


def _stream(model: Classifier, source: Source, roles: Roles, spool: Spool | None) -> Scorer:
    labels, scorer = Labels(model.classes, source.is_untyped), Scorer(len(model.classes))
    marked = [*(model.text or ()), *(model.categorical or ())]
    with closing(read_labelled(source, roles, labels, marked)) as parts:
        for block, X, truth in parts:
            with locating_errors(source, block):
                answers = model.answer_many(X, labels.column(truth), truth >= 0)
            scorer.update(answers, truth)
            if spool:
                spool.write(answers)
    return scorer


def _show(summary: dict[str, Any], features: int) -> None:
    unlabelled = summary["records"] - summary["labelled"]
    records = f"{summary['records']:,}" + (f" ({unlabelled:,} unlabelled)" if unlabelled else "")
    terminal.show_table(
        [
            ("Records", f"{records} in {summary['seconds']:.1f} s"),
            *figure_rows(summary),
            ("Active", f"{len(summary['selected']):,} of {features:,} features"),
            ("Best", terminal.listed(summary["selected"])),
        ]
    )
    show_classes(summary)


def run_file(
    source: Source,
    roles: Roles,
    recipe: Recipe,
    model_path: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    require_writable([model_path, output], [source.path])
    terminal.announce_compiling()
    model = recipe.open(model_path)
    spool = Spool() if output else None
    began = time.perf_counter()
    with stopping_on_signals(source.stop):
        scorer = _stream(model, source, roles, spool)
        seconds = time.perf_counter() - began
        recipe.check_costs(model.classes)
        # The model goes last: if anything fails, running again must not learn these rows twice.
        if spool and output:
            with replacing(output) as file:
                spool.drain(PredictionWriter(file, model.classes))
        if model_path:
            model.save(model_path)
    ranking = model.ranking()
    summary = {
        "records": scorer.records,
        "labelled": scorer.labelled,
        **figures(scorer.card, model.classes),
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
