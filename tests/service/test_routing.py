"""At-least-once routing applies each event once, and the watermark comes from the log alone."""

import json
import random

import pytest

from kcenter_service.events.records import InputEnds, Progress
from kcenter_service.log.base import Batch
from kcenter_service.streams.stream import Stream
from tests.bench import T0, TOPIC, Bench, event, record


def inserted(bench):
    sample = {"stream": "default", "outcome": "inserted"}
    return bench.context.metrics.registry.get_sample_value("kcenter_events_total", sample)


@pytest.mark.parametrize("seed", range(5))
def test_repeats_failed_appends_and_frozen_routers_apply_each_event_once(seed):
    """A compact stream takes a repeated id for another point, so the count shows any repeat."""
    draw, bench = random.Random(seed), Bench(mode="compact", record_bytes=1500)
    records = bench.produce(*([event(None, 1)] * draw.randrange(1, 60) for _ in range(60)))
    committed, frozen = 0, []
    while committed < len(records):
        start = draw.randrange(max(0, committed - 3), committed + 1)
        stop = min(len(records), committed + draw.randrange(1, 5))
        routed = bench.route(bench.new_route(0, start), records[start:stop])
        assert all(piece.size <= 1500 for piece in routed)
        if draw.random() < 0.4:  # some get through, in any order, and others much later
            draw.shuffle(routed)
            bench.append(*routed[::2])
            frozen += routed[1::2]
        else:
            bench.append(*routed, *frozen[:2])
            committed, frozen = stop, frozen[2:]
    assert inserted(bench) == sum(len(json.loads(each.value)) for each in records)
    assert bench.partition.cursor.halted(TOPIC, T0 + 1000) is None


def test_a_gap_that_lasts_halts_the_input_and_names_the_offset():
    bench = Bench()
    records = bench.produce(event(1), event(2), event(3))
    bench.append(*bench.route(bench.new_route(0), records[:1]))
    bench.append(*bench.route(bench.new_route(0, 2), records[2:]))
    assert (bench.ids(), bench.partition.cursor.halted(TOPIC, T0 + 1)) == ({1}, None)
    assert "lacks its records from offset 1" in bench.partition.cursor.halted(TOPIC, T0 + 61)


def test_an_event_too_large_for_the_stream_log_is_rejected_alone():
    bench = Bench(record_bytes=5000)
    (copy,) = bench.feed([event(1), large := event(2, payload="x" * 6000), event(3)])
    assert (bench.ids(), json.loads(copy.value)) == ({1, 3}, large)
    assert b"over 5000 bytes" in dict(copy.headers)["kcenter-reason"]


def test_a_partition_not_yet_heard_from_holds_the_watermark_until_it_is_known_to_be_empty():
    bench = Bench(partitions=2)
    bench.feed([event(id) for id in range(5000)])
    bench.wall = T0 + 200
    bench.feed(record(event(1, stream="other"), at=T0 + 200))
    assert (bench.partition.cursor.watermark(TOPIC), bench.stats().stored_points) == (0, 5000)
    bench.append(Progress({TOPIC: InputEnds({0: 2, 1: 1}, T0 + 199)}))
    assert bench.stats().stored_points == 5000
    bench.append(Progress({TOPIC: InputEnds({0: 2, 1: 0}, T0 + 199)}))
    assert (bench.partition.cursor.watermark(TOPIC), bench.stats().stored_points) == (T0 + 199, 0)


def test_a_wild_record_time_in_a_batch_of_its_own_does_not_move_the_watermark():
    bench = Bench()
    bench.wall = T0 + 1000
    for at in (T0, T0 + 1, T0 + 4000):
        bench.feed(
            record(event(1, ttl=100), at=at) if at < T0 + 9 else record(event(2), at=at),
            producer_timed=True,
        )
    assert bench.partition.cursor.watermark(TOPIC) == T0 + 1 - 60
    bench.feed(record({"op": "renew", "id": 1, "ttl": 5000}, at=T0 + 50), producer_timed=True)
    assert bench.ids() == {1, 2}


def test_a_delete_that_is_read_before_the_streams_first_point_still_counts():
    bench = Bench(partitions=2)
    bench.feed(record({"op": "delete", "id": 1}, at=T0 + 1), partition=1)
    bench.feed(event(1, coords=[1, 2, 3]), event(2, coords=[4, 5, 6]))
    assert bench.ids() == {2}


@pytest.mark.parametrize("clock", ["wall", "event"])
@pytest.mark.parametrize("seed", range(4))
def test_ids_on_any_partition_end_as_in_the_order_of_their_records_also_in_a_replay(seed, clock):
    draw, bench, live = random.Random(seed), Bench(partitions=3, clock=clock), {}
    unread = {0: [], 1: [], 2: []}
    for step in range(2000):
        id, op = draw.randrange(100), draw.choice(["insert", "insert", "renew", "delete"])
        at = T0 + step / 10
        change = {"id": id, "op": op, "coords": [step, 0], "timestamp": at, "expires_at": at + 30}
        unread[draw.randrange(3)].append(record(change, at=at))
        old = live.pop(id, None)
        if op == "insert" or (op == "renew" and old and old[1] > at):
            live[id] = step if op == "insert" else old[0], at + 30
    bench.wall = T0 + 200
    while unread:
        partition, size = draw.choice(list(unread)), draw.choice([1, 10, 200])
        bench.feed(*unread[partition][:size], partition=partition)
        unread = {p: rest for p, r in unread.items() if (rest := r[size * (p == partition) :])}
        bench.answer()
    now = bench.answer().as_of
    expected = {id: point for id, point in live.items() if point[1] > now}
    for _ in range(2):
        found = filter(None, map(bench.point, range(100)))
        assert {point.id: (point.coords[0], point.expires_at) for point in found} == expected
        bench.partition = bench.new_partition()
        bench.partition.apply(Batch(0, bench.log, 0, len(bench.log)))
    assert bench.ask(Stream.answer).live_points == len(expected) > 20
