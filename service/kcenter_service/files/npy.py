"""A NumPy array, as one column of lists."""

from collections.abc import Collection, Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from kcenter_service.config.columns import ColumnChoice
from kcenter_service.files.cells import Block, Form
from kcenter_service.files.errors import FileError
from kcenter_service.files.roles import fold
from kcenter_service.files.source import BLOCK_BYTES, Source

_COLUMN = "coords"


def _refuse_column_options(choice: ColumnChoice) -> None:
    """The usual advice, to name another column, could not be followed."""
    for option, names in choice.named().items():
        if option not in ("coords", "payload") or set(map(fold, names)) != {_COLUMN}:
            raise FileError(
                "an .npy file holds only positions, and has no columns to name",
                "leave out {" + option + "}, or save the data as Parquet or CSV",
            )


class Npy:
    """Reads an `.npy` file, with a row for each point, as a `Table`."""

    delimiter = ","
    fraction_read = 0.0

    def __init__(self, source: Source, choice: ColumnChoice) -> None:
        _refuse_column_options(choice)
        self.names = {0: _COLUMN}
        (content := source.seekable()).seek(0)
        try:
            array = np.load(content, allow_pickle=False)
        except (
            ValueError,
            TypeError,
            SyntaxError,
            TokenError,
            OverflowError,
            MemoryError,
        ) as error:
            raise FileError(f"the file is not a whole .npy of numbers ({error})") from None
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
            found = f"the array holds {array.dtype} in the shape {array.shape}"
            raise FileError(found, "save numbers in the shape (points, coordinates)")
        source.check_size(8 * array.size)
        self._points = array.reshape(len(array), -1)

    def blocks(self, wanted: Collection[int]) -> Iterator[Block]:
        count, dimension = self._points.shape
        step = max(1, BLOCK_BYTES // (8 * dimension))
        for start in range(0, count, step):
            values = pa.array(self._points[start : start + step].astype(float).ravel())
            lists = pa.FixedSizeListArray.from_arrays(values, dimension)
            self.fraction_read = (start + len(lists)) / count
            yield Block(np.arange(len(lists)) + start + 1, [lists].__getitem__, Form.TYPED)
