"""`nbstream kafka send`."""

import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from nbstream.cli import terminal
from nbstream.cli.labelled import labels_of, read_labelled
from nbstream.cli.model_options import ModelOptions
from nbstream.io.readers import Source
from nbstream.io.readers.blocks import as_records
from nbstream.io.synthetic import regime
from nbstream.kafka import Settings, send
from nbstream.signals import stopping_on_signals

Pairs = Iterator[tuple[dict[str, Any], Any]]
_DEMO_ROWS, _DEMO_FEATURES = 10_000, 150


def _from_file(source: Source, options: ModelOptions, id_field: str) -> Pairs:
    hints = options.hints()
    hints = hints._replace(strings={*hints.strings, id_field})
    labels = labels_of(source, options, hints)
    with closing(read_labelled(source, options, labels, hints)) as parts:
        for _, X, truth in parts:
            named = [*labels.classes, None]
            yield from zip(as_records(X), [named[place] for place in truth.tolist()], strict=True)


def _drifting() -> Pairs:
    rng = np.random.default_rng(0)
    while True:
        X, y, _ = regime(rng, _DEMO_ROWS, _DEMO_FEATURES)
        yield from zip(X.to_pylist(), y.tolist(), strict=True)


def send_file(
    source: Source | None,
    options: ModelOptions,
    settings: Settings,
    delay: int | None,
    rate: float | None,
) -> None:
    stop = source.stop if source else threading.Event()
    pairs = _from_file(source, options, settings.id_field) if source else _drifting()
    with stopping_on_signals(stop):
        sent = send(pairs, settings, delay, rate, stop)
    terminal.note(f"Sent {sent:,} events to {settings.events}.")
