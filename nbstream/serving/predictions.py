"""`POST /predict`."""

from collections.abc import Hashable
from typing import Any

import msgspec

from nbstream.errors import InputError, RecordError
from nbstream.models.reasons import reasons_for
from nbstream.serving.live import Served
from nbstream.serving.messages import HTTPError

Record = dict[str, Any]
Records = Record | list[Record]
_MOST_RECORDS, _MOST_REASONS, _COLUMNS_NAMED = 10_000, 10, 12


class Reason(msgspec.Struct):
    """What one feature added to the score."""

    feature: str
    words: str
    share: float


class Explanation(msgspec.Struct):
    """The score is the log-odds of the prediction against the runner-up, and the rest sum to it."""

    against: Any
    score: float
    reasons: list[Reason]
    other_shares: float
    baseline: float


class Prediction(msgspec.Struct, omit_defaults=True):
    """The answer for one record. The prediction is null until the model has learnt a label."""

    prediction: Any
    probabilities: dict[str, float]
    model_version: int
    explanation: Explanation | None = None


def _features(served: Served, record: Record) -> Record:
    """The record itself or, if it is a whole event as on Kafka, its features."""
    features = record.get("features")
    return features if type(features) is dict and "features" not in served.keys else record


def _check_columns(served: Served, records: list[Record]) -> None:
    """Such records would all get the prior, which looks like an answer."""
    if served.model.classes and any(records) and all(map(served.keys.isdisjoint, records)):
        some = ", ".join(served.columns[:_COLUMNS_NAMED]) or "which have no names"
        raise InputError(f"the body has none of the model's columns ({some})")


def _explanation(
    served: Served, x: Record, proba: dict[Hashable, float], answer: Hashable
) -> Explanation:
    found = reasons_for(served.model, x, proba, answer, _MOST_REASONS)
    reasons = [Reason(str(feature), words, share) for feature, words, share in found.strongest]
    return Explanation(found.against, found.score, reasons, found.other_shares, found.baseline)


def _prediction(served: Served, x: Record, explain: bool) -> Prediction:
    model = served.model
    proba = model.predict_proba_one(x)
    if not proba:
        return Prediction(None, {}, served.version)
    answer = model.predict_one(x) if model.costs else max(proba, key=proba.__getitem__)
    return Prediction(
        answer,
        {served.class_names[label]: p for label, p in proba.items()},
        served.version,
        _explanation(served, x, proba, answer) if explain else None,
    )


def predict(served: Served, body: Records, explain: bool) -> Prediction | list[Prediction]:
    """A prediction for a record, or a list of them for a list."""
    given = body if isinstance(body, list) else [body]
    if len(given) > _MOST_RECORDS:
        raise HTTPError(413, f"a request may hold {_MOST_RECORDS:,} records, not {len(given):,}")
    records = [_features(served, record) for record in given]
    _check_columns(served, records)
    if not isinstance(body, list):
        return _prediction(served, records[0], explain)
    predictions: list[Prediction] = []
    try:
        for x in records:
            predictions.append(_prediction(served, x, explain))
    except InputError as error:
        raise RecordError(len(predictions), str(error)) from None
    return predictions
