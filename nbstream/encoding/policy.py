"""What a value means to a model. Every record comes here as cells, whatever way it came in.

`encode` deals with a category that is known as it stands, and with a number in a column of numbers.
Any other cell is read here, by its column's role. A role is declared by the user, or else set by
the first value learnt that shows it:

    NUMBERS   a number.              From then on, "75" is 75.
    CODES     a string of digits.    From then on, 75 is "75".
    TIMES     an ISO 8601 string.    It gives the columns `name.hour`, `name.weekday` and so on.
    TAGS      a list.                From then on, a single value is a list of one.

Any other string is a category, in a column of any role.
"""

import math

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream._native.memory import load_word, move
from nbstream.arrays import Array
from nbstream.encoding.encoder import (
    CODES,
    IGNORED,
    NAME_START,
    NUMBERS,
    TAGS,
    TIMES,
    UNDECIDED,
    VALUE_SPACE,
    Encoder,
    add_column,
    begin_pass,
)
from nbstream.encoding.entries import (
    add_category,
    add_number,
    add_text,
    add_token,
    finish_tokens,
    is_marker,
)
from nbstream.encoding.vocabulary import ABSENT, TEXT, find
from nbstream.inputs.cells import (
    LIST_START,
    NEXT_TAG,
    REPEATS,
    Row,
    is_empty,
    is_number,
    number_in,
    string_size,
)
from nbstream.inputs.hashing import column_key, hash_bytes
from nbstream.inputs.names import INT_TAG, MAX_NAME_BYTES
from nbstream.inputs.parsing import (
    is_word,
    read_digits,
    read_iso_time,
    read_number,
    trimmed,
    weekday_of,
    write_number,
)
from nbstream.status import NO_ROOM
from nbstream.text.listing import token_seed
from nbstream.text.ngrams import list_ngrams

_LIST_START, _LIST_BYTES = int.from_bytes(LIST_START, "little"), len(LIST_START)
_NEXT_TAG, _REPEATS, _POINT, _MINUS, _ZERO = NEXT_TAG + REPEATS + b".-0"
_SUFFIXES = np.frombuffer(b".hour.weekday.day.month.year", np.uint8)
_SUFFIX_ENDS = np.array([0, 5, 13, 17, 23, 28])
_WEEKDAY, _MONTH = 1, 3  # Their places among the suffixes.
_CALENDAR = np.frombuffer(b"MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec", np.uint8)


@inlined
def _is_list(data: Array, at: int, end: int) -> bool:
    return end - at >= _LIST_BYTES and load_word(data, at) & np.uint64(0xFFFFFFFF) == _LIST_START


@called
def _canonical(
    markers: Array, spare: Array, data: Array, at: int, end: int
) -> tuple[Array, int, int]:
    """A string as a category: trimmed, empty if it marks a gap, with True as true and 7.0 as 7."""
    at, end = trimmed(data, at, end)
    if len(markers) and is_marker(markers, hash_bytes(0, data, at, end - at)):
        return data, at, at
    if is_word(data, at, end, b"true") or is_word(data, at, end, b"false"):
        for place in range(end - at):
            spare[place] = data[at + place] | 32
        return spare, 0, end - at
    if end - at > 2 and data[end - 2] == _POINT and data[end - 1] == _ZERO:
        first = at + (data[at] == _MINUS)
        end -= 2 * (first < read_digits(data, first, end)[1] == end - 2)
    return data, at, end


@inlined
def _as_string(encoder: Encoder, row: Row, cell: np.void) -> tuple[Array, int, int]:
    """A string's own bytes, or a number's digits."""
    if is_number(cell):
        return encoder.scratch, signed(0), write_number(encoder.scratch, signed(0), number_in(cell))
    return row.data, signed(cell["start"]), signed(cell["start"]) + string_size(cell)


@called
def _column_named(encoder: Encoder, data: Array, at: int, size: int, learn: bool) -> int:
    """The entry of the column with this packed name, or ABSENT."""
    key = column_key(data, at, size)
    owner = find(encoder.vocabulary, encoder.index, key)
    if owner != ABSENT or not learn:
        return owner
    return add_column(encoder.vocabulary, encoder.index, encoder.columns, key, data[at : at + size])


@inlined
def _add_tags(
    encoder: Encoder,
    owner: int,
    data: Array,
    at: int,
    end: int,
    items: Array,
    first: int,
    learn: bool,
) -> int:
    """A tag counts once, however often it is listed, unless it says how often."""
    seed = token_seed(encoder.vocabulary.entries[owner]["key"])
    count, is_list = first, _is_list(data, at, end)
    begin_pass(encoder)
    at += _LIST_BYTES * is_list
    while at < end and count >= 0:
        stop = at if is_list else end
        while stop < end and data[stop] != _NEXT_TAG and data[stop] != _REPEATS:
            stop += 1
        tag, start, tag_end = _canonical(encoder.columns.missing, encoder.scratch, data, at, stop)
        repeats = signed(0)
        if stop < end and data[stop] == _REPEATS:
            repeats, stop = read_digits(data, stop + 1, end)
        if start < tag_end:
            key, name = hash_bytes(seed, tag, start, tag_end - start), tag[start:tag_end]
            count = add_token(encoder, owner, key, name, repeats, items, count, learn)
        at = stop + 1
    return finish_tokens(encoder, items, first, count)


@inlined
def _write_name(spare: Array, data: Array, name: np.void) -> int:
    """Unpack a column's name at NAME_START, and return its end. 0 unless it is a str or an int."""
    start, size = signed(name["start"]), signed(name["size"])
    if data[start] == INT_TAG:
        whole = 0
        for place in range(start + 1, start + size):
            whole = whole << 8 | signed(data[place])
        return write_number(spare, signed(NAME_START), float(whole))
    header = 1 if data[start] >> 5 == 5 else signed(data[start]) - 0xD7  # fixstr, str 8 or str 16
    if not 1 <= header <= 3 or size + 16 > MAX_NAME_BYTES:
        return 0
    move(spare, NAME_START, data, start + header, size - header)
    return NAME_START + size - header


@inlined
def _pack_name(spare: Array, end: int) -> int:
    """Put MessagePack's header before the name at NAME_START, and return where that starts."""
    size = end - NAME_START
    start = NAME_START - (1 if size < 32 else 2 if size < 256 else 3)
    spare[NAME_START - 2], spare[NAME_START - 1] = size >> 8, size & 255
    spare[start] = 0xA0 + size if size < 32 else 0xD9 if size < 256 else 0xDA
    return start


@inlined
def _add_time(
    encoder: Encoder,
    row: Row,
    source: int,
    time: tuple[int, int, int, int],
    stem: int,
    items: Array,
    count: int,
    learn: bool,
) -> int:
    """Each part is a category of a column of its own. The name at NAME_START ends at `stem`."""
    spare, (hour, day, month, year) = encoder.scratch, time
    parts = hour, weekday_of(day, month, year), day, month, year
    for part in range(len(parts) if day else 1):
        size = _SUFFIX_ENDS[part + 1] - _SUFFIX_ENDS[part]
        move(spare, stem, _SUFFIXES, _SUFFIX_ENDS[part], size)
        start = _pack_name(spare, stem + size)
        owner = _column_named(encoder, spare, start, stem + size - start, learn)
        if owner == ABSENT:
            if learn:
                return -NO_ROOM
            continue
        column = encoder.columns.table[encoder.vocabulary.entries[owner]["column"]]
        if column["role"] == IGNORED or encoder.vocabulary.entries[owner]["standing"] == TEXT:
            continue
        if learn and not column["source"]:
            column["role"], column["source"] = CODES, row.names[source]["key"]
        if part in (_WEEKDAY, _MONTH):
            move(spare, 0, _CALENDAR, 3 * (parts[part] + 6 * (part == _MONTH)), 3)
            size = 3
        else:
            size = write_number(spare, signed(0), float(parts[part]))
        count = add_category(encoder, owner, spare, signed(0), size, source, items, count, learn)
        if count < 0:
            break
    return count


@called
def interpret(
    encoder: Encoder,
    row: Row,
    source: int,
    items: Array,
    count: int,
    learn: bool,
    with_shapes: bool,
) -> int:
    """Add the items of `row.cells[source]` after `items[:count]`. Returns their end, or why not.

    Only `learn` adds entries and sets roles. Otherwise a value never seen is left out.
    """
    name, cell, entries = row.names[source], row.cells[source], encoder.vocabulary.entries
    if cell["size"] == _LIST_BYTES and _is_list(row.data, signed(cell["start"]), len(row.data)):
        return count  # An empty list is a gap.
    owner = _column_named(encoder, row.data, signed(name["start"]), signed(name["size"]), learn)
    if owner == ABSENT:
        return -NO_ROOM if learn else count
    column = encoder.columns.table[entries[owner]["column"]]
    role, has_tokens = column["role"], entries[owner]["standing"] == TEXT
    if role == IGNORED:
        return count
    has_numbers, number = role == NUMBERS or column["bins"] > 0, number_in(cell)
    if has_tokens or role == CODES or not is_number(cell):
        data, at, end = _as_string(encoder, row, cell)
        if has_tokens and role != TAGS:
            return add_text(
                encoder, row, cell, data, at, end, owner, items, count, learn, with_shapes
            )
        if has_tokens or _is_list(data, at, end):
            if learn:
                column["role"], entries[owner]["standing"] = TAGS, TEXT
            return _add_tags(encoder, owner, data, at, end, items, count, learn)
        data, at, end = _canonical(encoder.columns.missing, encoder.scratch, data, at, end)
        if at == end or (
            role != CODES and data[at] == data[end - 1] and is_word(data, at, end, b"nan")
        ):
            return count
        number = read_number(data, at, end) if role != CODES else math.nan
        if math.isnan(number) or not has_numbers:
            time = read_iso_time(data, at, end)
            may_be_time = time[0] >= 0 and (role == UNDECIDED) | (role == TIMES)
            if stem := _write_name(encoder.scratch, row.data, name) if may_be_time else 0:
                column["role"] = TIMES if learn else role
                return _add_time(encoder, row, source, time, stem, items, count, learn)
            if learn and role == UNDECIDED and math.isfinite(number):
                column["role"] = CODES
            return add_category(encoder, owner, data, at, end - at, source, items, count, learn)
    if is_marker(encoder.columns.missing, np.float64(number).view(np.uint64)):
        return count
    if learn and role == UNDECIDED:
        column["role"] = NUMBERS
    return add_number(encoder, owner, number, source, items, count, learn)


@called
def add_ngrams(encoder: Encoder, row: Row, items: Array, count: int, learn: bool) -> int:
    """Add the n-grams of each cell whose column has them. Returns the new count, or why not."""
    table, buffer = encoder.columns.table, encoder.scratch[VALUE_SPACE:]
    for own in encoder.ngram_columns:
        owner, wanted = signed(table[own]["entry"]), table[own]["source"]
        for source in range(len(row.cells)):
            cell = row.cells[source]
            if row.names[source]["key"] != wanted or count < 0:
                continue
            if is_empty(cell):
                continue
            data, at, end = _as_string(encoder, row, cell)
            data, at, end = _canonical(encoder.columns.missing, encoder.scratch, data, at, end)
            if at == end or _is_list(data, at, end):
                continue
            seed, first = token_seed(encoder.vocabulary.entries[owner]["key"]), count
            begin_pass(encoder)
            for ngram in encoder.queue[: list_ngrams(data, at, end, seed, buffer, encoder.queue)]:
                name = buffer[ngram["start"] : ngram["start"] + ngram["repeats"]]
                count = add_token(
                    encoder, owner, ngram["key"], name, signed(0), items, count, learn
                )
                if count < 0:
                    break
            count = finish_tokens(encoder, items, first, count)
    return count
