"""Names for the array types that kernels exchange, and for ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Coords = Floats | Floats32  # checked points, in the precision in which they came
Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Codes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
AnyArray = NDArray[Any]

Id = int | str
Ids = Sequence[Id] | AnyArray
