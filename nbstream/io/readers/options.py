"""How the user says that files are to be read."""

from collections.abc import Callable
from dataclasses import dataclass

from nbstream.errors import InputError

# Given a line's number and what is wrong there. It raises, unless bad rows are to be skipped.
OnBadRow = Callable[[int, str], None]


@dataclass
class ReadingOptions:
    """Each is the command line's option of the same name."""

    format: str | None = None
    delimiter: str | None = None
    quoting: str | None = None
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str = ""
    skip_lines: int = 0
    skip_bad_rows: bool = False
    no_header: bool = False
    sheet: str | None = None

    def __post_init__(self) -> None:
        self.delimiter = "\t" if self.delimiter in ("\\t", "tab") else self.delimiter
        if self.delimiter and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one ASCII character, not {self.delimiter!r}")
        if self.quoting not in (None, "csv", "none"):
            raise InputError(f"--quoting must be csv or none, not {self.quoting!r}")
        mark = self.thousands
        if (
            self.decimal not in (".", ",")
            or len(mark) > 1
            or mark == self.decimal
            or mark.isalnum()
        ):
            raise InputError("--decimal must be . or , and --thousands another mark")
