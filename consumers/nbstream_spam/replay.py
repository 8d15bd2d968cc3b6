"""Test-then-train on a labelled corpus."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nbstream import InputError
from nbstream_spam import verdicts
from nbstream_spam.features import Features, features
from nbstream_spam.verdicts import Label


class Outcome(NamedTuple):
    """For each message, its probability of spam, whether it was called spam, and its label."""

    scores: list[float]
    is_called_spam: list[bool]
    labels: list[str]


def _read(file: Path, authserv_id: str) -> Iterator[tuple[Features, str]]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                raw, label = row["raw"].encode(errors="replace"), Label(row["label"]).value
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                expected = '{"raw": text, "label": "spam" or "ham"}'
                raise InputError(
                    f"{file}, line {number}: expected {expected}: {error!r:.99}"
                ) from None
            yield features(raw, authserv_id), label


def replay(file: Path, budget: float, authserv_id: str) -> Outcome:
    """Judge each message of `file` with a model that has learnt only those before it."""
    model, outcome = verdicts.new_model(), Outcome([], [], [])
    for x, label in _read(file, authserv_id):
        spam = verdicts.p_spam(model, model.predict_proba_one(x))
        outcome.scores.append(spam)
        outcome.labels.append(label)
        threshold = verdicts.threshold(model, budget, model.records // verdicts.REFRESH)
        outcome.is_called_spam.append(spam > threshold)
        model.learn_one(x, label)
    return outcome
