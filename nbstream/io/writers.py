"""Predictions as CSV."""

import re
import tempfile
from collections.abc import Hashable, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from nbstream.arrays import Array, resized
from nbstream.models.engines.base import Answers

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)\s*[=+\-@]|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def inert(label: Hashable) -> str:
    """A spreadsheet would run a formula, and a terminal would obey an escape code."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(label))
    return f"'{text}" if _FORMULA.match(text) else text


class PredictionWriter:
    """A `prediction` column, then a `p_CLASS` column for each class.

    If `numbered`, a `line` column comes first, as skipped rows would shift the rest.
    """

    def __init__(self, file: BinaryIO, classes: Sequence[Hashable], numbered: bool) -> None:
        self._labels = pa.array([inert(label) for label in classes], pa.string())
        self._names = [inert(f"p_{label}") for label in classes]
        self._file, self._numbered, self._begun = file, numbered, False

    def write(
        self, proba: Array, choices: Array, lines: Any, more: dict[str, Any] | None = None
    ) -> None:
        proba = np.ascontiguousarray(resized(proba, len(self._labels), axis=1).T)
        columns = {"line": np.asarray(lines, np.int64)} if self._numbered else {}
        columns["prediction"] = self._labels.take(pa.array(choices, mask=choices < 0))
        more = more or {}
        table = pa.table(
            [*columns.values(), *proba, *more.values()], [*columns, *self._names, *more]
        )
        csv.write_csv(table, self._file, csv.WriteOptions(include_header=not self._begun))
        self._begun = True


class Spool:
    """Keeps probabilities on disk until the last class, and so the header, is known."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `drain`)
        self._blocks = 0

    def write(self, answers: Answers, lines: Sequence[int]) -> None:
        np.save(self._file, answers.proba)
        np.save(self._file, answers.choices)
        np.save(
            self._file, np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
        )
        self._blocks += 1

    def drain(self, writer: PredictionWriter) -> None:
        with self._file:
            self._file.seek(0)
            for _ in range(self._blocks):
                writer.write(*(np.load(self._file) for _ in range(3)))
