"""Making the next item on a second core while this one is being used."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(
    items: Iterator[T], on_leaving: Callable[[], None] = lambda: None
) -> Generator[T, None, None]:
    """The same items. `on_leaving` is called if the caller leaves before the last one."""
    with ThreadPoolExecutor(1) as maker:
        try:
            coming = maker.submit(next, items, None)
            while (item := coming.result()) is not None:
                coming = maker.submit(next, items, None)
                yield item
        except BaseException:
            on_leaving()
            if isinstance(items, Generator):
                maker.submit(items.close)
            raise
