"""Arrow records and bodies give what the same events give as JSON."""

import datetime
import json
import random

import numpy as np
import pyarrow as pa
import pytest

from tests.bench import T0, Bench, record
from tests.harness import running_service
from tests.traffic import Traffic


def ipc(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=300_000)
    return sink.getvalue().to_pybytes()


def as_table(events):
    fields = sorted({field for event in events for field in event})
    columns = {field: [event.get(field) for event in events] for field in fields}
    columns["id"] = list(map(str, columns["id"]))
    columns["payload"] = [payload and json.dumps(payload) for payload in columns["payload"]]
    return pa.table(columns)


@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
def test_moves_renewals_and_deletes_in_records_of_both_kinds(compression):
    bench, traffic = Bench(clock="event"), Traffic(0)
    for _ in range(5):
        arrow = [ipc(as_table(traffic.events(150)), compression=compression) for _ in range(3)]
        bench.feed(*arrow, traffic.events(50))
    assert bench.answer().live_points == len(traffic.live)
    for id, expected in traffic.live.items():
        point = bench.point(id)
        found = point.coords.tolist(), point.expires_at, point.group, json.loads(point.payload)
        assert found == tuple(expected.values())


@pytest.mark.parametrize(
    "columns",
    [
        {"coords": pa.array([[1, 2]], pa.list_(pa.float32(), 2)), "ttl": pa.array([9], pa.uint8())},
        {"coords": pa.array([[1, 2]], pa.large_list(pa.int16())), "expires_at": [(T0 + 9) * 1000]},
        {"expires_at": pa.array([(T0 + 9) * 10**9], pa.timestamp("ns", "Asia/Tokyo"))},
        {"expires_at": [datetime.datetime(2027, 1, 15, 9, 0, 9)]},
        {"expires_at": pa.array(["2027-01-15T08:00:09Z"], pa.string_view())},
        {"id": pa.array(["7"]).dictionary_encode(), "ttl": [9.0], "timestamp": [np.nan]},
        {"id": pa.array([7], pa.uint64()), "ttl": [9], "group": [None], "other": [{"a": 1}]},
    ],
)
def test_the_types_that_data_frames_write(columns):
    bench = Bench(timezone="Europe/Rome")
    position = {} if "coords" in columns else {"lon": [1.0], "lat": [2]}
    assert not bench.feed(ipc(pa.table({"id": [7]} | position | columns)))
    assert (bench.point(7).coords.tolist(), bench.point(7).expires_at) == ([1, 2], T0 + 9)


def test_a_bad_row_is_rejected_alone_and_streams_come_from_a_column_or_the_header():
    table = pa.table({"stream": ["a", None, "a", None], "lon": [1, 2, 3, 4], "lat": [1, 2, 99, 4]})
    bench = Bench(ttl=60)
    (copy,) = bench.feed(
        *(record(ipc(table[i : i + 2]), headers=[("stream", b"b")]) for i in (0, 2))
    )
    assert json.loads(copy.value) == {"stream": "a", "lon": 3, "lat": 99}
    assert (bench.ids("a"), bench.ids("b")) == ({"@0:0:0"}, {"@0:0:1", "@0:1:1"})


LONG = pa.array(["x" * 1_000_000])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (lambda: ipc(pa.table({"lon": ["1"]})), "the column lon is string, but must be a number"),
        (lambda: ipc(pa.table({"x": [1]})), "none of an event's columns"),
        (lambda: ipc(pa.table({"lon": [1]})) * 2, "one stream at a time"),
        (lambda: ipc(pa.table({"lon": [1]}))[:-30], "not an Arrow stream"),
        (lambda: ipc(pa.table({"x": np.zeros(5_000_000)}), compression="zstd"), "decompressed"),
        (
            lambda: ipc(pa.table({"id": pa.DictionaryArray.from_arrays([0] * 99, LONG)})),
            "decompressed",
        ),
        (lambda: ipc(pa.table({"id": pa.nulls(3_000_000)})), "rows"),
    ],
)
def test_a_stream_that_is_malformed_or_grows_too_large_is_refused(value, cause):
    (copy,) = Bench().feed(value())
    assert cause in dict(copy.headers)["kcenter-reason"].decode()


def test_no_mutated_record_stops_the_pipeline():
    table, draw, bench = as_table(Traffic(1).events(20)), random.Random(0), Bench(clock="event")
    stamps = pa.array(range(20), pa.timestamp("s", "UTC"))
    table = table.drop_columns("timestamp").append_column("timestamp", stamps)
    table = table.append_column("stream", pa.array(["default"] * 20).dictionary_encode())
    for sound in (ipc(table), ipc(table, compression="lz4")):
        for _ in range(1500):
            value = bytearray(sound)
            for _ in range(draw.choice([1, 1, 4])):
                value[draw.randrange(4, len(value))] = draw.choice(
                    [0, 1, 127, 255, draw.randrange(256)]
                )
            bench.feed(bytes(value))
    assert bench.partition.cursor.offsets("events") == {0: 3000}
    assert not bench.partition.detached


def test_a_body_is_checked_whole_and_reaches_the_points_that_it_changes(log):
    traffic = Traffic(2)
    with running_service(**log) as service:
        service.ok("PUT", "s", {"clock": "event"})
        for _ in range(3):
            table = as_table(traffic.events(9000))
            assert service.post("s/points", content=ipc(table)).json()["accepted"] == 9000
        bad = pa.table({"coords": [[1.0, 2.0], [3.0]], "timestamp": [1, 1], "ttl": [5, 5]})
        refusal = service.post("s/points", content=ipc(bad))
        assert (refusal.status_code, refusal.json()["row"]) == (422, 1)
        found = {id: point["coords"] for id, point in service.members("s").items()}
        assert found == {str(id): point["coords"] for id, point in traffic.live.items()}
