"""Points, times, ids and groups in the containers that users have them in."""

import math
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kcenter import CompactKCenter, DynamicKCenter, fair_k_center

POINTS = np.random.default_rng(0).integers(100, size=(30, 3)).astype(float)
GROUPS = list("abc") * 10
NEW_YEAR = 1_704_067_200
MOMENTS = np.full(30, NEW_YEAR).astype("datetime64[s]").astype("datetime64[ms]")
CONTAINERS = {
    "lists": POINTS.tolist(),
    "float32": POINTS.astype(np.float32),
    "by column": np.asfortranarray(POINTS),
    "strided": POINTS.repeat(2, axis=1)[:, ::2],
    "pandas": pd.DataFrame(POINTS, index=range(30, 0, -1)),
    "pandas nullable": pd.DataFrame(POINTS).convert_dtypes(),
    "pandas vectors": pd.Series(list(POINTS)),
    "polars": pl.DataFrame(POINTS),
    "polars lists": pl.Series(POINTS.tolist()),
    "polars arrays": pl.DataFrame({"embedding": POINTS}),
}
models = pytest.mark.parametrize("kind", [DynamicKCenter, CompactKCenter])


def solved(kind, points=POINTS, expires_at=9, ids=None):
    model = kind(k=3)
    model.insert(points, expires_at, ids)
    return model.solution()


@pytest.mark.parametrize("points", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_arrays_answer(points):
    for kind in (DynamicKCenter, CompactKCenter):
        np.testing.assert_array_equal(solved(kind, points).centers, solved(kind).centers)
    given, plain = (fair_k_center(each, GROUPS, 3, time_limit=0) for each in (points, POINTS))
    assert (given.indices.tolist(), given.radius) == (plain.indices.tolist(), plain.radius)


@pytest.mark.parametrize("column", [pd.Series, pd.Categorical, pl.Series, np.array])
def test_ids_and_groups_may_be_columns(column):
    ids = [f"p{number}" for number in range(30)]
    for kind in (DynamicKCenter, CompactKCenter):
        assert list(solved(kind, ids=column(ids)).ids) == list(solved(kind, ids=ids).ids)
    fair = fair_k_center(POINTS, column(GROUPS), 3, {"b": 3}, time_limit=0)
    assert fair.counts == {"a": 0, "b": 3, "c": 0}


@models
@pytest.mark.parametrize(
    "expires_at",
    [
        MOMENTS,
        pd.Series(MOMENTS),
        pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pd.Timestamp("2024-01-01"),
        [datetime(2024, 1, 1, tzinfo=UTC), date(2024, 1, 1), NEW_YEAR] * 10,
    ],
    ids=lambda value: type(value).__module__,
)
def test_expiries_may_be_dates_of_any_library(kind, expires_at):
    assert solved(kind, expires_at=expires_at).expires_at.tolist() == [NEW_YEAR] * 3


def test_dates_may_stand_beside_never():
    answer = solved(DynamicKCenter, [[0], [1]], [np.datetime64(NEW_YEAR * 10**9, "ns"), math.inf])
    assert sorted(answer.expires_at) == [NEW_YEAR, math.inf]


@models
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"points": pd.DataFrame({"zip": ["007"], "x": [1]})}, "got text"),
        ({"points": pl.DataFrame({"at": MOMENTS, "x": POINTS[:, 0]})}, "times in column 'at'"),
        ({"points": pd.DataFrame(POINTS).convert_dtypes().shift()}, "real numbers"),
        ({"points": pl.Series([[1.0], [1.0, 2.0]])}, "regular array"),
        ({"points": np.ma.masked_less(POINTS, 50)}, "masked"),
        ({"expires_at": pd.Series(MOMENTS).dt.tz_localize("UTC").shift()}, "missing"),
    ],
)
def test_what_is_no_coordinate_or_time_is_refused(kind, given, message):
    with pytest.raises(ValueError, match=message):
        solved(kind, **given)


def test_a_frame_with_latitude_first_is_refused():
    frame = pd.DataFrame({"Lat": [40.7], "lon": [-74]})
    with pytest.raises(ValueError, match="latitude first"):
        DynamicKCenter(1, metric="haversine").insert(frame, 9)
