"""Labels from files, where 1, 1.0 and "1" are one class whatever format brought them."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from nbstream.arrays import Array
from nbstream.errors import InputError, RecordError
from nbstream.inputs.values import format_number, is_missing
from nbstream.models.labels import Targets, check_class_count, check_label, factorise, taught_codes

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0)?")
_OFTEN_MISSING = "NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NULL", "null", "\\N"
_BOOLS = {"true": True, "false": False}


def _typed(text: str) -> Hashable:
    """What a CSV label stands for. Spellings such as 01 and 1.10 stay text."""
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    return _BOOLS.get(text.lower(), text)


def _canonical(label: Hashable) -> Hashable:
    if isinstance(label, float):
        label = format_number(label)
    return _typed(unicodedata.normalize("NFC", label.strip())) if isinstance(label, str) else label


def _folded(label: Hashable) -> Hashable:
    return own.casefold() if isinstance(own := _canonical(label), str) else own


class Labels:
    """Maps the labels in a file to a model's classes, new ones included."""

    def __init__(
        self,
        classes: Iterable[Hashable],
        untyped: bool,
        case: str | None = "keep",
        missing: Collection[str] | None = None,
    ) -> None:
        """`case` is "fold" or "keep". With None, labels that differ only in case are refused.

        `missing` are the labels that mean none. If it is empty, those that usually do are refused.
        """
        self._missing = {"", "NaN", "nan", *map(_canonical, missing or ())}
        self._refused = () if missing is None or missing else _OFTEN_MISSING
        self.classes = list(classes)
        self._untyped, self._case = untyped, case
        self._folded = {_folded(label): place for place, label in enumerate(self.classes)}
        self._exact = {label: place for place, label in enumerate(self.classes)}
        self._alike = {_canonical(label): place for label, place in self._exact.items()}

    @staticmethod
    def spellings(text: str) -> list[Hashable]:
        """What a label typed on the command line may be in a model."""
        return [text, _canonical(text)]

    def place(self, label: Any) -> int:
        """Its place in `classes`, or -1 if it is empty."""
        if is_missing(label) or _canonical(label := check_label(label)) in self._missing:
            return -1
        if label in self._exact:
            return self._exact[label]
        canonical = _canonical(label)
        if canonical not in self._alike and self._case != "keep" and _folded(label) in self._folded:
            place = self._folded[_folded(label)]
            if self._case is None:
                raise InputError(
                    f"the labels {self.classes[place]!r} and {label!r} differ only in case; give "
                    "--label-case fold to make them one class, or --label-case keep"
                )
            return place
        if canonical not in self._alike:
            if canonical in self._refused:
                raise InputError(
                    f"the label {label!r} often means missing; give --missing '{canonical}' if it "
                    "does here, or --missing '' to make it a class"
                )
            self._folded[_folded(label)] = len(self.classes)
            check_class_count(len(self.classes) + 1)
            self._alike[canonical] = len(self.classes)
            self.classes.append(canonical if self._untyped else label)
        return self._alike[canonical]

    def read(self, column: Any) -> Array:
        """Each row's place in `classes`, or -1 where the label is empty."""
        labels, codes = factorise(column)
        places = np.full(len(labels), -1)
        # In order of appearance, which is the order in which the model will meet them.
        for code in pd.unique(codes).tolist():
            try:
                places[code] = self.place(labels[code])
            except InputError as error:
                raise RecordError(int((codes == code).argmax()), str(error)) from None
        return places[codes]

    def targets(self, places: Array) -> Targets:
        """A row with no class is only predicted."""
        labels = [*self.classes, None]
        taught = [code for code in taught_codes(len(labels), places) if labels[code] is not None]
        return Targets(labels, places, (places >= 0).astype(float), taught)

    def column(self, places: Array) -> Any:
        categories = pd.Index(self.classes, dtype=object, tupleize_cols=False)
        return pd.Categorical.from_codes(places, categories)
