"""Which files some paths stand for, and the format of each."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nbstream.errors import InputError

READABLE = "CSV, TSV, JSON Lines, a JSON array, Parquet and Excel (.xlsx), gzipped or not"
_FORMATS = {
    **dict.fromkeys(["csv", "tsv"], "csv"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["xlsx", "xlsm", "xls", "ods"], "excel"),
}
# Any other name is tried as CSV, since tables are also called .txt, .data and so on.
_FOREIGN = """7z arff arrow avro bz2 db doc docx dta duckdb feather h5 hdf5 htm html ipc libsvm lz4
mat nbs npy npz numbers orc pdf pickle pkl rar rdata rds sas7bdat sav sql sqlite svm tar tgz toml
xml xz yaml yml zip zst"""
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class DataFile(NamedTuple):
    path: str  # "-" for standard input.
    format: str  # One of the values of _FORMATS.
    is_gzipped: bool
    size: int | None  # None for a pipe.
    partition: dict[str, str]  # The columns that its folders' names give, as in `year=2026`.

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path


def _suffix(name: str) -> str:
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def _described(path: str, format: str | None, folders: Iterable[str] = ()) -> DataFile:
    size = os.stat(path).st_size if path != "-" else None
    suffix = _suffix(format or path)
    if format and suffix not in _FORMATS:
        raise InputError(
            f"--format must be csv, jsonl, json, parquet or xlsx, with .gz if gzipped, "
            f"not {format!r}"
        )
    if "." in path and suffix in _FOREIGN.split():
        raise InputError(f"{path} is a .{suffix} file, and nbstream reads only {READABLE}")
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return DataFile(
        path,
        _FORMATS.get(suffix, "csv"),
        any(name.lower().endswith(".gz") for name in (path, format or "")),
        size if os.path.isfile(path) else None,
        {unquote(key): "" if value == _NO_PARTITION else unquote(value) for key, value in pairs},
    )


def data_files(paths: Iterable[str], format: str | None) -> tuple[list[DataFile], list[str]]:
    """The files to read, and those in a folder that are passed over for their names.

    Paths keep their order. A folder gives all the files below it, in name order.
    """
    files, others = [], []
    for path in paths:
        if not os.path.isdir(path):
            files.append(_described(path, format))
            continue
        before = len(files)
        for file in sorted(filter(Path.is_file, Path(path).rglob("*"))):
            parts = file.relative_to(path).parts
            if any(part[0] in "._~" and "=" not in part for part in parts):
                continue  # Checksums, lock files, and markers such as Spark's _SUCCESS.
            if format or _suffix(file.name) in _FORMATS:
                files.append(_described(str(file), format, parts[:-1]))
            else:
                others.append(str(file))
        if len(files) == before:
            raise InputError(
                f"{path} holds no data files; nbstream reads {READABLE}, and --format names the "
                "format of files whose names do not"
            )
    return files, others
