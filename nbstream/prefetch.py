"""Making the next items on a second core while this one is being used."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(
    items: Iterator[T], depth: int = 1, on_leaving: Callable[[], None] = lambda: None
) -> Generator[T, None, None]:
    """The same items. `on_leaving` is called if the caller leaves before the last one."""
    with ThreadPoolExecutor(1) as maker:
        try:
            coming = deque(maker.submit(next, items, None) for _ in range(depth))
            while (item := coming.popleft().result()) is not None:
                coming.append(maker.submit(next, items, None))
                yield item
        except BaseException:
            on_leaving()
            if isinstance(items, Generator):
                maker.submit(items.close)
            raise
