"""Cells as numbers, labels and features."""

import types

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from torchbandit import InputError
from torchbandit.data import read


def column(cells):
    return read({"x": cells})


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "5.", "−1", " 7 "], [1000, 2, 0.5, 5, -1, 7]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["7.3%", "0", "100 %"], [0.073, 0, 1]),
        (["$5", "-$1.50", "($2)", "3"], [5, -1.5, -2, 3]),
        (["TRUE", "no", "1", "Yes"], [1, 0, 1, 1]),
        ([1, "2", 0.5, np.float32(4)], [1, 2, 0.5, 4]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert column(cells).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "1_000"], "not a number"),
        (["1", "0x10"], "not a number"),
        (["1", "1.2.3"], "not a number"),
        (["1", "1e999"], "too large"),
        ([1.0, np.inf], "finite"),
        ([1.0, None], "empty"),
        (["2", "yes"], "not a number"),
        (["5", "5%"], "has %"),
        (["$5", "€5", "$6"], "has €"),
        (["2", "1,234"], "may be"),
    ],
)
def test_a_bad_number_is_named(cells, message):
    with pytest.raises(InputError, match=f'row 2.*column "x".*{message}'):
        column(cells).numbers("x")


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-5, 5) | st.floats(-1e6, 1e6), min_size=1, max_size=12),
    st.text("abO#?-/ ", max_size=4),
    st.data(),
)
def test_one_bad_cell_never_makes_numbers_text(values, bad, data):
    cells, row = list(map(str, values)), data.draw(st.integers(0, len(values)))
    cells.insert(row, bad)
    with pytest.raises(InputError, match=f'row {row + 1} .*column "x"'):
        column(cells).features(["x"])


@pytest.mark.parametrize(
    ("cells", "codes", "labels"),
    [
        (["10", "2", "2.0"], [1, 0, 0], [2, 10]),
        (["arm 10", "arm 2"], [1, 0], ["arm 2", "arm 10"]),
        (["07", "7"], [0, 1], ["07", "7"]),
        (["1.1", "1.10"], [0, 1], ["1.1", "1.10"]),
        (["red", " Red", "red", "ｒｅｄ", "blue"], [1, 1, 1, 1, 0], ["blue", "red"]),
        (["aBc", "abC"], [0, 1], ["aBc", "abC"]),
        (["NA", "EU"], [1, 0], ["EU", "NA"]),
        (["1", "2", "control"], [0, 1, 2], [1, 2, "control"]),
    ],
)
def test_labels(cells, codes, labels):
    found, names = column(cells).labels("x")
    assert (found.tolist(), list(map(str, names))) == (codes, list(map(str, labels)))


@pytest.mark.parametrize(
    ("last", "others", "message"),
    [
        ("l", ["0", "1"], "not a number, as every other"),
        ("n/a", ["0", "1"], "no value"),
        ("Aa", ["AA", "b"], 'may be the same as "AA"'),
        ("BUY NOW", ["Buy now", "b"], "may be the same"),
        ("tea.", ["tea", "b"], "may be the same"),
    ],
)
def test_a_doubtful_label_is_refused_unless_it_is_meant(last, others, message):
    table = column([*others * 4, last])
    with pytest.raises(InputError, match=f"row 9 .*{message}"):
        table.labels("x")
    assert len(table.labels("x", exact=True)[1]) == 3


def test_features():
    towns, member = ["New York", "", "new york"], [True, False, "TRUE"]
    table = read({"n": [3, 4, 5], "town": towns, "member": member, "zip": [20, 3, 3]})
    values, names = table.features(table.columns, categories=["ZIP"])
    assert names == ["n", "town=", "town=new york", "member", "zip=3", "zip=20"]
    assert values.tolist() == [[3, 0, 1, 1, 0, 1], [4, 1, 0, 0, 1, 0], [5, 0, 1, 1, 1, 0]]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%b %d, %Y"])
def test_dates_give_the_same_features_in_any_spelling(spelling):
    days = pd.to_datetime(["2024-02-03", "2023-11-30", None, "2024-01-15", "2023-11-30"])
    values, _ = column(days.strftime(spelling)).features(["x"])
    assert values.argmax(1).tolist() == [1, 2, 0, 3, 2]


@pytest.mark.parametrize("rows", [1001, 50_000])
def test_ids_are_no_feature(rows):
    table = read({"user": [f"u{n}" for n in range(rows)], "number": np.arange(rows)})
    for name, categories in (("user", []), ("number", ["number"])):
        with pytest.raises(InputError, match=f'"{name}" .* over 1,000 different values'):
            table.features([name], categories)
    assert len(table.labels("user")[1]) == rows


def test_features_that_would_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=10**6))
    with pytest.raises(InputError, match="500 rows of 500 numbers"):
        column([f"u{n}" for n in range(500)]).features(["x"])


def test_data_frames_and_tensors():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], dtype="Int64"),
            "kind": pd.Categorical(["b", None, "a"]),
            "word": pd.array(["1,5", "2", None], dtype="string"),
            "unused": [[1], [2, 3], {}],
        },
        index=[9, 8, 7],
    )
    table = read(frame)
    np.testing.assert_array_equal(table.numbers("n", missing=True), [1, np.nan, 3])
    np.testing.assert_array_equal(table.numbers("word", missing=True), [1.5, 2, np.nan])
    assert table.labels("kind", missing=True)[0].tolist() == [1, -1, 0]
    values = torch.tensor([0.5, 2], dtype=torch.bfloat16, requires_grad=True)
    assert column(values).numbers("x").tolist() == [0.5, 2]


def test_the_users_array_stays_as_it_is():
    given = np.array([1.0, 2.0])
    column(given).numbers("x")[:] = 0
    assert given.tolist() == [1, 2]


def test_finding_columns():
    table = read({" Item ID": [1], "x": [2], "X": [3], "a b": [4], "a_b": [5]})
    assert [table.find(name) for name in ("item_id", "x", "X")] == ["Item ID", "x", "X"]
    for name, message in (("A-B", "may be any of"), ("y", 'no column "y".*"Item ID"')):
        with pytest.raises(InputError, match=message):
            table.find(name)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "differ in length"),
        ({"x": [[1, 2], [1]]}, "differ in length"),
        ({"x": 3}, "must be a list"),
        ({"x": [[1, 2]]}, "2 numbers in each row"),
        ({"x": torch.eye(2).to_sparse()}, "2 numbers in each row"),
        ({"x": sparse.eye(2).tocsr()}, "2 numbers in each row"),
        ({"x": [{"a": 1}]}, "real numbers or text"),
        ({"x": np.array([1j])}, "real numbers or text"),
        ({"x": [[1, "a"]]}, "must be numbers"),
        ({}, "no rows"),
    ],
)
def test_bad_arrays(columns, message):
    with pytest.raises(InputError, match=message):
        read(columns).numbers("x")
