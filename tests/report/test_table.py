"""The table's cells and notes."""

from dataclasses import replace

import numpy as np
import pytest

from tests.report.outcomes import outcome, sweep
from torchbandit.report.cells import spans_of
from torchbandit.report.table import MAX_TEXT_ROWS, tables

# Two runs m - d and m + d have the standard error d, and Student's factor is 12.706.


def table(*outcomes):
    return tables(outcomes, [])[0]


@pytest.mark.parametrize(
    ("regret", "cell"),
    [
        ([99, 101], "100 ± 13"),
        ([0.499, 0.501], "0.500 ± 0.013"),
        ([1234467, 1234667], "1,234,567 ± 1,271"),
        ([1e15, 3e15], "2e+15 ± 1.271e+16"),
        ([-0.1001, 0.0999], "0.0 ± 1.3"),
        ([2.5, 2.5], "2.500 ± 0"),
        ([12.3456], "12.35"),
    ],
)
def test_a_number_has_the_digits_that_its_interval_supports(regret, cell):
    assert table(outcome("a", regret)).columns["regret"] == [cell]


def test_policies_are_ranked_and_ties_are_named():
    found = table(outcome("far", [100, 102]), outcome("best", [0, 2]), outcome("near", [1.5, 2.5]))
    assert found.columns["policy"] == ["best", "near", "far"]
    assert found.columns["median"] == ["1.00", "2.00", "101.00"]
    assert [cell.partition(" ")[0] for cell in found.columns["behind #1"]] == ["", "1", "100"]
    assert found.columns["can't tell from"] == ["#2", "#1", ""]


def test_the_text_lines_up():
    found = table(outcome("a", [1, 2]), outcome("a longer one", [1000, 1001]))
    title, _, *lines = found.text().splitlines()
    assert title == "Gaussian, 3 arms, 2 runs of 10 steps, seed 0"
    assert lines[1].index("±") == lines[2].index("±")
    assert len(lines[0]) == len(lines[2])
    assert lines[-1] == "Every pair differs clearly."


def test_one_run_says_that_it_has_no_interval():
    text = table(outcome("a", [1]), outcome("b", [2])).text()
    assert "One run has no interval." in text
    assert "±" not in text
    assert "nan" not in text


def test_an_unfinished_job_is_not_ranked():
    found = table(outcome("a"), replace(outcome("b"), totals={}))
    assert "steps done" in found.columns
    assert "#" not in found.columns


def test_a_long_sweep_is_cut_short_only_in_the_terminal():
    found = table(*sweep(range(500)))
    assert found.text().count("ucb c=") == MAX_TEXT_ROWS
    assert f"And {500 - MAX_TEXT_ROWS} more" in found.text()
    assert found.html().count("ucb c=") == 500


def test_scattered_ties_do_not_widen_the_table():
    assert spans_of([1, 2, 3, 5]) == "#1-3, #5"
    assert spans_of([1, 2, *np.arange(4, 100, 2).tolist()]) == "#1-2, #4, #6, #8 and 45 more"
