"""Files as people save them give the clean file's values, or an error that names the cause."""

import csv
import gzip
import io
import json

import duckdb
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from torchbandit import InputError
from torchbandit.data import database, delimited, read, structured

CLEAN = "arm,reward,note\nred,1.5,a b\nblue,-2,c\nred,1250.25,d\n"
OBJECTS = [
    {"arm": "red", "reward": 1.5, "note": "a b"},
    {"arm": "blue", "reward": -2, "note": "c"},
    {"reward": 1250.25, "arm": "red", "note": "d"},
]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        content = content.encode() if isinstance(content, str) else content
        (path := tmp_path / name).write_bytes(content)
        return path

    return save


def assert_clean(table):
    assert table.numbers("reward").tolist() == [1.5, -2, 1250.25]
    codes, labels = table.labels("arm")
    assert (codes.tolist(), labels) == ([1, 0, 1], ["blue", "red"])
    assert table.labels("note")[1] == ["a b", "c", "d"]


def parquet(path, query):
    duckdb.sql(query).write_parquet(str(path))
    return path


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1250", "1.250"),
    "quoted commas": CLEAN.replace("1.5", '"1,5"').replace("1250.25", '"1250,25"'),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "title": "Results of March\n\n" + CLEAN,
    "title with a comma": "Results, March\n" + CLEAN,
    "title of two lines": '"Results\nof March",,\n,,\n' + CLEAN,
    "title of two lines on Windows": '"Results\nof March"\r\n\r\n' + CLEAN.replace("\n", "\r\n"),
    "title as wide as the table": "Made on,Monday,by us\n\n" + CLEAN,
    "title with a quote": 'On 5" screens\n' + CLEAN,
    "title and all": "\ufeffsep=;\r\nMärz;;\r\n;;\r\n" + SEMICOLONS.replace("\n", "\r\n;;\r\n"),
    "comments": "# made by hand, in March, for us\n# twice\n" + CLEAN,
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "names": CLEAN.replace("arm,reward", " ARM ,Reward\xa0"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",a b", ',  "a b"').replace(",c", ', "c"'),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator below the header": CLEAN.replace("\n", ",\n").replace("note,", "note"),
    "index": ",arm,reward,note\n0,red,1.5,a b\n1,blue,-2,c\n2,red,1250.25,d\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_it_was_saved_reads_as_the_clean_one(saved, text):
    assert_clean(read(saved(text)))


@pytest.mark.parametrize("large", [False, True])
def test_every_format(saved, tmp_path, monkeypatch, large):
    for module in (database, delimited, structured) * large:
        monkeypatch.setattr(module, "SMALL_BYTES", 0)
    paths = [
        saved(SAVED["blank rows"]),
        saved(gzip.compress(SEMICOLONS.encode()), "table.CSV.GZ"),
        saved(gzip.compress(SAVED["tabs"].encode()), "table.tsv.gz"),
        saved("\ufeff" + LINES.replace("\n", "\r\n\r\n"), "table.jsonl"),
        saved(gzip.compress(LINES.encode()), "table.jsonl.gz"),
        saved(json.dumps(OBJECTS), "table.json"),
        parquet(tmp_path / "table.parquet", f"FROM '{saved(CLEAN, 'clean.csv')}'"),
    ]
    for path in paths:
        assert_clean(read(path))


CELLS = st.text("ab ,;\"\n'#é", max_size=6).map("x{}y".format)


@settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.floats(-1e300, 1e300), CELLS, st.integers(-9, 9)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([[], [["A title"]], [["A title", "", ""], []]]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, end, above):
    mark, text = "," if separator == ";" else ".", io.StringIO()
    cells = [(repr(x).replace(".", mark), word, n) for x, word, n in rows]
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerows([*above, ["x", "word", "n"], *cells])
    (path := tmp_path_factory.mktemp("csv") / "table.csv").write_bytes(text.getvalue().encode())
    table = read(path, decimal=mark)
    codes, words = table.labels("word", exact=True)
    found = zip(table.numbers("x"), (words[c] for c in codes), table.numbers("n"), strict=True)
    assert list(found) == [(x, " ".join(word.split()), n) for x, word, n in rows]


@pytest.mark.parametrize("name", ["*.csv", "[ab].csv", "a?.csv", "it's $1; --.csv", "arm=x/t.csv"])
def test_a_path_names_one_file(saved, tmp_path, name):
    (tmp_path / "arm=x").mkdir()
    for other in ("a.csv", "ab.csv"):
        saved("arm,reward,note\nwrong,0,z\n", other)
    assert_clean(read(saved(CLEAN, name)))


def test_the_names_of_columns_stay_text(saved):
    names = ['a"; DROP TABLE held; --', "b'", "$.c", "d/e~", "*", "{0}", "rowid"]
    text = io.StringIO()
    csv.writer(text).writerows([names, range(7)])
    lines = json.dumps(dict(zip(names, range(7), strict=True)))
    for path in (saved(text.getvalue()), saved(lines, "table.jsonl")):
        assert read(path).matrix(names).tolist() == [list(range(7))]


def test_the_database_opens_its_own_file_only_and_has_no_extensions(saved):
    source, other = read(saved(CLEAN))._source, saved(CLEAN, "other.csv")
    with pytest.raises(InputError, match="disabled by configuration"):
        source.query("FROM read_csv($1)", [str(other)])
    with pytest.raises(InputError, match="locked"):
        source.query("SET enable_external_access = true")
    for name in ("autoinstall_known_extensions", "autoload_known_extensions"):
        assert source.query("SELECT current_setting($1)", [name]) == [(False,)]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("\n \n", "t.csv", "no rows"),
        ("arm,reward\n", "t.csv", "no rows of data"),
        (CLEAN + "red,1,5,e\n", "t.csv", "row 5 has 4 cells, but the table has 3"),
        (CLEAN + "\nred,1\n", "t.csv", "row 6 has 2 cells"),
        (CLEAN + 'red,1,"e\nred,2,f\n', "t.csv", "row 5.*quote"),
        (CLEAN + 'red,1,"e"f\nred,2,"g"h\n', "t.csv", "row 5.*quote"),
        (CLEAN.replace("note", "arm"), "t.csv", 'Columns 1 and 3 .* "arm"'),
        ("red,1\nblue,2\n", "t.csv", "put a row of names above"),
        (CLEAN.replace("red", "röd").encode("cp1252"), "t.csv", "not UTF-8"),
        ((CLEAN + "red,1,e\n" * 3000 + "röd,1,e\n").encode("cp1252"), "t.csv", "not UTF-8"),
        (CLEAN.encode("utf-16"), "t.csv", "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-5], "t.csv.gz", "not a whole gzip"),
        (CLEAN, "t.xlsx", "workbook"),
        (CLEAN, "t.parquet", "Cannot read"),
        (LINES + '{"arm": \n', "t.jsonl", "line 4"),
        (LINES + "[1]\n", "t.jsonl", "line 4"),
        ('{"reward": 1, "reward": 2}\n', "t.jsonl", "twice"),
        ("T\n\n" + CLEAN.replace("-2", "2x"), "t.csv", 't.csv, row 5, column "reward": "2x"'),
        (CLEAN.replace("a b", '"a\nb"').replace("-2", ""), "t.csv", r"row 3 \(line 4\), .* empty"),
        ("\n" + LINES.replace("-2", '"x"'), "t.jsonl", 't.jsonl, line 3, column "reward"'),
        ("arm;reward\na;1.250\nb;3\n", "t.csv", "may be 1.25 or 1250"),
        ("arm;reward\na;1,5\nb;2.5\nc;0,5\n", "t.csv", 'row 3, .*"2.5" is not a number with'),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_files(saved, content, name, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name)).numbers("reward")


def test_paths_that_are_no_file(tmp_path):
    cases = {tmp_path / "no.csv": "No such file", tmp_path: "folder", "file:///t.csv": "URL"}
    for path, message in (cases | {None: "must be a file's path", "a\0": "Cannot read"}).items():
        with pytest.raises(InputError, match=message):
            read(path)


def test_a_stated_decimal_mark_settles_a_doubt(saved):
    path = saved("arm;reward\na;1.250\nb;3\n")
    assert [read(path, mark).numbers("reward")[0] for mark in ("point", "comma")] == [1.25, 1250]


def test_a_quoted_separator_after_spaces_shifts_no_cell(saved):
    table = read(saved('a,b,c\n1,   "x, 2",3\n4,y,5\n'))
    assert (table.labels("b")[1], table.numbers("c").tolist()) == (["x, 2", "y"], [3, 5])


def test_a_large_log_may_grow_but_not_change(saved, monkeypatch):
    monkeypatch.setattr(delimited, "SMALL_BYTES", 0)
    table = read(path := saved(CLEAN))
    with path.open("a") as file:
        file.write("green,7,e\n")
    assert_clean(table)
    saved(CLEAN.replace("1.5", "3"))
    with pytest.raises(InputError, match="changed while"):
        table.numbers("reward")


def test_typed_cells_and_lists(saved, tmp_path):
    rows = "(true, 0.1::DECIMAL(3, 2), 9007199254740993, [1, 2.5]), (false, NULL, 7, [3, 4])"
    lines = (
        '{"on": true, "x": 0.1, "id": 9007199254740993, "v": [1, 2.5]}\n'
        '{"on": false, "id": 7, "v": [3, 4]}\n'
    )
    typed = parquet(tmp_path / "t.parquet", f'FROM (VALUES {rows}) t("on", x, id, v)')
    for table in (read(typed), read(saved(lines, "t.jsonl"))):
        values, names = table.features(["on", "x", "v"], missing=True)
        np.testing.assert_array_equal(values, [[1, 0.1, 1, 2.5], [0, np.nan, 3, 4]])
        assert names == ["on", "x", "v[0]", "v[1]"]
        assert table.labels("id")[1] == [7, 2**53 + 1]
    with pytest.raises(InputError, match=r"line 2, .* list of 2 numbers"):
        read(saved(lines.replace("[3, 4]", "[3]"), "t.jsonl")).features(["v"])
