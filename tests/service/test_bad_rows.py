"""Which bad row of a file an error names, and what it says about it."""

from itertools import permutations

import numpy as np
import pytest

from kcenter_service.files import ColumnChoice, EventFile, FileError, read_dataset
from kcenter_service.files.costs import read_costs
from tests.service.test_file_forms import npy, parquet


def batches(content, choice=None):
    with EventFile(content, choice) as file:
        return list(file.batches())


def message(read, *arguments, **options):
    with pytest.raises(FileError) as caught:
        read(*arguments, **options)
    return str(caught.value)


def text(*lines):
    return "".join(f"{line}\n" for line in lines).encode()


# For each format: how to write a file with these rows after its good ones, and bad rows.
FILES = {
    "csv": (lambda rows: text("x,y", "1,2", *rows), ["a,1", "1,b", "1,", ",1", "1"]),
    "json lines": (
        lambda rows: text(*(f'{{"embedding": {row}}}' for row in ["[1,2]", "[3,4]", *rows])),
        ["null", "[1,null]", "5", '[1,"a"]', "[1,", "[]"],
    ),
    "parquet": (
        lambda rows: parquet({"embedding": [[1.0, 2.0], [3.0, 4.0], *rows]}),
        [None, [1.0, None], [np.inf, 1.0], [np.nan, 1.0]],
    ),
    "npy": (lambda rows: npy(np.array([[1, 2], [3, 4], *rows])), [[1, np.nan], [np.inf, 1]]),
}


@pytest.mark.parametrize("read", [batches, read_dataset])
@pytest.mark.parametrize("format", FILES)
def test_a_later_bad_row_does_not_change_the_error(format, read):
    write, bad_rows = FILES[format]
    for first, second in permutations(bad_rows, 2):
        alone = message(read, write([first]))
        assert alone.startswith("row 3")
        assert message(read, write([first, second])) == alone


@pytest.mark.parametrize("format", FILES)
def test_the_example_of_skipped_rows_is_the_first(format):
    write, bad_rows = FILES[format]
    for rows in permutations(bad_rows, 2):
        data = read_dataset(write(rows), ColumnChoice(skip_bad_rows=True))
        assert (data.skipped.count, data.skipped.example[:5]) == (2, "row 3")


def test_a_short_vector_is_named_before_a_later_gap():
    content = parquet({"embedding": [[1.0], [1.0, None], [1.0, 2.0], [3.0, 4.0]]})
    assert message(read_dataset, content).startswith("row 1, column 'embedding': '[1.0]' does not")


def test_a_gap_in_each_of_many_columns_names_the_first_row():
    width = 1200
    rows = [",".join("1" * (c != gap) for c in range(width)) for gap in reversed(range(width))]
    content = text(",".join(f"x{c}" for c in range(width)), *rows)
    assert message(read_dataset, content).startswith("row 2, column 'x1199': '' is empty")


@pytest.mark.parametrize(
    ("header", "good", "bad_rows"),
    [
        ("id,a,b", "p,1,2", [",1,2", "q,-1,2", "r,1,x", "s,1"]),
        ("from,to,cost", "p,a,2", [",a,2", "q,,2", "r,a,-1", "s,a"]),
    ],
)
def test_a_table_of_costs_names_its_first_bad_row(header, good, bad_rows):
    for rows in permutations(bad_rows, 2):
        assert message(read_costs, text(header, good, *rows)).startswith("row 3")
