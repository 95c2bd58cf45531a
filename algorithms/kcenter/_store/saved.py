"""One source's points in the store, to and from named arrays. Levels are rebuilt from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcenter._core.changes import Changes, Op
from kcenter._core.saved import Saved, check_within, checked_array, checked_objects
from kcenter._store.ids import PackedIds, rekeyed, unpack, without_seed
from kcenter._store.rows import GONE
from kcenter._store.store import PointStore
from kcenter.arrays import AnyArray, Floats

_OBJECTS = ("groups", "payloads")


def freeze_points(store: PointStore, source: int, now: float) -> Callable[[], Saved]:
    """Costs a byte per row now. The rest of the copying waits for the call, on any thread."""
    columns, ids = store.lend()
    state, horizon = store.rows.state[: store.row_count].copy(), store.held_after(source, now)

    def gather() -> Saved:
        count = len(state)
        wanted = (columns["sources"][:count] == source) & (columns["expires_at"][:count] > horizon)
        rows = np.flatnonzero(wanted & (state != GONE))
        names = columns.keys() & {"expires_at", "timestamps", *_OBJECTS}
        saved = {name: columns[name].take(rows) for name in sorted(names)}
        packed = {f"id_{name}": part for name, part in without_seed(ids, rows)._asdict().items()}
        return saved | packed | {"coords": columns.coords(rows)}

    return gather


class LivePoints(NamedTuple):
    ids: AnyArray
    coords: Floats
    groups: list[object]


def freeze_live(store: PointStore) -> Callable[[], LivePoints]:
    """Of all sources. As with `freeze_points`, the copying waits for the call."""
    (columns, ids), rows = store.lend(), store.live_rows()
    return lambda: LivePoints(
        unpack(ids, rows), columns.coords(rows), columns.objects("groups", rows)
    )


def restore_points(
    store: PointStore, source: int, saved: Saved, points: Floats, now: float
) -> None:
    count = len(points)
    text = checked_array(saved, "id_text", np.uint8, None)
    ends = checked_array(saved, "id_text_ends", np.int64, count)
    check_within("ids", ends, len(text))
    check_within("ids", np.diff(ends), len(text))
    keys = checked_array(saved, "id_keys", np.int64, count)
    as_text = checked_array(saved, "id_sent_as_text", bool, count)
    ids = rekeyed(PackedIds(keys, as_text, ends, text[: ends.max(initial=0)]), store.seed)
    changes = Changes(
        np.full(count, Op.INSERT.value, np.uint8),
        ids.keys,
        points,
        checked_array(saved, "expires_at", np.float64, count),
        checked_array(saved, "timestamps", np.float64, count),
        np.full(count, -np.inf),
        source,
        *(checked_objects(saved, name, count) for name in _OBJECTS),
    )
    store.append(changes, ids, now)
