"""`nbstream select`."""

import json
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from nbstream.cli import terminal
from nbstream.cli.checks import require_writable, sole_writer
from nbstream.cli.labelled import labels_of, read_labelled
from nbstream.cli.model_options import ModelOptions
from nbstream.cli.summary import show_ranking
from nbstream.io.readers import Source
from nbstream.io.readers.blocks import stacked
from nbstream.models.fixed_table import Selection, select_features


def _read_whole(source: Source, options: ModelOptions) -> tuple[Any, Any]:
    """The rows that have a label."""
    labels = labels_of(source, options, hints := options.hints())
    parts = list(read_labelled(source, options, labels, hints))
    truth = np.concatenate([part.truth for part in parts])
    y = labels.column(truth[truth >= 0])
    X = stacked([part.X for part in parts])
    return list(compress(X, truth >= 0)) if isinstance(X, list) else X.filter(truth >= 0), y


def _show(result: Selection, top: int) -> None:
    terminal.show_table(
        [
            ("Records", f"{result.model.records:,}"),
            ("Selected", f"{len(result.selected):,} of {len(result.ranking):,} features"),
            ("Best", terminal.listed(result.selected)),
        ]
    )
    print()
    terminal.show_table(
        (
            (f"{size:,}", f"{error:.2%}", f"{loss:.4f}", "chosen" * (size == len(result.selected)))
            for size, error, loss in result.candidates.itertuples(index=False)
        ),
        ["Features", "Held-out error", "Log-loss", ""],
    )
    show_ranking(result.ranking, top)


def select_file(
    source: Source,
    options: ModelOptions,
    method: str,
    seed: int,
    model_path: Path | None,
    report: Path | None,
    top: int,
    as_json: bool,
) -> None:
    require_writable([model_path, report], [file.path for file in source.files])
    terminal.announce_compiling()
    given = options.about_columns()
    del given["numeric"]  # The reader has seen to those.
    result = select_features(*_read_whole(source, options), method, seed, **given)
    result.model.label_column = options.label
    if report:
        from nbstream.io.report.page import write_report

        write_report(result.overview(), Path(source.name).name, report)
    if model_path:
        with sole_writer(model_path):
            result.model.save(model_path)
    if not as_json:
        _show(result, top)
        return
    summary = {
        "records": result.model.records,
        "skipped": source.skipped,
        "selected": result.selected,
        "change_points": result.change_points,
        "candidates": result.candidates.to_dict("records"),
        "ranking": result.ranking.head(top).to_dict("records"),
    }
    print(json.dumps(summary, default=str))
