"""Tables of costs from points to sites.

A wide table has a row for each point and a column for each site. A long one has a row for each
pair, in the columns from, to and cost.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter.arrays import Floats, Ints
from kcenter_service.files.cells import Block, Cells, Table, convert_blocks, without
from kcenter_service.files.delimited import Delimited, Layout
from kcenter_service.files.errors import BadRows, FileError, Skipped
from kcenter_service.files.labels import Label, Labels
from kcenter_service.files.numbers import Numbers
from kcenter_service.files.parquet import Parquet
from kcenter_service.files.roles import fold
from kcenter_service.files.source import Source

MAX_COSTS = 100_000_000
_FROM = re.compile("(from|origin|source|input|point|demand|customer)(id|name)?")
_TO = re.compile("(to|destination|dest|target|site|facility)(id|name)?|(station|depot)(id|name)")
_COST = re.compile("(total)?cost")
_CORNER = re.compile(rf"|id|name|index|unnamed:0|.*[/\\].*|{_FROM.pattern}")
# Names that belong to a position, or to a table with a row for each pair.
_NO_SITE = re.compile(
    "lon|lng|longitude|lat|latitude|(total|travel)?(cost|time|distance|duration)"
    "|minutes|seconds|hours|km|miles|met(re|er)s|(site|depot|station|facility|destination)id"
)
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_NO_WAY = pa.array(["inf", "infinity", "∞", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_SHAPES = (
    "give a header of site ids and a first column, named id, of point ids; "
    "or the columns from, to and cost"
)


class CostTable(NamedTuple):
    """`costs[i, j]` is the cost from `ids[i]` to `site_ids[j]`, or inf if there is no way."""

    costs: Floats
    ids: list[Label]
    site_ids: list[Label]


def _rows_and_delimiter(lines: Sequence[str]) -> tuple[dict[int, list[str]], str]:
    """The rows that are not empty, by line, under the delimiter that splits most of them alike."""
    best: tuple[dict[int, list[str]], str] = {}, ","
    most = 0
    for delimiter in "\t;|,":  # a comma comes last, as it may also be a decimal mark
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong delimiter, a wide row is one oversized cell
            numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            rows = {line: row for line, row in numbered if len(row) > 1 and any(row)}
            if (alike := max(Counter(map(len, rows.values())).values(), default=0)) > most:
                best = rows, delimiter
                most = alike
    return best


def _find_layout(lines: Sequence[str]) -> Layout:
    """The header is the first row that is mostly filled. Its names may be numbers."""
    rows, delimiter = _rows_and_delimiter(lines)
    used = {0} | {column for row in rows.values() for column, cell in enumerate(row) if cell}
    for line, header in rows.items():
        if 2 * sum(map(bool, header[1:])) < len(used) - 1 or not any(header[1:]):
            continue  # a title
        if len(header) == max(used):  # R leaves the corner out
            header.insert(0, "")
        if _NUMBER.fullmatch(header[0]):
            raise FileError(f"line {line} holds values, not column names", _SHAPES)
        widths = Counter(len(row) for number, row in rows.items() if number > line)
        width = max(widths, key=widths.__getitem__, default=0)
        names = dict(enumerate(header + [""] * (max(used) + 1 - len(header))))
        return Layout(
            delimiter, line, max(width, max(used) + 1), {c: names[c] for c in sorted(used)}
        )
    raise FileError("no table of costs found", _SHAPES)


class _CostFile:
    """Reads the columns of a table as ids or as costs."""

    def __init__(self, source: Source) -> None:
        if source.format not in ("csv", "parquet"):
            raise FileError("costs must be CSV or Parquet", _SHAPES)
        self._source = source
        self._skipped = Skipped(allowed=False)
        self._table: Table = (
            Parquet(source)
            if source.format == "parquet"
            else Delimited(source, _find_layout, self._skipped)
        )
        self._names = self._table.names
        self._numbers = Numbers(self._table.delimiter)

    def read(self) -> CostTable:
        origins = self._named(_FROM)
        targets = self._named(_TO)
        if len(origins) == len(targets) == 1:
            return self._long(origins[0], targets[0])
        return self._wide()

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in self._names.items() if pattern.fullmatch(fold(name))]

    def _read[Result](
        self, columns: list[int], convert: Callable[[Block], Result]
    ) -> Iterator[Result]:
        """The first of the `columns` has the ids of the points."""

        def checked(block: Block) -> Result:
            self._cells(block, columns[0]).refuse_totals()
            return convert(block)

        results = convert_blocks(self._table.blocks(columns), checked, self._skipped)
        if (first := next(results, None)) is None:
            raise FileError("the file has a header but no rows")
        yield first
        yield from results

    def _cells(self, block: Block, column: int) -> Cells:
        return Cells(block.column(column), [self._names[column]], block.rows, block.form)

    def _ids(self, block: Block, column: int, labels: Labels) -> list[Label]:
        ids = labels.read(cells := self._cells(block, column))
        cells.refuse(np.array([id is None for id in ids]), "is empty, but must be an id")
        return ids

    def _costs(self, block: Block, columns: list[int]) -> Floats:
        """With a column for each of those."""
        cells = Cells.joined([self._cells(block, column).as_text() for column in columns])
        no_way = pc.is_in(pc.ascii_lower(cells.text), _NO_WAY)
        cells = cells._replace(text=without(cells.text, no_way))
        if not self._numbers.marks:
            self._numbers.learn(cells, degrees=False)
        costs = self._numbers.read(cells, _SHAPES).to_numpy(zero_copy_only=False)
        cells.refuse(costs < 0, "is below 0", "leave the cell empty where there is no way")
        return np.where(np.isnan(costs), np.inf, costs).reshape(len(columns), -1).T

    def _check_size(self, points: int, sites: int) -> None:
        self._source.check_size(8 * points * sites)
        if points * sites > MAX_COSTS:
            raise FileError(f"{points:,} points by {sites:,} sites is over {MAX_COSTS:,} costs")

    def _wide(self) -> CostTable:
        first = next(iter(self._names), 0)
        # Parquet has a data frame's named index last.
        corner = first if isinstance(self._table, Delimited) else [*self._named(_CORNER), first][0]
        columns = [column for column in self._names if column != corner]
        site_ids = self._site_ids(columns)
        labels = Labels()
        ids: list[Label] = []

        def convert(block: Block) -> tuple[list[Label], Floats]:
            self._check_size(len(ids) + len(block.rows), len(columns))
            return self._ids(block, corner, labels), self._costs(block, columns)

        parts = []
        for block_ids, costs in self._read([corner, *columns], convert):
            ids += block_ids
            parts.append(costs)
        name = self._names[corner]
        is_id = _CORNER.fullmatch(fold(name)) or re.search("(?i:[ _]id)$|[a-z]I[dD]$", name)
        if not is_id and all(_NUMBER.fullmatch(str(id)) for id in ids):
            raise FileError(f"column {name!r} may hold ids or costs", _SHAPES)
        _check_distinct(ids, "rows")
        return CostTable(np.concatenate(parts), ids, site_ids)

    def _site_ids(self, columns: list[int]) -> list[Label]:
        if not columns:
            raise FileError("the table has no column for a site", _SHAPES)
        for column in columns:
            if _NO_SITE.fullmatch(fold(name := self._names[column])):
                raise FileError(f"column {name!r} does not look like a site's id", _SHAPES)
            if not self._names[column]:
                raise FileError(f"column {column + 1} has costs but no site's id", _SHAPES)
        names = pa.array([self._names[column] for column in columns], pa.string())
        site_ids = Labels().read(Cells(names, ["header"], np.ones(len(columns), np.int64)))
        _check_distinct(site_ids, "columns")
        return site_ids

    def _cost_column(self, origin: int, target: int) -> int:
        others = [c for c, name in self._names.items() if name and c not in (origin, target)]
        if len(found := self._named(_COST) or others) != 1:
            names = ", ".join(repr(self._names[column]) for column in others)[:300]
            raise FileError(f"the cost is unclear among [{names}]", "name one column cost")
        return found[0]

    def _long(self, origin: int, target: int) -> CostTable:
        cost = self._cost_column(origin, target)
        points = _Numbering()
        sites = _Numbering()

        def convert(block: Block) -> tuple[Ints, Ints, Floats, Ints]:
            rows = points.of(self._ids(block, origin, points.labels))
            columns = sites.of(self._ids(block, target, sites.labels))
            self._check_size(len(points.numbers), len(sites.numbers))
            return rows, columns, self._costs(block, [cost])[:, 0], block.rows

        parts = self._read([origin, target, cost], convert)
        rows, columns, values, lines = map(np.concatenate, zip(*parts, strict=True))
        table = CostTable(
            np.full((len(points.numbers), len(sites.numbers)), np.inf),
            list(points.numbers),
            list(sites.numbers),
        )
        if len(table.ids) == len(rows) and not self._named(_COST):
            self._refuse_costs_as_ids(target, table.site_ids)
        table.costs[rows, columns] = values
        for at in np.flatnonzero(table.costs[rows, columns] != values)[:1]:
            pair = f"{table.ids[rows[at]]!r:.60} to {table.site_ids[columns[at]]!r:.60}"
            raise FileError(f"row {lines[at]}: another row has a different cost from {pair}")
        return table

    def _refuse_costs_as_ids(self, column: int, ids: list[Label]) -> None:
        """A table with one row for each point may be wide, with a site named Target."""
        no_way = _NO_WAY.to_pylist()
        if all(_NUMBER.fullmatch(str(id)) or str(id).lower() in no_way for id in ids):
            raise FileError(
                f"column {self._names[column]!r} is ambiguous: it may hold site ids or costs",
                "if it holds costs, name the column of points id; "
                "if it holds ids, name the column of costs cost",
            )


class _Numbering:
    """Numbers the ids of one column in the order in which they first come."""

    def __init__(self) -> None:
        self.labels = Labels()
        self.numbers: dict[Label, int] = {}

    def of(self, ids: list[Label]) -> Ints:
        return np.array([self.numbers.setdefault(id, len(self.numbers)) for id in ids])


def _check_distinct(ids: list[Label], what: str) -> None:
    ((id, count),) = Counter(ids).most_common(1)
    if count > 1:
        raise FileError(f"the id {id!r:.60} names {count} {what}", _SHAPES)


def _fill_empty_diagonal(table: CostTable) -> None:
    """A table among one set of places often leaves out the way from each to itself."""
    if set(table.ids) == set(table.site_ids):
        column_of = {id: column for column, id in enumerate(table.site_ids)}
        diagonal = np.arange(len(table.ids)), [column_of[id] for id in table.ids]
        if np.isinf(table.costs[diagonal]).all():
            table.costs[diagonal] = 0


def read_costs(source: Path | bytes) -> CostTable:
    """A cell that is empty, `inf` or `NA`, or a pair that is left out, has no way."""
    try:
        with ExitStack() as resources:
            table = _CostFile(Source(source, resources)).read()
    except BadRows as error:  # without a bad row, the answer would be for another problem
        advice = error.advice.partition("{skip_bad_rows}")[0].rstrip("; ")
        raise FileError(error.problem, advice) from None
    _fill_empty_diagonal(table)
    return table
