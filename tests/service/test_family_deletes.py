"""Deletes for a whole family of streams, however the log is batched and whoever applies it."""

import random

import pytest
from msgspec.structs import replace

from kcenter_service.events.records import FORMAT_HEADER, InputSetup, Position, decode, encode
from kcenter_service.formats.bindings import BoundDecoder
from kcenter_service.log.base import Batch
from kcenter_service.router.route import Route
from tests.bench import T0, Bench, record
from tests.bound import binding

FAMILY = binding(stream="in-{city}", k=100)


def with_family(setup):
    family = InputSetup("g", families={FAMILY.prefix: FAMILY.settings})
    return replace(setup, revision=2, inputs=setup.inputs | {"orders": family})


@pytest.mark.parametrize("seed", range(6))
def test_streams_end_as_the_records_say_also_when_detached_and_read_again(seed):
    rng = random.Random(seed)
    bench = Bench(record_bytes=rng.choice([1_500, 900_000]))
    bench.append(with_family(bench.setup))
    route = Route("orders", 0, "g", Position(), None, log_partitions=1)
    cities = {}
    for _ in range(25):
        records = []
        for id in rng.choices(range(40), k=rng.randint(1, 30)):
            if cities.pop(id, None):
                records.append(record(None, key=b"%d" % id))
            elif rng.random() < 0.1:
                records.append(record({"id": id, "lon": id, "lat": 99, "city": "bad"}))
            else:
                cities[id] = rng.choice("abc")
                records.append(record({"id": id, "lon": id, "lat": 0, "city": cities[id]}))
        records = bench.produce(*records)
        batch = Batch(0, records, records[0].offset, records[-1].offset + 1)
        route.add(batch, BoundDecoder([FAMILY]).decode(records), T0)
        partition = bench.partition
        if (name := f"in-{rng.choice(['a', 'b', 'bad'])}") not in partition.detached:
            partition.detach(name, partition.cursor)
        for detached in partition.detached.values():
            detached.blocked = rng.random() < 0.5  # which empties its inbox
        bench.append(*route.records(1, T0, T0, bench.record_bytes, to_all=True))
        for detached in partition.detached.values():
            detached.catch_up(Batch(0, bench.log, 0, len(bench.log)))
        assert not partition.suspensions()
        if rng.random() < 0.3:
            partition.tend_detached()
    assert {stream.name for stream in partition.all_streams} == {"in-a", "in-b", "in-c"}
    for city in "abc":
        assert bench.ids(f"in-{city}") == {id for id in cities if cities[id] == city}


def test_a_setup_with_a_family_or_without_is_in_the_newer_format():
    plain = Bench().setup
    for setup, version in ((plain, b"3"), (with_family(plain), b"3")):
        written = encode(setup, 0)
        assert dict(written.headers)[FORMAT_HEADER] == version
        assert decode(record(written.value, headers=written.headers)) == setup
