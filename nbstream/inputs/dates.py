"""Times that are not written in ISO 8601: noticing them, and reading them by a given format."""

import datetime
import math
import re
import warnings
from collections.abc import Callable, Hashable, Sequence

from nbstream.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:[ T:,]+\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|[a-z]{3,4})?[-+:\d]*)?"
)
_DAYS = (
    r"[0-3]?\d([/-])[0-3]?\d\1(?:19|20)?\d\d",
    r"[0-3]?\d\. ?[01]?\d\. ?(?:19|20)\d\d|[0-3]\d\.[01]\d\.\d\d",
    r"(?:19|20)\d\d(?:\.[01]?\d\.[0-3]?\d|[/-]\d\d?[/-]\d\d?(?=.*[ap]m))",
    r"(?:19|20)\d\d年\d\d?月\d\d?日",
    rf"[0-3]?\d(?:st|nd|rd|th)?[ /-]?{_MONTH},?[ /-]?(?:19|20)?\d\d",
    rf"{_MONTH} +[0-3]?\d(?:st|nd|rd|th)?(?:,?| \d\d:\d\d:\d\d(?: [a-z]{{3,4}})?) (?:19|20)\d\d",
)
_ODD_DATE = re.compile(rf"{_WEEKDAY}(?:{'|'.join(_DAYS)}){_CLOCK}", re.IGNORECASE)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_LATEST_SECOND = 1e11  # The year 5138. A larger count must be of a smaller unit.


def _fits(texts: Sequence[str], format: str) -> bool:
    try:
        return all(datetime.datetime.strptime(text, format) for text in texts)
    except ValueError:
        return False


def odd_date_format(texts: Sequence[str]) -> str | None:
    """If nearly all of these are dates, but not in ISO 8601: a format to suggest for them."""
    dates = [text for text in map(str.strip, texts) if _ODD_DATE.fullmatch(text)]
    if not dates or len(dates) < 0.9 * len(texts):
        return None
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # It warns when it overrules `dayfirst`.
        guesses = [guess_datetime_format(dates[0], dayfirst) for dayfirst in (False, True)]
    guesses += ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%m/%d/%y %H:%M", "%d/%m/%y %H:%M"]
    return next((guess for guess in guesses if guess and _fits(dates, guess)), "%d/%m/%Y %H:%M")


def read_time(column: Hashable, text: str, format: str | None) -> datetime.datetime:
    """A value of a column that was declared to hold times.

    It is in the `format` of `strptime` or in ISO 8601, or else counts from 1970 in UTC, in seconds
    or in the thousandths, millionths or billionths of one that its size suggests.
    """
    readers: tuple[Callable[[], datetime.datetime], ...] = (
        lambda: datetime.datetime.strptime(text, format or ""),
        lambda: datetime.datetime.fromisoformat("" if text[8:].isdigit() else text),
        lambda: _since_epoch(math.nan if format else float(text)),
    )
    for read in readers[not format :]:
        try:
            return read()
        except (ValueError, OverflowError, re.error):
            pass
    wanted = f"in the format {format!r}" if format else "in ISO 8601; give its format"
    raise InputError(
        f"{text!r:.40} in {column!r} is not a time {wanted} "
        f"(--time '{column}=FORMAT', or time={{{column!r}: FORMAT}})"
    )


def _since_epoch(count: float) -> datetime.datetime:
    unit = next((unit for unit in (1, 1e3, 1e6) if abs(count) < _LATEST_SECOND * unit), 1e9)
    return _EPOCH + datetime.timedelta(seconds=count / unit)
