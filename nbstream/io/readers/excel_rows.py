"""A sheet of a workbook as CSV, so that it is read just as its export would be."""

import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from nbstream.inputs.values import as_text

_ROWS_AT_ONCE = 10_000


def _text(cell: Any, decimal: str) -> str:
    text = as_text("", cell)
    return text.replace(".", decimal) if isinstance(cell, float) else text


def sheet_as_csv(stream: Any, sheet: str | None, decimal: str) -> Iterator[bytes]:
    """Whole rows of UTF-8, from the sheet of this name, or else the only one with a table."""
    try:
        book = CalamineWorkbook.from_filelike(stream)
        shown = [
            own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible
        ]
        if sheet is not None and sheet not in book.sheet_names:
            raise LookupError(f"it has no sheet {sheet!r}, but has {', '.join(shown)}")
        wanted = [sheet] if sheet else shown
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except CalamineError as error:
        raise OSError(f"it is not a workbook that can be opened ({error})") from None
    sheets = [own for own in sheets if own.height]
    sheets = [own for own in sheets if min(own.width, own.height) > 1] or sheets  # Not mere notes.
    if len(sheets) > 1:
        names = ", ".join(own.name for own in sheets)
        raise LookupError(f"it has several sheets ({names}); choose one with --sheet")
    rows = sheets[0].iter_rows() if sheets else iter(())
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows([_text(cell, decimal) for cell in row] for row in some)
        yield text.getvalue().encode()
