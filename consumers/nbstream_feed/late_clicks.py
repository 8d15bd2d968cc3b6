"""Holding each click back until the impressions of its time that got none are known too.

A click comes at once, and the lack of one only at the deadline. Learnt as they come, a new item
would seem to be clicked every time, and would take over the feed until then.
"""

import heapq
from collections.abc import Iterable
from typing import Any

import msgspec

from nbstream_feed.messages import Impression

_MOST_HELD = 200_000
_decode = msgspec.json.Decoder(Impression).decode


def settled(
    metadata: dict[str, Any], outcomes: Iterable[tuple[int, Impression, int]]
) -> tuple[list[Impression], list[int]]:
    """The impressions and labels that can be learnt now, in the order in which they were shown.

    An outcome is when it was shown, the impression, and 1 or 0. Those held stay in `metadata`.
    """
    held, ready = metadata.setdefault("held_clicks", []), []
    for time, shown, click in outcomes:
        if click:
            heapq.heappush(held, [time, msgspec.json.encode(shown)])
        else:
            ready.append((time, shown, 0))
    known_until = max((time for time, _, _ in ready), default=-1)
    while held and (held[0][0] <= known_until or len(held) > _MOST_HELD):
        time, encoded = heapq.heappop(held)
        ready.append((time, _decode(encoded), 1))
    ready.sort(key=lambda outcome: (outcome[0], str(outcome[1].id)))
    return [shown for _, shown, _ in ready], [click for _, _, click in ready]
