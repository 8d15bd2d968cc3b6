"""Test-then-train on a labelled corpus."""

import gzip
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nbstream import InputError, StreamingNB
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
    rows = _read(file, authserv_id)
    while batch := list(itertools.islice(rows, _batch_size(model))):
        X, y = [x for x, _ in batch], [label for _, label in batch]
        threshold = verdicts.threshold(model, budget, model.records)
        scores = []
        if len(batch) > 1:
            scores = (
                model.answer_many(X[:-1], y[:-1]).proba[:, model.classes.index("spam")].tolist()
            )
        # The last is learnt as a report is, so that the next threshold is found as the daemon's
        # is: by scoring past mail afresh, and not from what a younger model said of it.
        scores.append(verdicts.p_spam_for_anyone(model, X[-1]))
        model.learn_one(X[-1], y[-1])
        outcome.scores.extend(scores)
        outcome.is_called_spam.extend(spam > threshold for spam in scores)
        outcome.labels.extend(y)
    return outcome


def _batch_size(model: StreamingNB) -> int:
    """The threshold is found before each batch. It moves less as the model ages."""
    return 1 if len(model.classes) < 2 else min(max(verdicts.REFRESH, model.records // 8), 1000)
