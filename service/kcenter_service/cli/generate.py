"""`kcenter generate`: made-up files to try the other commands on, the same each time."""

import argparse
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from kcenter_service.cli.city import City
from kcenter_service.files import write_csv

_START = datetime(2025, 6, 2, 8, tzinfo=UTC)
_MINUTES_OF_ORDERS = 8 * 60
_ORDERS_PER_MINUTE = 20
_STATIONS_PER_SIDE = 8
_TOPICS = ("football", "elections", "markets", "weather", "films", "space", "chess", "beekeeping")
_MINUTES_OF_ARTICLES = 48 * 60
_DIMENSION = 64
_NOISE = 0.5  # of an article, against the length of its topic's vector


def _time(minutes: float) -> str:
    return f"{_START + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"


def _orders() -> Iterator[list[object]]:
    """The demo's orders, with a minute for each of its seconds."""
    city = City()
    for minute in range(_MINUTES_OF_ORDERS):
        for number, order in enumerate(city.orders(minute, _ORDERS_PER_MINUTE)):
            assert order.ttl is not None
            placed = minute + number / _ORDERS_PER_MINUTE
            yield [order.id, _time(placed), _time(placed + order.ttl), order.lon, order.lat]


def _stations() -> Iterator[list[object]]:
    for number, (lon, lat) in enumerate(City().grid(_STATIONS_PER_SIDE)):
        yield [f"station-{number}", lon, lat]


def _articles() -> Iterator[dict[str, object]]:
    """One a minute. Each embedding is its topic's plus noise, and the later topics are rare."""
    rng = np.random.default_rng(0)
    topic_vectors = rng.normal(size=(len(_TOPICS), _DIMENSION))
    popularity = 1 / np.arange(1, len(_TOPICS) + 1) ** 2
    for minute in range(_MINUTES_OF_ARTICLES):
        topic = rng.choice(len(_TOPICS), p=popularity / popularity.sum())
        embedding = topic_vectors[topic] + _NOISE * rng.normal(size=_DIMENSION)
        yield {
            "id": f"article-{minute}",
            "timestamp": _time(minute),
            "payload": _TOPICS[topic],
            "embedding": embedding.round(3).tolist(),
        }


def run(arguments: argparse.Namespace) -> None:
    if arguments.kind == "orders":
        write_csv(sys.stdout, ["id", "timestamp", "expires_at", "lon", "lat"], _orders())
    elif arguments.kind == "stations":
        write_csv(sys.stdout, ["id", "lon", "lat"], _stations())
    else:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(_articles()))
