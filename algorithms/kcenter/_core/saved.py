"""A model's state for one source, as named arrays that can be stored or sent.

Kernels do not check indices, so arrays that come back are checked before any kernel sees them.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from kcenter.arrays import AnyArray

Saved = dict[str, AnyArray]


def checked_array(
    saved: Mapping[str, AnyArray], name: str, dtype: DTypeLike, *shape: int | None
) -> AnyArray:
    """The named array, laid out for kernels. None in `shape` allows any length."""
    array = saved.get(name)
    if array is None or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"the saved {name} are missing, or of another type")
    if any(wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)):
        raise ValueError(f"the saved {name} have the shape {array.shape}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(f"the saved {name} hold NaN")
    return np.require(array, requirements=["C", "W", "A"])


def checked_objects(saved: Mapping[str, AnyArray], name: str, count: int) -> list[object] | None:
    """A column of objects is saved only if it has been used."""
    return checked_array(saved, name, object, count).tolist() if name in saved else None


def check_within(name: str, values: AnyArray, most: int) -> None:
    if not 0 <= values.min(initial=0) <= values.max(initial=0) <= most:
        raise ValueError(f"the saved {name} are out of range")
