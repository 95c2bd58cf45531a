"""Which bad row of a file an error names, and what it says about it."""

from itertools import permutations

import numpy as np
import pytest

from kcenter_service.events.schema import Fault
from kcenter_service.files import ColumnChoice, EventFile, FileError, read_dataset
from kcenter_service.files.costs import read_costs
from tests.service.test_file_forms import npy, parquet


def batches(content, choice=None):
    with EventFile(content, choice) as file:
        return list(file.batches())


@pytest.fixture
def saved(tmp_path):
    """Parquet is quicker to read from a path, since bytes are checked in another process."""

    def save(content):
        (path := tmp_path / "points").write_bytes(content)
        return path

    return save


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
def test_a_later_bad_row_does_not_change_the_error(format, read, saved):
    write, bad_rows = FILES[format]
    for first, second in permutations(bad_rows, 2):
        alone = message(read, saved(write([first])))
        assert alone.startswith("row 3")
        assert message(read, saved(write([first, second]))) == alone


@pytest.mark.parametrize("format", FILES)
def test_the_example_of_skipped_rows_is_the_first(format, saved):
    write, bad_rows = FILES[format]
    for rows in permutations(bad_rows, 2):
        data = read_dataset(saved(write(rows)), ColumnChoice(skip_bad_rows=True))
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


@pytest.mark.parametrize("read", [batches, read_dataset])
@pytest.mark.parametrize(
    ("content", "column", "shown"),
    [
        (npy(np.array([[1, 2], [3, np.inf]])), "coords", "inf"),
        (npy(np.array([[1, 2], [3, np.nan]])), "coords", "nan"),
        (parquet({"v": [[1, 2], [3, None]]}), "v", "null"),
        (parquet({"v": [[1, 2], [3.5, None], [np.inf, 1]]}), "v", "null"),
        (text('{"v": [1, 2]}', '{"v": [3, null]}'), "v", "null"),
    ],
    ids=range(5),
)
def test_a_bad_item_is_named_without_advice_to_choose_columns(content, column, shown, read, saved):
    assert message(read, saved(content)) == (
        f"row 2, column '{column}', item 2: '{shown}' is not a finite number; "
        "--skip-bad-rows leaves such rows out"
    )


def test_a_column_of_lists_is_found_though_its_first_item_is_null():
    content = parquet({"v": [[None, 2.0], [3.0, 4.0]]})
    (batch,) = batches(content, ColumnChoice(skip_bad_rows=True))
    assert [event.coords for event in batch.events] == [[3, 4]]


def test_an_empty_list_is_no_position_in_any_format():
    lines = text('{"op": "insert", "vector": [1]}', '{"op": "delete", "vector": [ ]}')
    for content in lines, parquet({"op": ["insert", "delete"], "vector": [[1], []]}):
        assert [event.coords for event in batches(content)[0].events] == [[1], None]


@pytest.mark.parametrize("choice", [{"id": "a"}, {"coords": ["x"]}, {"ignore": ["coords"]}])
def test_an_npy_file_has_no_columns_to_name(choice):
    (option,) = choice
    said = message(read_dataset, npy(np.ones((2, 2))), ColumnChoice(**choice))
    assert f"has no columns to name; leave out --{option}," in said


def test_an_npy_file_takes_the_name_that_commands_print():
    data = read_dataset(npy(np.array([[1, 2]])), ColumnChoice(coords=["coords"]))
    assert data.points.tolist() == [[1, 2]]


def test_an_npy_file_is_no_mixed_table():
    said = message(read_dataset, npy(np.ones((2, 2))), mixed=True)
    assert said.endswith("not an .npy file; save the data as Parquet or CSV")


@pytest.mark.parametrize("read", [batches, read_dataset])
def test_a_null_embedding_is_called_what_the_file_calls_it(read):
    said = message(read, text('{"embedding": [1]}', '{"embedding": null}'))
    assert said.startswith("row 2, column 'embedding': '' is empty, so the row has no position")
    assert "coords" not in said


def test_a_rejected_vector_is_called_what_the_file_calls_it():
    (batch,) = batches(text('{"embedding": [1]}', '{"embedding": [1, 2]}'))
    error = batch.error(1, Fault("coords", "has 2 numbers; the stream has 1"))
    assert str(error) == "row 2: embedding: has 2 numbers; the stream has 1"


@pytest.mark.parametrize(
    "lines", [("id,a,b", "p,1,2", "Total,1,2"), ("from,to,cost", "p,a,2", "Total,,2")]
)
def test_a_row_of_totals_is_no_point_in_a_table_of_costs(lines):
    said = message(read_costs, text(*lines))
    assert said.startswith("row 3")
    assert said.endswith("'Total' starts a row of totals; remove it")
