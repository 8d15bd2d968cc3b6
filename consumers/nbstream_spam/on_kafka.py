"""The filter's messages on Kafka."""

from typing import Any

import msgspec

from nbstream import kafka
from nbstream_spam import verdicts
from nbstream_spam.features import features
from nbstream_spam.verdicts import Label


class Incoming(msgspec.Struct):
    id: str | int
    raw: str
    label: Label | None = None


class Report(msgspec.Struct):
    id: str | int
    label: Label


def hooks(budget: float, authserv_id: str) -> kafka.Hooks:
    """Events are mail, labels are reports, and predictions are verdicts."""

    def event(payload: bytes) -> kafka.Event:
        mail = msgspec.json.decode(payload, type=Incoming)
        x = features(mail.raw.encode(), authserv_id)
        return kafka.Event(mail.id, x, mail.label.value if mail.label else None)

    def label(payload: bytes) -> tuple[str | int, str]:
        report = msgspec.json.decode(payload, type=Report)
        return report.id, report.label.value

    def respond(model: Any, event: Any, usual: dict[str, Any]) -> dict[str, Any]:
        spam = verdicts.p_spam(model, usual["probabilities"])
        threshold = verdicts.threshold(model, budget, model.records // verdicts.REFRESH)
        judged = verdicts.judge(model, event.features, spam, threshold)
        return {"id": event.id, **judged.shown(), "model_version": usual["model_version"]}

    return kafka.Hooks(event, label, respond)
