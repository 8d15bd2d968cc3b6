"""Catching mistakes on the command line before they cost anything."""

import difflib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nbstream.cli.terminal import listed
from nbstream.edges.readers import Block, Source
from nbstream.errors import InputError, RecordError


def describe_columns(source: Source, columns: Collection[str]) -> str:
    message = f"its columns are {listed(list(columns))}" if columns else "it has no records"
    first = next(iter(columns), "")
    if source.is_untyped:
        if first.startswith("{"):
            return "it looks like JSON Lines: add --format jsonl"
        if len(columns) == 1:
            return f"{message}; if commas do not separate them, give --delimiter"
    return message


def require_columns(source: Source, wanted: Iterable[str], columns: Collection[str]) -> None:
    for name in wanted:
        if name not in columns:
            by_lower = {column.lower(): column for column in columns}
            near = difflib.get_close_matches(name.lower(), by_lower, 1)
            advice = (
                f"did you mean {by_lower[near[0]]!r}?"
                if near
                else describe_columns(source, columns)
            )
            raise InputError(f"{source.name} has no column {name!r}; {advice}")


def require_writable(targets: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse now a path that could not be written at the end, or that holds something needed."""
    taken = {Path(path).resolve() for path in inputs}
    for target in filter(None, targets):
        resolved = target.resolve()
        if resolved in taken:
            raise InputError(f"{target} is named twice; writing to it would destroy the other")
        taken.add(resolved)
        is_stream = target.exists() and not target.is_file() and not target.is_dir()
        if target.is_dir() or not (is_stream or os.access(resolved.parent, os.W_OK)):
            raise InputError(f"cannot write {target}: it must be a file in a writable folder")


@contextmanager
def locating_errors(source: Source, block: Block) -> Iterator[None]:
    try:
        yield
    except RecordError as error:
        raise InputError(f"{source.where(block.numbers[error.row])}: {error.reason}") from None
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
