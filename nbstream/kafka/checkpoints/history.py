"""Which earlier checkpoints are kept: all the latest, and ever fewer as they age."""

import msgspec

from nbstream.kafka.settings import Settings

_MOST_KEPT, _LATEST_KEPT = 40, 10


class Version(msgspec.Struct):
    """A model that can be exported or restored.

    `time` is when it was written, in Unix seconds. `recent_error` is that of the latest 1,000
    labels before then, or None if there had been none since the learner started.
    """

    version: int
    time: float
    records: int
    recent_error: float | None
    restored_from: str  # Empty, unless this version came from a restore.
    slot: int  # Names the keys of its messages.
    size: int
    sha256: str  # Of the model.
    journal_end: int  # The model has learnt what the journal's entries before this one say.


def free_slot(history: list[Version]) -> int:
    """Keys are used again, so compaction removes what is no longer kept."""
    return min(set(range(len(history) + 1)) - {kept.slot for kept in history})


def thinned(history: list[Version], settings: Settings) -> list[Version]:
    """Drop versions so that the ages of the rest grow by about the same factor each time.

    The latest two stay, however large they are.
    """
    now, period = history[-1].time, 86_400 * settings.history_days
    # One version from before the period stays, as it was live when the period began.
    expired = sum(now - version.time > period for version in history)
    kept = history[max(0, expired - 1) :]
    while len(kept) > 2 and (
        len(kept) > _MOST_KEPT or sum(each.size for each in kept) > 1e6 * settings.history_megabytes
    ):
        ages = [1 + max(0.0, now - version.time) for version in kept]
        inner = range(1, len(kept) - max(2, min(_LATEST_KEPT, len(kept) // 4)))
        del kept[min(inner, key=lambda at: ages[at - 1] / ages[at + 1], default=0)]
    return kept
