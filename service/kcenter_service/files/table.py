"""What every format is read as: named columns, a block of rows at a time."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from kcenter.arrays import Ints
from kcenter_service.files.cells import Form


class Block(NamedTuple):
    rows: Ints  # as the user would count them, from 1
    column: Callable[[int], "pa.Array[Any]"]
    form: Form


class Table(Protocol):
    names: dict[int, str]  # by column number. JSON Lines may add to them with each block
    delimiter: str

    @property
    def fraction_read(self) -> float: ...

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        """None is empty. A format may leave out the columns that are not wanted."""
