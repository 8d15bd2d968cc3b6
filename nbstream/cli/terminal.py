"""Talking to a person. What came from a data file is shown as text, never obeyed."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

INTERRUPTED = 130


def printable(value: object) -> str:
    """With control characters spelled out, so that none can drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def listed(values: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(f"{value!s:.60}" for value in values[:most])
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def complain(message: str) -> None:
    note(f"nbstream: {message}")


def show_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> None:
    """With no headers, a list of names and values."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=bool(headers), pad_edge=False)
    for header in headers or ("", ""):
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(highlight=False).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, float | None], None]]:
    """Yields a function of (records, share done). Only a terminal is shown anything."""
    if not sys.stderr.isatty():
        yield lambda records, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = BarColumn(), "{task.description}", TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda records, share: bar.update(
            task, description=f"{records:,} records", total=share and 1, completed=share
        )


def announce_compiling() -> None:
    """The first run is silent for long enough to look stuck."""
    from nbstream._native.events import on_compiling
    from nbstream.models.engines import kernel

    message = "Compiling. This can take a minute, and is done only once."
    on_compiling(kernel.__name__, lambda: note(message))  # The small kernels take no time.
