"""Catching mistakes on the command line before they cost anything."""

import difflib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nbstream.cli.terminal import listed, note
from nbstream.errors import InputError, RecordError
from nbstream.io.readers import Block, Source


def describe_columns(source: Source, columns: Collection[str], sought: Iterable[object]) -> str:
    """Why the sought ones may be missing."""
    if not columns:
        return "it has no records"
    first, names = next(iter(columns)), set(map(str, sought))
    if first.startswith(("{", "[")) and source.is_untyped:
        return "it looks like JSON Lines: add --format jsonl"
    if "\0" in "".join(columns):
        return "it looks like UTF-16: add --encoding utf-16-le"
    for skipped, line in enumerate(source.first_lines[1:], 1):
        if names.intersection(cell.strip('" \r\n') for cell in re.split("[,;\t|]", line)):
            return f"its header seems to be on line {skipped + 1}: add --skip-lines {skipped}"
    advice = "; if that is several, give --delimiter" * (source.is_untyped and len(columns) == 1)
    return f"its columns are {listed(list(columns))}{advice}"


def _nearest(name: str, columns: Collection[str]) -> str | None:
    by_lower = {column.lower(): column for column in columns}
    near = difflib.get_close_matches(name.lower(), by_lower, 1)
    return by_lower[near[0]] if near else None


def require_columns(source: Source, wanted: Iterable[str], columns: Collection[str]) -> None:
    for name in wanted:
        if name not in columns:
            near = _nearest(name, columns)
            advice = (
                f"did you mean {near!r}?" if near else describe_columns(source, columns, [name])
            )
            raise InputError(f"{source.name} has no column {name!r}; {advice}")


def refuse_respelled(source: Source, known: Collection[Any], columns: Collection[str]) -> None:
    """A model would take `Age` for a new column, and its own `age` for a missing one."""

    def bare(name: object) -> str:
        return re.sub(r"[\s_-]", "", str(name)).casefold()

    present = set(columns)
    absent = {bare(name): name for name in known if name not in present}
    for column in present.difference(known):
        if bare(column) in absent:
            raise InputError(
                f"{source.name} has the column {column!r}, which the model knows as "
                f"{absent[bare(column)]!r}; rename it"
            )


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


def note_skipped(source: Source) -> None:
    if source.skipped:
        note(f"Skipped {source.skipped:,} bad rows of {source.name}.")


@contextmanager
def locating_errors(source: Source, block: Block) -> Iterator[None]:
    try:
        yield
    except RecordError as error:
        raise InputError(f"{source.where(block.numbers[error.row])}: {error.reason}") from None
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
