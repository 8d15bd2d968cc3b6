"""Catching mistakes on the command line before they cost anything."""

import difflib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from nbstream.atomic import locked
from nbstream.cli.terminal import listed, note
from nbstream.errors import InputError, RecordError
from nbstream.inputs.nested import with_ancestors
from nbstream.io.readers import Block, Source
from nbstream.io.readers.paths import READABLE

_DERIVED = "hour", "weekday", "day", "month", "year", "chars"  # As in `ts.hour`.


def describe_columns(block: Block, columns: Collection[str], sought: Iterable[object]) -> str:
    """Why the sought ones may be missing."""
    if not columns:
        return "it has no records"
    first, names = next(iter(columns)), set(map(str, sought))
    is_csv, has_header = block.file.format == "csv", bool(block.first_lines)
    if first.startswith(("{", "[")) and is_csv:
        return "it looks like JSON: add --format jsonl"
    if "\0" in "".join(columns) or (first.startswith("<") and is_csv):
        return f"if it is UTF-16, add --encoding utf-16-le; nbstream reads {READABLE}"
    for skipped, line in enumerate(block.first_lines[1:], 1):
        if names.intersection(cell.strip('" \r\n') for cell in re.split("[,;\t|]", line)):
            return f"its header seems to be on line {skipped + 1}: add --skip-lines {skipped}"
    advice = "; if that is several, give --delimiter" * (is_csv and len(columns) == 1)
    if has_header and first != "column_1":
        advice += "; if those are values, give --no-header, which names them column_1 and so on"
    return f"its columns are {listed(list(columns))}{advice}"


def _nearest(name: str, columns: Collection[str]) -> str | None:
    by_lower = {column.lower(): column for column in columns}
    near = difflib.get_close_matches(name.lower(), by_lower, 1)
    return by_lower[near[0]] if near else None


def require_columns(block: Block, wanted: Iterable[str], columns: Collection[str]) -> None:
    present = set(with_ancestors(columns))
    for name in wanted:
        is_part = name.rpartition(".")[2] in _DERIVED and name.rpartition(".")[0] in present
        if name not in present and not is_part:
            near = _nearest(name, columns)
            advice = f"did you mean {near!r}?" if near else describe_columns(block, columns, [name])
            raise InputError(f"{block.file.name} has no column {name!r}; {advice}")


def refuse_renamed(block: Block, known: Collection[Any], columns: Collection[str]) -> None:
    """A model would take `Age` for a new column, and its own `age` for a missing one."""

    def bare(name: object) -> str:
        return re.sub(r"[\s_-]", "", str(name)).casefold()

    present = set(columns)
    absent = {bare(name): name for name in known if name not in present}
    for column in present.difference(known):
        if bare(column) in absent:
            raise InputError(
                f"{block.file.name} has the column {column!r}, which the model knows as "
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


def sole_writer(path: Path | None) -> AbstractContextManager[None]:
    """Waits for any other command that is going to save this model."""
    waiting = f"Waiting for another command to finish with {path}."
    return locked(path, lambda: note(waiting)) if path else nullcontext()


def note_skipped(source: Source) -> None:
    if source.skipped:
        note(f"Skipped {source.skipped:,} bad rows of {source.name}.")
    if source.passed_over:
        note(f"Not read, as no format has such a name: {listed(source.passed_over, 3)}.")


@contextmanager
def locating_errors(block: Block) -> Iterator[None]:
    try:
        yield
    except RecordError as error:
        raise InputError(f"{block.where(error.row)}: {error.reason}") from None
    except InputError as error:
        raise InputError(f"{block.file.name}: {error}") from None
