"""Listing, exporting and restoring the models that a deployment has kept."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec import structs

from nbstream.errors import InputError, KafkaError, ModelFileError
from nbstream.kafka.checkpoints.format import Checkpoint, LaterFormatError, model_digest
from nbstream.kafka.checkpoints.history import Version
from nbstream.kafka.checkpoints.reader import Reader
from nbstream.kafka.checkpoints.writer import Writer
from nbstream.kafka.clients.topics import ensure_topics
from nbstream.kafka.learning.election import recorded_offsets
from nbstream.kafka.messages.hooks import Hooks
from nbstream.kafka.runtime import Runtime
from nbstream.kafka.settings import Settings
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes

_ATTEMPTS = 5


@contextmanager
def _reading(settings: Settings | None) -> Iterator[tuple[Reader, Checkpoint]]:
    runtime = Runtime("follow", settings or Settings.load(), Hooks(), threading.Event())
    ensure_topics(runtime.client, [])  # It creates none, so a mistyped name leaves nothing behind.
    with closing(runtime.watcher), closing(Reader(runtime)) as reader:
        if (latest := reader.latest()) is None:
            raise reader.damage or KafkaError(f"the topic {reader.topic} holds no model yet")
        yield reader, latest


def versions(settings: Settings | None = None) -> list[Version]:
    """The models that are kept, oldest first. The last is the live one."""
    with _reading(settings) as (_, latest):
        if latest.history:
            return latest.history
        records = from_bytes(latest.model).records  # Format 1 kept no history.
        return [Version(latest.version, 0.0, records, None, "", 0, len(latest.model), "", 0)]


def _kept(settings: Settings | None, version: int | None) -> Checkpoint:
    with _reading(settings) as (reader, latest):
        if version in (None, latest.version):
            return latest
        for kept in latest.history:
            if kept.version == version and (found := reader.find(kept.version, kept.slot)):
                return found
    raise InputError(
        f"version {version} is not kept; `nbstream kafka versions` lists those that are"
    )


def export(settings: Settings | None = None, version: int | None = None) -> Classifier:
    """A kept model, or by default the live one."""
    return from_bytes(_kept(settings, version).model)


def restore(source: Classifier | int, settings: Settings | None = None) -> int:
    """Make a model, or the kept version with this number, the live one. Returns its new version.

    Running learners and predictors take it up. Learning goes on from the latest checkpoint's
    offsets, so the labels that came after the restored model are not learnt again.
    """
    settings = settings or Settings.load()
    if isinstance(source, int):
        old = _kept(settings, source)
        model, origin, known = from_bytes(old.model), f"version {source}", old.history[-1:]
    else:
        model, origin, known = source, "a file", []
    runtime = Runtime("restore", settings, Hooks(), threading.Event())
    ensure_topics(runtime.client, [settings.models_topic])
    runtime.watcher.topics = [settings.models_topic]
    with closing(runtime.watcher):
        for attempt in range(_ATTEMPTS - 1):  # The learner that is fenced may fence this in turn.
            try:
                return _publish(runtime, model, origin, known)
            except KafkaError:
                time.sleep(attempt)
        return _publish(runtime, model, origin, known)


def _publish(runtime: Runtime, model: Classifier, origin: str, known: list[Version]) -> int:
    with closing(Writer(runtime)) as writer:
        try:
            last = writer.take_over()
        except LaterFormatError:
            raise
        except ModelFileError:  # This is the way out of a topic whose checkpoints are all damaged.
            last = None
        if last is None:
            ensure_topics(runtime.client, runtime.inputs)
            runtime.watcher.topics = [*runtime.inputs, runtime.settings.models_topic]
            offsets = recorded_offsets(runtime) or runtime.watcher.starts(*runtime.inputs)
            last = Checkpoint(b"", offsets=offsets)
            last.join.defer_until = None
        # A file may be a kept version that was exported. Any other has learnt none of the join.
        digest = model_digest(model.to_bytes())
        same = known or [kept for kept in last.history if kept.sha256 == digest]
        join = structs.replace(last.join, rewind_to=same[-1].journal_end if same else 0)
        new = last.successor(model, runtime.settings, restored_from=origin, join=join)
        writer.write(new)
        writer.finish()
    return new.version
