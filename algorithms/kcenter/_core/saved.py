"""A model's state, as named arrays that can be stored or sent.

Kernels do not check indices, so arrays that come back are checked before any kernel sees them.
"""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from kcenter._core.changes import LAST_SOURCE
from kcenter.arrays import AnyArray, Coords
from kcenter.compiled import for_kernels
from kcenter.metrics import Float32Metric, Metric

Saved = dict[str, AnyArray]

_SOURCE = re.compile("0|[1-9][0-9]{0,6}")


def of_source(source: int, saved: Saved) -> Saved:
    """Name arrays as those of one source: "coords" becomes "3/coords"."""
    return {f"{source}/{name}": array for name, array in saved.items()}


def split_by_source(saved: Saved) -> tuple[Saved, dict[int, Saved]]:
    """The arrays that all sources share, and each source's own under their bare names."""
    shared: Saved = {}
    by_source: dict[int, Saved] = {}
    for full_name, array in saved.items():
        source, slash, name = full_name.partition("/")
        if not slash:
            shared[full_name] = array
        elif _SOURCE.fullmatch(source) and int(source) <= LAST_SOURCE:
            by_source.setdefault(int(source), {})[name] = array
        else:
            raise ValueError(f"the saved {full_name} belong to no source from 0 to {LAST_SOURCE}")
    return shared, by_source


def checked_array(
    saved: Mapping[str, AnyArray], name: str, dtype: DTypeLike, *shape: int | None
) -> AnyArray:
    """The named array, laid out for kernels. None in `shape` allows any length."""
    array = saved.get(name)
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"the saved {name} are missing, or of another type")
    if any(wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)):
        raise ValueError(f"the saved {name} have the shape {array.shape}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(f"the saved {name} hold NaN")
    return for_kernels(array, dtype)


def saved_coords(saved: Saved, metric: Metric, dimension: int | None) -> Coords:
    given = np.asarray(saved.get("coords"))
    is_embedding = given.ndim == 2 and Float32Metric.suits(metric.name, given.shape[1])
    dtype = np.float32 if is_embedding and given.dtype == np.float32 else np.float64
    coords = checked_array(saved, "coords", dtype, None, dimension)
    if not coords.shape[1]:
        raise ValueError(f"the saved coords have the shape {coords.shape}")
    if metric.name == "haversine":
        # Releases up to 0.3 took any longitude. It becomes the usual one of the same place.
        beyond = np.isfinite(coords[:, 0]) & ((coords[:, 0] < -180) | (coords[:, 0] > 360))
        if beyond.any():
            coords = coords.copy()
            coords[beyond, 0] = (coords[beyond, 0] + 180) % 360 - 180
    metric.check(coords)
    return coords


def checked_objects(saved: Mapping[str, AnyArray], name: str, count: int) -> list[object] | None:
    """A column of objects is saved only if it has been used."""
    return checked_array(saved, name, object, count).tolist() if name in saved else None


def check_within(name: str, values: AnyArray, most: int) -> None:
    if not 0 <= values.min(initial=0) <= values.max(initial=0) <= most:
        raise ValueError(f"the saved {name} are out of range")
