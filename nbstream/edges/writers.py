"""Predictions as CSV."""

import re
import tempfile
from collections.abc import Hashable, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from nbstream.arrays import Array, resized
from nbstream.models.engine import Answers

_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)\s*[=+\-@]|[\t\r]")


def _inert(label: Hashable) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) else text


class PredictionWriter:
    """A `prediction` column, then a `p_CLASS` column for each class."""

    def __init__(self, file: BinaryIO, classes: Sequence[Hashable]) -> None:
        self._labels = pa.array([_inert(label) for label in classes], pa.string())
        fields = [("prediction", pa.string()), *((f"p_{label}", pa.float64()) for label in classes)]
        self._schema = pa.schema(fields)
        self._file = file
        csv.write_csv(self._schema.empty_table(), file)

    def write(self, proba: Array, choices: Array) -> None:
        proba = resized(proba, len(self._labels), axis=1)
        predictions = self._labels.take(pa.array(choices, mask=choices < 0))
        table = pa.table([predictions, *np.ascontiguousarray(proba.T)], schema=self._schema)
        csv.write_csv(table, self._file, csv.WriteOptions(include_header=False))


class Spool:
    """Keeps probabilities on disk until the last class, and so the header, is known."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `drain`)
        self._blocks = 0

    def write(self, answers: Answers) -> None:
        np.save(self._file, answers.proba)
        np.save(self._file, answers.choices)
        self._blocks += 1

    def drain(self, writer: PredictionWriter) -> None:
        with self._file:
            self._file.seek(0)
            for _ in range(self._blocks):
                writer.write(np.load(self._file), np.load(self._file))
