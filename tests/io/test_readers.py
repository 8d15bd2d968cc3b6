"""Every row of every kind of file is read, or a message names its line."""

import csv
import datetime
import gzip
import io
import json
import subprocess
import threading
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from streams import NBSTREAM, mixed

from nbstream import InputError, StreamingNB, load, read_records
from nbstream.io.readers import Source, quotes
from nbstream.io.readers.csv_rows import CsvRows
from nbstream.io.readers.json_rows import json_blocks
from nbstream.io.readers.lines import whole_lines
from nbstream.io.readers.options import ReadingOptions

X, Y = mixed(300)
TABLE = X.assign(label=Y)
RUN = ["--label", "label", "--text", "note", "--categorical", "shop", "--json"]
NEVER = threading.Event()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(content, name="a.csv", **options):
    Path(name).write_text(content)
    return [row for _, row in read_records(name, **options)]


def outcome(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(done.stdout)[key] for key in ("records", "log_loss")]


@pytest.fixture
def expected(cli):
    TABLE.to_csv("clean.csv", index=False)
    return outcome(cli("run", "clean.csv", *RUN))


def in_pieces(text, size):
    return iter([text.encode()[at : at + size] for at in range(0, len(text.encode()), size)])


CELLS = st.text('ab,"\n é', min_size=1, max_size=6).map("x{}".format)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=8), st.integers(1, 40), st.booleans())
def test_csv_is_the_same_wherever_its_pieces_end(rows, size, windows):
    text, lines = io.StringIO(), []
    writer = csv.writer(text, lineterminator="\r\n" if windows else "\n")
    for row in [("v", "w"), *rows]:
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    pieces = whole_lines(in_pieces(text.getvalue(), size), NEVER)
    blocks = list(CsvRows(pieces, ReadingOptions(quoting="csv"), pytest.fail))
    assert [tuple(x.values()) for block in blocks for x in block.rows.to_pylist()] == rows
    assert [line for block in blocks for line in block.numbers] == lines[1:]


@given(st.lists(st.sampled_from(['"', ",", "\n", "a", '"a,b",', '"",', '"a""b"\n']), max_size=40))
def test_the_quick_look_at_quotes_agrees_with_the_full_one(parts):
    text = '"name","other","third","fourth"\n' + "".join(parts) + "\n"
    data, starts = np.frombuffer(text.encode(), np.uint8), np.zeros(len(text) + 1, np.int64)
    is_plain = quotes.find_rows(data, ord(","), 4, False, starts)[0] == text.count("\n")
    assert quotes.has_a_row_a_line(data, ord(",")) <= is_plain
    assert quotes.has_a_row_a_line(data, ord(",")) or '"' in parts or "a" in parts


@given(st.lists(CELLS, max_size=5), st.integers(1, 40), st.sampled_from([None, 2]))
def test_a_json_array_is_the_same_wherever_its_pieces_end(cells, size, indent):
    text = json.dumps([{"a": {"b": cell}} for cell in cells], indent=indent, ensure_ascii=False)
    blocks = list(json_blocks(in_pieces(text, size), 0, pytest.fail, NEVER))
    assert [x for block in blocks for x in block.rows] == [{"a.b": cell} for cell in cells]
    lines = [2 + 5 * at if indent else 1 for at in range(len(cells))]
    assert [line for block in blocks for line in block.numbers] == lines


@pytest.mark.parametrize("text", ['[{"a": 1}', '[{"a": 1},', '[{"a": 1}] 2', '[{"a": 1} {"a": 2}]'])
def test_a_broken_json_array_is_refused(text):
    with pytest.raises(InputError, match="line 1"):
        rows_of(text, "a.json")


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("closing", [None, 'a "fine" one', 'twelve inches: 12"'])
@pytest.mark.parametrize("order", [1, -1])
def test_a_stray_quote_loses_no_row(delimiter, closing, order):
    texts = [f"review {at}" for at in range(300)]
    texts[50], texts[150] = '"Great film', closing or "plain"
    rows = [("text", "label"), *((text, "good") for text in texts)]
    content = "".join(delimiter.join(row[::order]) + "\n" for row in rows)
    with pytest.raises(InputError, match=r"line 52: .*--quoting none"):
        rows_of(content)
    assert [row["text"] for row in rows_of(content, quoting="none")] == texts


def test_lines_of_prose_in_a_cell_are_one_cell():
    poem = "Roses, red\nviolets, blue\nsugar, sweet\nand, you"
    assert rows_of(f'text,label\n"{poem}",a\n') == [{"text": poem, "label": "a"}]


@pytest.mark.parametrize("delimiter", "\t;|")
def test_a_comma_in_the_header_is_not_the_delimiter(delimiter):
    content = "size, in cm;label\n1;a\n2;b\n".replace(";", delimiter)
    assert rows_of(content)[1] == {"size, in cm": 2, "label": "b"}


def test_a_column_with_a_leading_zero_holds_codes():
    rows = rows_of("zip,size\n90210,0.5\n02134,0\n")
    assert rows == [{"zip": "90210", "size": 0.5}, {"zip": "02134", "size": 0}]
    with pytest.raises(InputError, match="line 800002: '02134' in 'zip' looks like a code"):
        rows_of("zip\n" + "90210\n" * 800_000 + "02134\n")


def test_parquet_keeps_its_strings_and_loses_an_unnamed_index():
    pd.DataFrame({"id": ["7", "8", "9"]}).iloc[[2, 0, 1]].to_parquet("a.parquet")
    assert next(read_records("a.parquet")) == ("a.parquet, row 1", {"id": "9"})


@pytest.mark.parametrize(("size", "most_blocks"), [(5, 10), (50_000, 20)])
def test_parquet_blocks_are_sized_by_bytes(size, most_blocks):
    parquet.write_table(pa.table({"v": pa.repeat("x" * size, 2000)}), "a.parquet")
    blocks = list(Source("a.parquet").blocks())
    assert sum(len(block.rows) for block in blocks) == 2000
    assert max(block.rows.nbytes for block in blocks) < 1e7
    assert len(blocks) <= most_blocks


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_nested_records_are_flattened(name):
    x = {"user": {"home": {"town": "Oslo"}}, "items": [{"sku": "a"}, {"sku": "b"}]}
    if name == "a.parquet":
        parquet.write_table(pa.Table.from_pylist([x]), name)
    else:
        Path(name).write_text(json.dumps([x] if name == "a.json" else x))
    assert next(read_records(name))[1] == {"user.home.town": "Oslo", "items.sku": ["a", "b"]}


@pytest.mark.parametrize("options", [[], ["--delay", "7"]])
def test_several_files_or_their_folder_are_one_stream(cli, expected, options):
    Path("parts/more").mkdir(parents=True)
    TABLE[:100].to_csv("parts/1.csv.gz", index=False)
    TABLE[100:200].to_json("parts/2.json", orient="records")
    TABLE[200:].to_parquet("parts/more/3.parquet")
    for other in "_SUCCESS", "README.md":
        Path("parts", other).write_text("not data")
    expected = outcome(cli("run", "clean.csv", *RUN, *options))
    names = "parts/1.csv.gz", "parts/2.json", "parts/more"
    assert outcome(cli("run", *names, *RUN, *options)) == expected
    done = cli("run", "parts", *RUN, *options, "--model", "m")
    assert outcome(done) == expected
    assert "README.md" in done.stderr
    assert cli("predict", "m", "parts").stdout == cli("predict", "m", "clean.csv").stdout
    chosen = [json.loads(cli("select", own, *RUN).stdout) for own in ("parts", "clean.csv")]
    assert chosen[0]["selected"] == chosen[1]["selected"]


def test_a_later_file_is_checked_too(cli):
    TABLE.to_csv("a.csv", index=False)
    TABLE.drop(columns="label").to_csv("b.csv", index=False)
    TABLE.rename(columns={"size": "Size"}).to_csv("c.csv", index=False)
    assert "b.csv has no column 'label'" in cli("run", "a.csv", "b.csv", *RUN).stderr
    assert "c.csv has the column 'Size'" in cli("run", "a.csv", "c.csv", *RUN).stderr


def test_partitions_become_columns():
    table = pa.table({"year": [2027, 2026], "town": ["São Paulo", None], "v": [1, 2]})
    parquet.write_to_dataset(table, "set", ["year", "town"])
    rows = [row for _, row in read_records("set")]
    assert rows == [{"v": 2, "year": 2026, "town": ""}, {"v": 1, "year": 2027, "town": "São Paulo"}]


def test_no_header(cli, expected):
    TABLE.to_csv("a.csv", index=False, header=False)
    assert "--no-header" in cli("run", "a.csv", *RUN).stderr
    names = ["--label", "column_10", "--text", "column_5", "--categorical", "column_4"]
    found = outcome(cli("run", "a.csv", "--no-header", "--json", *names))
    assert found == pytest.approx(expected, rel=0.02)  # Ties in the ranking go by name.


def test_a_workbook(cli, expected):
    TABLE.to_excel("a.xlsx", index=False, startrow=2, startcol=1)
    assert outcome(cli("run", "a.xlsx", *RUN)) == expected
    cells = {"zip": "02134", "at": datetime.datetime(2027, 1, 4, 9, 30), "note": "two\nlines"}
    with pd.ExcelWriter("b.xlsx") as book:
        for sheet in "first", "second":
            pd.DataFrame([cells] * 2).to_excel(book, sheet_name=sheet, index=False)
    assert "--sheet" in cli("run", "b.xlsx", *RUN).stderr
    last = list(read_records("b.xlsx", sheet="second"))[-1]
    assert last == ("b.xlsx, row 3", cells | {"at": "2027-01-04T09:30:00"})


@pytest.mark.parametrize(("name", "start"), [("a.avro", b"Obj"), ("a.bin", b"\x89HDF\r\n")])
def test_another_format_gets_the_list(cli, name, start):
    Path(name).write_bytes(start)
    assert "JSON Lines, a JSON array, Parquet and Excel" in cli("run", name, *RUN).stderr


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_predict_answers_each_line_of_a_pipe_as_it_comes(format):
    model = StreamingNB()
    model.learn_many([{"v": "p"}, {"v": "q"}] * 9, ["a", "b"] * 9)
    model.save("m")
    command = [*NBSTREAM, "predict", "m", "-", "--format", format]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:
        process.stdin.write("v\n" * (format == "csv"))
        for value, label in "pa", "qb", "pa":
            print(value if format == "csv" else json.dumps({"v": value}), file=process.stdin)
            answer = process.stdout.readline()
            answer = process.stdout.readline() if "prediction" in answer else answer
            assert answer.startswith(f'"{label}"')


@pytest.mark.parametrize("start", [b"v,label\n", b'v,label\n"'])
def test_an_endless_row_on_a_pipe_is_refused(start):
    command = [*NBSTREAM, "run", "-", "--label", "label"]
    with subprocess.Popen(command, stdin=PIPE, stderr=PIPE, bufsize=0) as process:
        process.stdin.write(start)
        with pytest.raises(BrokenPipeError):
            any(not process.stdin.write(b"x" * 65536) for _ in range(1000))
        assert b"line 2: the row is over 4 MB" in process.stderr.read()


def test_a_gzipped_array(cli, expected):
    Path("a.json.gz").write_bytes(gzip.compress(TABLE.to_json(orient="records").encode()))
    assert outcome(cli("run", "a.json.gz", *RUN)) == expected


def test_two_runs_on_one_model_both_count(cli):
    TABLE.to_csv("a.csv", index=False)
    command = [*NBSTREAM, "run", "-", *RUN, "--model", "m"]
    with subprocess.Popen(command, stdin=PIPE, stdout=subprocess.DEVNULL) as first:
        # More than a pipe holds, so the write returns only once the command is reading.
        first.stdin.write(pd.concat([TABLE] * 10).to_csv(index=False).encode())
        first.stdin.flush()
        command[command.index("-")] = "a.csv"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=PIPE) as second:
            assert b"Waiting" in second.stderr.readline()
            first.stdin.close()
    assert load("m").records == 3300
