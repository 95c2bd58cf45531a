"""The nearest live point of 1,000 positions. The k-d tree is built anew, as live points change."""

from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np
from scipy.spatial import KDTree

from kcenter import DynamicKCenter
from loadtest.features import inputs
from loadtest.features.measure import Seconds, compare, empty_stream, heading, here, in_server
from loadtest.service import Server, serving

QUERIES = 1_000
EMBEDDINGS = (2_000, 20_000)


def by_tree(live: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return KDTree(live).query(queries)[1]


def by_product(live: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return (queries @ live.T).argmax(axis=1)


def measure(server: Server, make: Callable, metric: str, baseline: Callable, count: int) -> Seconds:
    process, client = server
    live = make(count)
    queries = make(QUERIES, seed=1)
    model = DynamicKCenter(10, metric=metric)
    model.insert(live, np.inf)
    empty_stream(client, metric=metric, ttl=3600)
    for start in range(0, count, 1000):
        events = [{"coords": coords} for coords in live[start : start + 1000].tolist()]
        client.post("s/points", content=msgspec.json.encode(events)).raise_for_status()
    body = msgspec.json.encode(queries.tolist())
    return {
        "Baseline": here(partial(baseline, live, queries)),
        "Library": here(partial(model.nearest, queries)),
        "HTTP": in_server(
            process, lambda: client.post("s/nearest", content=body).raise_for_status()
        ),
    }


def main() -> None:
    heading(f"`nearest` for {QUERIES:,} positions", "Library", "HTTP")
    with serving() as server:
        on_a_plane = partial(measure, server, inputs.places, "euclidean", by_tree)
        name = "{:,} / {:,} live, 2-d".format(*inputs.SIZES)
        compare(name, "SciPy's KDTree", on_a_plane, inputs.SIZES)
        of_embeddings = partial(measure, server, inputs.embeddings, "cosine", by_product)
        name = "{:,} / {:,} live, 384-d".format(*EMBEDDINGS)
        compare(name, "float32 product", of_embeddings, EMBEDDINGS)
