"""The hooks that put the feed ranker on Kafka."""

from typing import Any

import msgspec

from nbstream import kafka
from nbstream_feed.late_clicks import settled
from nbstream_feed.messages import Click, Impression, Request
from nbstream_feed.model import learn
from nbstream_feed.ranking import rank


def learning_hooks() -> kafka.Hooks:
    def impression(payload: bytes) -> kafka.Event:
        shown = msgspec.json.decode(payload, type=Impression)
        return kafka.Event(shown.id, shown.user | shown.item, context=shown)

    def click(payload: bytes) -> tuple[str | int, int]:
        return msgspec.json.decode(payload, type=Click).id, 1

    def teach(model: Any, events: list[kafka.Event], labels: list[Any]) -> None:
        outcomes = (
            (event.message.timestamp, event.context, label)
            for event, label in zip(events, labels, strict=True)
        )
        learn(model, *settled(model.metadata, outcomes))

    return kafka.Hooks(impression, click, learn=teach)


def ranking_hooks(explore: float, seed: int) -> kafka.Hooks:
    def request(payload: bytes) -> kafka.Event:
        asked = msgspec.json.decode(payload, type=Request)
        return kafka.Event(asked.id, {}, context=asked)

    def respond(model: Any, event: kafka.Event, usual: dict[str, Any]) -> dict[str, Any]:
        return rank(model, event.context, explore, seed) | {"model_version": usual["model_version"]}

    return kafka.Hooks(request, respond=respond)
