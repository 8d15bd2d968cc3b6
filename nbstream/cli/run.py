"""`nbstream run`."""

import json
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from nbstream.atomic import replacing
from nbstream.cli import terminal
from nbstream.cli.checks import locating_errors, require_writable, sole_writer
from nbstream.cli.labelled import Labelled, labels_of, read_labelled
from nbstream.cli.model_options import ModelOptions
from nbstream.cli.summary import figure_rows, show_classes
from nbstream.encoding.unseen import learnt_in_two_cases
from nbstream.io.delay import Delay
from nbstream.io.labels import Labels
from nbstream.io.metrics import Scorer, figures, order_figures
from nbstream.io.readers import Source
from nbstream.io.writers import PredictionWriter, Spool
from nbstream.models.classifier import Classifier
from nbstream.models.reporting import overview_of
from nbstream.signals import stopping_on_signals


class Outputs(NamedTuple):
    model: Path | None
    predictions: Path | None
    report: Path | None
    as_json: bool


def _prepared(
    model: Classifier, source: Source, options: ModelOptions, labels: Labels, late: int
) -> Generator[Labelled, None, None]:
    """All the work on a block that needs nothing learnt from those before it."""
    with closing(
        read_labelled(source, options, labels, options.hints(model), model.columns)
    ) as parts:
        for block, X, truth in parts:
            with locating_errors(block):
                ready = model.prepare_many(X)  # Now, while an error's row is its place in X.
            yield Labelled(block, X if late else ready, truth)


def _stream(
    model: Classifier, source: Source, options: ModelOptions, late: int, spool: Spool | None
) -> Scorer:
    labels = labels_of(source, options, options.hints(model), model.classes)
    scorer = Scorer(len(model.classes))
    delay = Delay(model, labels, late)
    with source.read_ahead(_prepared(model, source, options, labels, late)) as parts:
        for block, X, truth in parts:
            with locating_errors(block):
                answers, taught = delay.answer(X, truth)
            scorer.update(answers, truth, taught)
            if spool:
                spool.write(answers, block.numbers)
    delay.finish()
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


def run_file(source: Source, options: ModelOptions, delay: int, outputs: Outputs) -> None:
    require_writable(outputs[:3], [file.path for file in source.files])
    terminal.announce_compiling()
    with sole_writer(outputs.model):
        _run(source, options, delay, outputs)


def _run(source: Source, options: ModelOptions, delay: int, outputs: Outputs) -> None:
    model_path, output, report, as_json = outputs
    model = options.open(model_path)
    spool = Spool() if output else None
    began = time.perf_counter()
    with stopping_on_signals(source.stop):
        scorer = _stream(model, source, options, delay, spool)
        seconds = time.perf_counter() - began
        options.check_costs(model.classes)
        if spool and output:
            with replacing(output) as file:
                spool.drain(PredictionWriter(file, model.classes, source.options.skip_bad_rows))
        if report:
            from nbstream.io.report.page import write_report

            write_report(
                overview_of(model, scorer.card, since=model.records - scorer.labelled),
                Path(source.name).name,
                report,
            )
        # The model goes last: if anything fails, running again must not learn these rows twice.
        if model_path:
            model.save(model_path)
    for column, (one, other) in learnt_in_two_cases(model._engine.state.encoder).items():
        terminal.note(f"{one!r} and {other!r} in {column!r} differ in case, so are two categories.")
    ranking = model.ranking()
    summary = {
        "records": scorer.records,
        "labelled": scorer.labelled,
        "skipped": source.skipped,
        **figures(scorer.card, model.classes),
        **order_figures(scorer.card, model.estimate()),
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
