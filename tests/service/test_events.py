"""The rules for events, applied to a state with no log, network or real clock."""

import json
import random

import pytest

from tests.bench import T0, Bench, event, record


@pytest.mark.parametrize(
    ("fields", "settings", "expiry"),
    [
        ({"expires_at": T0 + 5}, {}, T0 + 5),
        ({"expires_at": (T0 + 5) * 10**3}, {}, T0 + 5),
        ({"expires_at": (T0 + 5) * 10**6}, {}, T0 + 5),
        ({"expires_at": (T0 + 5) * 10**9}, {}, T0 + 5),
        ({"expires_at": 5e11}, {"time_unit": "s"}, 5e11),
        ({"expires_at": "2027-01-15T09:00:05+01:00"}, {}, T0 + 5),
        ({"expires_at": "2027-01-15 09:00:05"}, {"timezone": "Europe/Rome"}, T0 + 5),
        ({"expires_at": "2027-01-15T08:00:05"}, {"clock": "event"}, T0 + 5),
        ({"expires_at": "never"}, {}, float("inf")),
        ({"expires_at": T0 + 5, "ttl": 9}, {"ttl": 7}, T0 + 5),
        ({"ttl": 9, "timestamp": T0 - 2}, {"ttl": 7}, T0 + 7),
        ({}, {"ttl": 8}, T0 + 8),
    ],
)
def test_expiries_are_read(fields, settings, expiry):
    bench = Bench(**settings)
    bench.feed({"id": 1, "coords": [0]} | fields)
    assert bench.point(1).expires_at == expiry


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "empty"),
        (b"\xff\xfe", "not a JSON event"),
        (b'{"id":8,"coords":[8,0],"ttl":9},{"id":9,"coords":[9,0],"ttl":9}', "not a JSON event"),
        (b'[{"id":8,"coords":[8,0],"ttl":9},\n{"id":9,"coords":[9,0],"ttl":9}', "not a JSON event"),
        (b'{"coords":[NaN,0],"ttl":9}', "not a JSON event"),
        (b'{"coords":[0,0],"ttl":9,"payload":"\xff"}', "UTF-8"),
        pytest.param(b'{"payload":' + b"[" * 800_000, "nested too deeply", id="endless"),
        (None, "id: a tombstone needs"),
        (event(9, "3"), "coords: Expected `float`"),
        (event(9, True), "coords: Expected `float`"),
        (event(9, 1e151), "coords: coordinates must be finite"),
        (event(9, coords=[1, 2, 3]), "coords: has 3 numbers"),
        (event(9, coords=None), "give coords or embedding, or lon and lat"),
        (event(9, coords=None, lon=1), "lat: is missing"),
        (event(9, lon=1, lat=1), "either coords"),
        (event(1.5), "id: Expected"),
        (event("x" * 2000, 1), "id: must have from 1 to"),
        (event(9, op="move"), "op: Invalid"),
        (event(9, ttl=None), "expires_at: is missing"),
        (event(9, ttl=-1), "ttl: must not be negative"),
        (event(9, timestamp=T0 + 3601), "timestamp: is over an hour"),
        (event(9, timestamp="never"), "timestamp: 'never' is not ISO"),
        (event(9, expires_at="20270115"), "takes no quotes"),
        (event(9, expires_at="2027-02-01T00:00"), "has no zone"),
        (event(9, payload="x" * 300_000), "payload: is larger"),
        (event(9, payload=json.loads("[" * 101 + "]" * 101)), "payload: is nested more"),
        (event(9, stream="../x"), "stream: must be"),
        ({"op": "delete"}, "needs the point's id"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_event_is_rejected_and_its_neighbours_apply(bad, reason):
    bench = Bench()
    (copy,) = bench.feed(event(1), bad, event(2))
    assert bench.ids() == {1, 2}
    assert reason in dict(copy.headers)["kcenter-reason"].decode()
    assert copy.value == (record(bad).value or b"")
    assert [rejection.offset for rejection in bench.partition.rejections.of("default")] == [1]


@pytest.mark.parametrize("form", ["[{},{},{}]", "{}\n{}\n{}\n"])
def test_one_bad_row_of_a_record_is_rejected_alone(form):
    bench, rows = Bench(), [json.dumps(row) for row in (event(1), event(2, "x"), event(3))]
    (copy,) = bench.feed(form.format(*rows).encode())
    assert (bench.ids(), copy.value) == ({1, 3}, rows[1].encode())
    assert dict(copy.headers)["kcenter-origin"] == b"0:0:1"


def test_a_longitude_that_stands_for_none_is_rejected():
    bench = Bench()
    (copy,) = bench.feed(*(event(id, coords=None, lon=id, lat=40) for id in (-180, -999, 360)))
    assert bench.ids() == {-180, 360}
    assert dict(copy.headers)["kcenter-reason"].startswith(b"lon: longitude must be")


def test_an_hour_that_happens_twice_is_not_guessed():
    (copy,) = Bench(timezone="Europe/Rome").feed(event(1, expires_at="2027-10-31T02:30"))
    assert b"clock change" in dict(copy.headers)["kcenter-reason"]


def test_ids_default_to_the_position_and_take_the_key_only_when_told():
    events = [record(event(None, 1), key=b"north"), record([event(None, 2), event(None, 3)])]
    plain, keyed = Bench(partitions=3), Bench(id_from_key=True)
    plain.feed(*events, partition=2)
    assert plain.ids() == {"@2:0", "@2:1:0", "@2:1:1"}
    keyed.feed(events[0], record(event("own", 4), key=b"north"))
    assert len(keyed.feed(events[1]._replace(key=b"south"))) == 2
    assert keyed.ids() == {"north", "own"}


def test_an_older_event_does_not_replace_a_live_point():
    bench = Bench()
    bench.feed(event(7, 1, timestamp=T0), event("7", 2, timestamp=T0 - 1))
    assert bench.point("7").coords[0] == 1
    bench.feed(event("7", 3, timestamp=T0))
    assert (bench.point(7).id, bench.point(7).coords[0]) == ("7", 3)


def test_brackets_in_text_are_not_nesting():
    bench = Bench()
    assert bench.feed(event(1, payload=['\\"[' * 200, *[[]] * 200])) == []


def test_an_event_without_a_timestamp_cannot_end_a_replay():
    replay, live = Bench(clock="event"), Bench(clock="event")
    events = [event(2), {"op": "renew", "id": 1, "ttl": 5}, {"op": "delete", "id": 7}]
    assert len(replay.feed(event(1, timestamp=1000), *events)) == 2
    assert replay.answer().as_of == 1000
    assert live.feed(event(1, timestamp=T0 - 9), *events) == []


def test_a_compact_streams_state_depends_on_the_log_alone():
    rng, states = random.Random(0), []
    events = [event(id, rng.random(), ttl=rng.randrange(1, 200)) for id in range(5000)]
    records = [record(fields, at=T0 + id // 20) for id, fields in enumerate(events)]
    for size, lag in ((5000, 0), (7, 0), (333, 100)):
        bench = Bench(mode="compact", k=3)
        for start in range(0, 5000, size):
            bench.wall = min(T0 + 260, T0 + (start + size) // 20 + lag)
            bench.feed(*records[start : start + size])
            bench.answer()
        bench.wall = T0 + 260
        answer = bench.answer().solution
        states.append((bench.ids(), answer.radius, bench.stats()))
    assert states[1:] == states[:-1]


def test_a_fast_producer_makes_a_sketch_forget_nothing_early():
    bench = Bench(mode="compact")
    bench.feed(event(1), record([event(0, ttl=9000)] * 3000, at=T0 + 1800), producer_timed=True)
    assert bench.ids() == {0, 1}


def test_a_tombstone_goes_to_the_stream_in_its_header_and_moves_no_clock():
    bench = Bench(clock="event")
    bench.feed(*(event(id, stream=name, timestamp=5) for id in (1, 2) for name in ("a", "default")))
    bench.feed(record(None, key=b"1", headers=[("stream", b"a")]), record(None, key=b"2"))
    assert (bench.ids("a"), bench.ids()) == ({2}, {1})


def test_the_event_clock_is_the_latest_of_all_partitions_and_ignores_the_wall():
    bench = Bench(partitions=2, clock="event")
    bench.feed(event(1, timestamp=0), event(2, timestamp=50), event(3, timestamp=T0 + 9999))
    bench.wall += 10**6
    assert bench.ids() == {1, 2}
    bench.feed(event(4, timestamp=120), partition=1)
    assert (bench.ids(), bench.answer().as_of) == ({2, 4}, 120)
    bench.feed({"op": "renew", "id": 1, "timestamp": 99, "ttl": 500})
    assert bench.ids() == {1, 2, 4}


@pytest.mark.parametrize(("written", "live"), [(T0 + 99, {1}), (T0 + 100, set())])
def test_a_renewal_counts_if_written_in_time_however_late_it_is_read(written, live):
    bench = Bench()
    bench.feed(event(1), [event(id, ttl=1) for id in range(2, 900)])
    bench.wall = T0 + 5000
    assert bench.ids() == set()
    bench.feed(record({"op": "renew", "id": 1, "ttl": 9000}, at=written))
    assert bench.ids() == live


def test_a_producer_with_a_fast_clock_expires_nothing_early():
    bench = Bench()
    bench.feed(event(1), record(event(2), at=T0 + 1800), producer_timed=True)
    bench.feed(record({"op": "renew", "id": 1, "ttl": 500}, at=T0 + 1), producer_timed=True)
    bench.wall = T0 + 400
    assert bench.ids() == {1, 2}


def test_an_idle_stream_frees_its_expired_points_as_the_log_moves_on():
    bench = Bench()
    bench.feed([event(id) for id in range(5000)])
    bench.wall = T0 + 200
    assert bench.stats().stored_points == 5000
    bench.feed(record(event(1, stream="other"), at=T0 + 200))
    assert bench.stats().stored_points == 0


@pytest.mark.parametrize("stray_at", [0, 1, 5])
def test_a_stray_event_among_the_first_does_not_decide_the_shape(stray_at):
    bench, events = Bench(k=20), [{"id": id, "lon": id, "lat": 1, "ttl": 9} for id in range(5)]
    events.insert(stray_at, {"coords": [1, 2, 3], "ttl": 9})
    (copy,) = bench.feed(*events)
    assert (bench.ids(), bench.answer().settings.metric) == (set(range(5)), "haversine")
    assert b"has 3 numbers; the stream has 2" in dict(copy.headers)["kcenter-reason"]


def random_log(rng):
    """Three partitions with moves, renewals, deletes, and bad events."""
    partitions = [[], [], []]
    for step in range(3000):
        id, at = rng.randrange(400), T0 + step // 10
        fields = {"id": id, "timestamp": at - rng.randrange(9), "ttl": rng.randrange(1, 90)}
        fields["op"] = rng.choice(["insert", "insert", "insert", "renew", "renew", "delete"])
        fields["coords"] = [step, 0] if rng.random() < 0.97 or step < 600 else [1]
        partitions[id % 3].append(record(fields, at=at))
    return partitions


def model_of(partitions, clock, wall):
    """The live points, one event at a time."""
    points, latest = {}, []
    for records in partitions:
        own, now = {}, 0
        for item in records:
            e = json.loads(item.value)
            if e["op"] == "insert" and len(e["coords"]) != 2:
                continue
            now = max(now, e["timestamp"] if clock == "event" else item.timestamp / 1000)
            old = own.get(e["id"])
            found, expiry = old is not None and old[2] > now, e["timestamp"] + e["ttl"]
            if e["op"] == "delete":
                own.pop(e["id"], None)
            elif e["op"] == "renew" and found:
                own[e["id"]] = (*old[:2], expiry)
            elif e["op"] == "insert" and not (found and e["timestamp"] < old[1]):
                own[e["id"]] = (e["coords"][0], e["timestamp"], expiry)
        points |= own
        latest.append(now)
    now = max(latest) if clock == "event" else wall
    return {id: point for id, point in points.items() if point[2] > now}


@pytest.mark.parametrize("clock", ["wall", "event"])
@pytest.mark.parametrize("seed", range(6))
def test_lag_batching_and_interleaving_never_change_the_live_points(clock, seed):
    rng = random.Random(seed)
    partitions, bench = random_log(rng), Bench(partitions=3, clock=clock)
    unread = dict(enumerate(partitions))
    while unread:
        partition, size = rng.choice(list(unread)), rng.choice([1, 20, 700])
        bench.wall = min(T0 + 310, bench.wall + rng.choice([0, 0, 5, 200 * (seed % 2)]))
        bench.feed(*unread[partition][:size], partition=partition)
        unread = {p: rest for p, r in unread.items() if (rest := r[size * (p == partition) :])}
        bench.answer()
    bench.wall = T0 + 310
    found = filter(None, map(bench.point, range(400)))
    live = {point.id: (point.coords[0], point.timestamp, point.expires_at) for point in found}
    assert live == model_of(partitions, clock, bench.wall)
    assert len(live) == bench.answer().live_points > 50


def test_no_mutated_record_stops_the_pipeline():
    rng, bench = random.Random(0), Bench(id_from_key=True)
    samples = [
        event(1, payload={"a": [1]}, group="g", timestamp="2027-01-15T08:00:00Z", stream="s"),
        [{"lon": 1e2, "lat": 2, "expires_at": 18e17}, {"op": "renew", "id": 10**25, "ttl": 1e308}],
    ]
    rejected = 0
    for _ in range(3000):
        item = record(rng.choice(samples), key=rng.choice([None, b"k", b"\xff"]))
        value = bytearray(item.value)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(value))
            value[at : at + rng.randrange(3)] = rng.choice([*b'09-e"{}[],\n\\\xc3']).to_bytes()
        rejected += len(bench.feed(item._replace(value=bytes(value))))
    assert bench.partition.cursor.offsets("events") == {0: 3000}
    assert 1000 < rejected < 3000
    assert bench.ids("s")
    assert not bench.partition.detached
