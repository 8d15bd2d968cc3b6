"""What counts of values cannot hold: who liked each item, and what each user has liked lately.

It is kept as plain data in the model's `metadata`, so it is in every file and Kafka checkpoint.
"""

import functools
import hashlib
import re
import struct
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbstream_feed import effects
from nbstream_feed.effects import ITEM, MOST_ITEMS, NEW_OWN, SEEN, Array
from nbstream_feed.messages import Attributes, id_text

AFFINITY, POPULARITY = "history_affinity", "history_popularity"
_MOST_USER_BYTES, _MOST_PER_USER = 32 << 20, 512
_BANDS = [f"{3**band - 1} or more likes" for band in range(30)]
_pack_seen = struct.Struct("<Iff").pack


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=4).digest())


@functools.lru_cache(10_000)
def _mask(genres: str) -> int:
    words = re.findall(r"\w[\w-]*", unicodedata.normalize("NFKC", genres).casefold())
    return sum({1 << _hash(word) % effects.TAGS for word in words})


def _tags(item: Attributes) -> int:
    """The same for "Comedy|Drama" and for a list of the two."""
    return _mask(str(item.get("genres") or "")[:1000])


def _effects(content: bytes | bytearray) -> Array:
    return np.frombuffer(content, "<f4", len(NEW_OWN) // 4).reshape(-1, 2)


class History:
    """A view of a model's `metadata`. When full, it forgets old items and idle users."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        empty = {"numbers": {}, "items": b"", "users": {}, "shared": effects.NEW_SHARED}
        totals = dict.fromkeys(["impressions", "numbered", "user_bytes"], 0)
        self._kept = kept = metadata.setdefault("history", empty | totals)
        self._numbers: dict[str, int] = kept["numbers"]
        self._users: dict[str, bytes] = kept["users"]  # Effects, and then what they have seen.
        if type(kept["items"]) is bytes:  # As when loaded.
            kept["items"], kept["shared"] = bytearray(kept["items"]), bytearray(kept["shared"])
        self._shared = _effects(kept["shared"])
        self._view_items()

    def _view_items(self) -> None:
        self._items = np.frombuffer(self._kept["items"], ITEM)
        self._words = self._items.view("<u2").reshape(-1, ITEM.itemsize // 2)

    @property
    def impressions(self) -> int:
        return int(self._kept["impressions"])

    def estimate(
        self, user: Attributes, items: Sequence[Attributes]
    ) -> tuple[list[float], list[Attributes]]:
        """For each item, the log-odds of a click, and some features for the model."""
        candidates = [
            (self._numbers.get(id_text(item.get("item_id")), -1), _tags(item)) for item in items
        ]
        own = self._users.get(id_text(user.get("user_id")), NEW_OWN)
        log_odds, affinities, bands = effects.estimate(
            self._words,
            self._items,
            self._shared,
            _effects(own),
            np.frombuffer(own, SEEN, offset=len(NEW_OWN)),
            self._kept["numbered"] - MOST_ITEMS,
            np.array(candidates, np.int64).reshape(-1, 2),
        ).T.tolist()
        return log_odds, [
            {AFFINITY: affinity, POPULARITY: _BANDS[int(band)]}
            for affinity, band in zip(affinities, bands, strict=True)
        ]

    def _number(self, item: str) -> int:
        kept = self._kept
        if item not in self._numbers:
            if len(self._numbers) == MOST_ITEMS:
                del self._numbers[next(iter(self._numbers))]
            elif len(self._numbers) == len(self._items):
                more = min(len(self._items) // 4 + 16, MOST_ITEMS - len(self._items))
                kept["items"] = kept["items"] + bytes(more * ITEM.itemsize)
                self._view_items()
            self._numbers[item], row = kept["numbered"], kept["numbered"] % MOST_ITEMS
            self._words[row], self._items["variance"][row] = 0, effects.ITEM_VARIANCE
            kept["numbered"] += 1
        return self._numbers[item]

    def learn(self, user: Attributes, item: Attributes, label: int, examination: float) -> float:
        """Note an impression. Returns the chance that it was looked at, given its label."""
        kept, name = self._kept, id_text(user.get("user_id"))
        number, before = self._number(id_text(item.get("item_id"))), self._users.pop(name, b"")
        own = _effects(bytearray(before[: len(NEW_OWN)] or NEW_OWN))
        residual, weight = effects.update(
            self._items,
            number % MOST_ITEMS,
            self._shared,
            own,
            _tags(item),
            _hash(name),
            label,
            examination,
        )
        kept["impressions"] += 1
        if name:
            seen = before[len(NEW_OWN) :] + _pack_seen(number, residual, weight)
            self._users[name] = own.tobytes() + seen[-_MOST_PER_USER * SEEN.itemsize :]
            kept["user_bytes"] += len(self._users[name]) - len(before)
            while kept["user_bytes"] > _MOST_USER_BYTES:
                kept["user_bytes"] -= len(self._users.pop(next(iter(self._users))))
        return weight
