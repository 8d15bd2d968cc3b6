"""`nbstream merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from nbstream.cli import terminal
from nbstream.errors import InputError

_AT_ONCE = 8  # Models in memory, beside the result.


def merge(
    out: Annotated[Path, Argument(help="The file to write: a new one, or one of the MODELS.")],
    models: Annotated[list[Path], Argument(help="Models that have learnt different records.")],
) -> None:
    """Make one model from several. It has the options of the first."""
    from nbstream.cli.checks import require_writable, sole_writer
    from nbstream.models.loading import load
    from nbstream.models.merging import merge_all

    require_writable([out], [])
    seen = set[Path]()
    for path in models:
        if path.resolve() in seen:
            raise InputError(f"{path} is named twice, so its records would count twice")
        seen.add(path.resolve())
    with sole_writer(out):
        # In `nbstream merge *.nbs`, the first model would be taken for OUT, and lost.
        if out.is_file() and out.resolve() not in seen:
            raise InputError(
                f"{out} exists; name it among the models too if they are to be added to it, or "
                "else remove it or name a new file first"
            )
        terminal.announce_compiling()
        model = load(models[0])
        for at in range(1, len(models), _AT_ONCE):
            others = [load(path) for path in models[at : at + _AT_ONCE]]
            try:
                merge_all(model, others)
            except InputError as error:
                named = terminal.listed(models[: at + _AT_ONCE])
                raise InputError(f"{named}: {error}") from None
        model.save(out)
    terminal.note(f"Wrote a model of {model.records:,} records to {out}.")
