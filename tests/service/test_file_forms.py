"""Every form of a file, through every reader."""

import gzip
import io
import json
import struct
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kcenter_service.cli import main
from kcenter_service.files import ColumnChoice, EventFile, FileError, read_dataset
from tests.harness import running_service

CLEAN = """id,timestamp,ttl,lon,lat
007,2024-01-31T12:00:00,600,2.5,48.25
8,2024-01-31T12:05:00,600,-3.5,40
"""
POINTS = {"007": [2.5, 48.25], "8": [-3.5, 40]}
NOON, EXPIRIES = datetime(2024, 1, 31, 12), [1_706_703_000, 1_706_703_300]
ROWS = [
    {"id": "007", "timestamp": "2024-01-31T12:00:00Z", "ttl": 600, "lon": 2.5, "lat": 48.25},
    {"lat": 40, "lon": -3.5, "id": 8, "timestamp": 1_706_702_700, "ttl": 600},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), out := io.BytesIO(), **options)
    return out.getvalue()


TYPED = {
    "ID": pa.array(list(POINTS)).dictionary_encode(),
    "time": pa.array([NOON, NOON + timedelta(minutes=5)], pa.timestamp("ns", "Asia/Tokyo")),
    "ttl": [timedelta(minutes=10)] * 2,
    "lng": pa.array([2.5, -3.5], pa.float32()),
    "lat": [Decimal("48.25"), Decimal(40)],
}


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


SHAPES = [{"type": "Point", "coordinates": point} for point in POINTS.values()]
TIMES = [{"time": row["timestamp"], "ttl": "10m"} for row in ROWS]
FEATURES = [
    {"type": "Feature", "id": id, "geometry": shape, "properties": times}
    for id, shape, times in zip(POINTS, SHAPES, TIMES, strict=True)
]
WKB = [struct.pack("<BIdd", 1, 1, *point) for point in POINTS.values()]
UNPLACED = {name: column for name, column in TYPED.items() if name not in ("lng", "lat")}


def with_points(first, second):
    text = CLEAN.replace("lon,lat", "place")
    return text.replace("2.5,48.25", first).replace("-3.5,40", second)


TEXTS = {
    "geojson": json.dumps({"type": "FeatureCollection", "features": FEATURES}, indent=1),
    "geojson lines": "\n".join(map(json.dumps, FEATURES)),
    "bare points": "\n".join(
        json.dumps({"id": f["id"]} | f["geometry"] | f["properties"]) for f in FEATURES
    ),
    "wkt": with_points("POINT (2.5 48.25)", "SRID=4326;Point Z(-3.5 40 9)"),
    "hex wkb": with_points(*(point.hex() for point in WKB)),
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "headers": CLEAN.replace("id,timestamp,ttl,lon,lat", "ID, Time Stamp ,TTL,Lng,LATITUDE"),
    "title and gaps": "Orders,,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "dates": CLEAN.replace("2024-01-31T", "31.01.2024 "),
    "id as a float": CLEAN.replace("\n8,", "\n8.0,"),
    "json lines": LINES,
    "windows json lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "json array": json.dumps(ROWS, indent=1),
}
FORMS = {name: text.encode() for name, text in TEXTS.items()} | {"parquet": parquet(TYPED)}
FORMS["geoparquet"] = parquet(UNPLACED | {"geometry": WKB})
FORMS["geoarrow"] = parquet(UNPLACED | {"geometry": [{"x": x, "y": y} for x, y in POINTS.values()]})
FORMS |= {
    f"gzipped {name}": gzip.compress(FORMS[name]) for name in ("clean", "json lines", "parquet")
}
forms = pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    with running_service(data_dir=tmp_path_factory.mktemp("log")) as service:
        yield service


@pytest.fixture
def service(shared_service):
    shared_service.delete("s")
    shared_service.ok("PUT", "s", {"clock": "event"})
    return shared_service


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def feed(monkeypatch, content):
    pipe = Pipe(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    return pipe


def check(answer):
    assert {str(center["id"]): center["coords"] for center in answer["centers"]} == POINTS
    assert sorted(center["expires_at"] for center in answer["centers"]) == EXPIRIES


def events(source, **choice):
    with EventFile(source, ColumnChoice(**choice)) as file:
        return [event for batch in file.batches() for event in batch.events]


@forms
def test_data_set(content):
    data = read_dataset(content)
    assert dict(zip(map(str, data.ids), data.points.tolist(), strict=True)) == POINTS


@forms
def test_replay_from_standard_input(content, monkeypatch, capsys):
    feed(monkeypatch, content)
    assert main(["replay", "-", "--json", "--steps", "1"]) == 0
    check(json.loads(capsys.readouterr().out))


@forms
def test_publish(content, service, tmp_path):
    (path := tmp_path / "orders").write_bytes(content)
    assert main(["publish", str(path), "--stream", "s", "--url", service.url]) == 0
    check(service.centers("s"))


@forms
def test_upload(content, service):
    kind = {} if content.startswith(b"PAR1") else {"content-type": "text/csv"}
    assert service.post("s/points", content=content, headers=kind).json()["accepted"] == 2
    check(service.centers("s"))


def test_an_upload_names_its_columns_in_the_query(service):
    body = b'{"key": "a", "at": 45322.5, "life": 60, "e": 1, "n": 2}'
    query = "s/points?id=key&timestamp=at&ttl_column=life&lon=e&lat=n"
    assert "?times=spreadsheet" in service.post(query, content=body).json()["detail"]
    assert (
        "give ?ignore= a name" in service.post(f"{query}&ignore=z", content=body).json()["detail"]
    )
    service.post(f"{query}&times=spreadsheet", content=body).raise_for_status()
    point = service.ok("GET", "s/points/a")
    assert (point["coords"], point["expires_at"]) == ([1, 2], 1_706_702_460)


def test_a_guess_is_spelled_as_a_query(service):
    kind = {"content-type": "text/csv"}
    detail = service.post("s/points", content=b"a&b,c\n1000,2000\n", headers=kind).json()["detail"]
    assert "try adding coords=a%26b,c to the query" in detail


def test_an_upload_counts_rows_as_the_file_does(service):
    body = b"ttl,lon,lat\n5,1,1\n5,,\n"
    response = service.post("s/points", content=body, headers={"content-type": "text/csv"})
    assert "row 3, column 'lon': '' is empty" in response.json()["detail"]
    counts = service.post("s/points?skip_bad_rows=true", content=body).json()
    assert (counts["accepted"], counts["skipped"]) == (1, 1)
    body = b"ttl,lon,lat\n5,1,1\n5,-999,1\n"
    response = service.post("s/points", content=body, headers={"content-type": "text/csv"})
    assert response.json()["detail"].startswith("row 3: lon: longitude must be")


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: ("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows)).encode(),
        lambda rows: npy(np.array(rows)),
        lambda rows: parquet({"embedding": rows}),
    ],
    ids=["csv", "npy", "parquet"],
)
def test_an_upload_skips_the_same_rows_in_every_format(service, write):
    def post(option, rows):
        kind = {"content-type": "text/csv"}  # the content tells the other formats
        return service.post(f"s/points?{option}=true", content=write(rows), headers=kind).json()

    service.ok("PUT", "s", {"metric": "cosine", "ttl": 600})
    good = [1.0, 2.0]
    rejected = [0.0, 0.0]
    unreadable = [np.nan, 1.0]
    counts = post("skip_rejected", [good, rejected])
    assert (counts["accepted"], counts["skipped"]) == (1, 1)
    assert "'nan' is not a finite number" in post("skip_rejected", [good, unreadable])["detail"]
    counts = post("skip_bad_rows", [good, rejected, unreadable])
    assert (counts["accepted"], counts["skipped"]) == (1, 2)


@pytest.mark.parametrize("headers", [{}, {"content-encoding": "gzip"}])
def test_gzipped_json_means_what_the_plain_bytes_do(service, headers):
    event = {"id": "a", "coords": [1], "expires_at": "never", "time": 5, "operation": "delete"}
    body = gzip.compress(json.dumps(event).encode())
    service.post("s/points", content=body, headers=headers).raise_for_status()
    assert service.ok("GET", "s/points/a")["timestamp"] > 1e9


def test_a_gzipped_table_needs_no_content_type(service):
    service.post("s/points", content=FORMS["gzipped clean"]).raise_for_status()
    check(service.centers("s"))


@pytest.mark.parametrize("scale", [1, 1000, 1_000_000])
def test_events_keep_the_year_9999_and_refuse_a_time_as_ttl(service, scale):
    event = {"id": "a", "coords": [1], "timestamp": 1_714_557_600 * scale}
    service.ok("POST", "s/points", event | {"expires_at": 253_402_300_799 * scale})
    assert service.ok("GET", "s/points/a")["expires_at"] == pytest.approx(253_402_300_799, abs=1)
    problem = service.post("s/points", json=event | {"ttl": 1_714_558_200 * scale}).json()
    assert (problem["field"], problem["reason"][:9]) == ("ttl", "is a time")
    service.ok("POST", "s/points", event | {"ttl": 1e9})


def test_a_nested_list_is_chosen_by_its_path():
    text = b'{"ttl": 60, "data": {"alerts": [{"x": 9}], "stations": [{"x": 1}, {"x": 2}]}}'
    assert events(text, rows="data.stations") == events(b"x\n1\n2")
    assert events(b'{"x": 1, "items": [{"x": 2}]}') == events(b"x\n1")


def test_a_pipe_gives_events_before_it_ends(monkeypatch):
    pipe = feed(monkeypatch, b"x\n" + b"1.000000000000\n" * 400_000)
    with EventFile(Path("-")) as file:
        assert next(file.batches()).events[0].coords == [1]
    assert pipe.tell() < len(pipe.getvalue()) / 2


def test_json_events_keep_their_types_lists_and_payloads():
    text = b"""{"id":"7","coords":[1.5,-2e-9],"expires_at":"never","payload":"12"}
{"stream":"t","id":7,"coords":[1.0],"expires_at":5.0,"group":"\\"a\\"","payload":{"a":[1]}}
{"id":123456789012345678901,"lon":1.0,"lat":2.0}
{"op":"delete","id":"7.0"}
"""
    assert msgspec.json.Encoder().encode_lines(events(text)) == text


def test_a_key_that_first_comes_late_in_json_lines_takes_its_role():
    text = b'{"id": 1, "lon": 2, "lat": 3}\n' * 50_000 + b'{"op": "delete", "id": 1}'
    assert [event.op for event in events(text)[-2:]] == ["insert", "delete"]


VECTORS = [[0.5, 1], [2, -3]]


@pytest.mark.parametrize(
    "content",
    [
        *(
            parquet({"text": ["a", "b"], "embedding": pa.array(VECTORS, kind)}, row_group_size=1)
            for kind in (
                pa.list_(pa.float32()),
                pa.list_(pa.float64(), 2),
                pa.large_list(pa.float64()),
            )
        ),
        parquet({"x": [0.5, 2], "y": [1, -3], "__index_level_0__": [5, 6]}),
        npy(np.array(VECTORS, ">f4", order="F")),
        b'id,e\n1,"[0.5, 1]"\n2,"[2, -3]"',
        b'{"v": [0.5, 1]}\n{"v": [ 2 , "-3" ]}',
    ],
    ids=range(7),
)
def test_lists_are_positions(content, tmp_path):
    (path := tmp_path / "vectors").write_bytes(content)
    assert read_dataset(path).points.tolist() == VECTORS
    assert [event.coords for event in events(path)] == VECTORS


def test_typed_columns_become_ids_times_and_payloads():
    columns = {"id": [7.0, None], "x": [1, 2], "payload": [{"a": "b"}, None]}
    columns["expires_at"] = [datetime(9999, 1, 1, tzinfo=UTC), None]
    first, second = events(parquet(columns))
    assert (first.id, bytes(first.payload), second.id) == (7, b'{"a":"b"}', None)
    assert datetime.fromisoformat(first.expires_at) == columns["expires_at"][0]


LONG_TEXTS = pa.DictionaryArray.from_arrays([0] * 5000, ["a" * 100_000])


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b'{"x": 1}' + b" " * (33 << 20), 1),
        lambda: parquet({"x": pa.repeat(0, 5_000_000)}),
        lambda: parquet({"x": [0] * 5000, "id": LONG_TEXTS}, store_schema=False),
        lambda: parquet(
            {"x": [0] * 5000, "payload": pa.StructArray.from_arrays([LONG_TEXTS], "a")}
        ),
        lambda: parquet(
            {"x": [0] * 400, "id": ["a" * 100_000] * 400},
            use_dictionary=False,
            column_encoding={"id": "DELTA_BYTE_ARRAY"},
        ),
    ],
    ids=["gzip", "runs", "dictionary", "nested dictionary", "prefixes"],
)
def test_a_small_body_cannot_stand_for_a_huge_one(make):
    body = make()
    assert len(body) < 1 << 20
    with pytest.raises(FileError, match="once decoded"):
        events(body)


def test_metadata_that_makes_arrow_abort_is_only_refused():
    # A column that is stated to be required, but whose statistics count the levels of an optional.
    body = parquet({"x": [1.0, None]})
    damaged = body.replace(b"\x25\x02\x18\x01x", b"\x25\x00\x18\x01x")
    assert damaged != body
    with pytest.raises(FileError, match="not whole Parquet"):
        events(damaged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMS["parquet"][:-20], "not whole Parquet"),
        (parquet({"x": [1], "y": [NOON]}), "column 'y': .* is not a finite number"),
        (parquet({"x": [1], "y": [{"a": 1}]}), "column 'y' holds struct"),
        (parquet({"x": [1, float("inf")]}), "row 2, column 'x': 'inf'"),
        (parquet({"v": [[1, 2], [3, None]]}), "row 2, column 'v', item 2: 'null' is not"),
        (b'{"x": 1}\n\n{"x": \n', "row 3 .* is not one JSON object"),
        (b'{"x": 1}\n{"x": "\xe9"}', "not UTF-8 .*line 2"),
        (b'{"x": true}', "row 1, column 'x': 'true' is not a finite number"),
        (b'{"x": 1, "id": [1]}', "is not a string or an integer"),
        (b'{"v": [1]}\n{"v": 2}', "row 2, column 'v': '2' is not a list"),
        (npy(np.ones((9, 2)))[:-8], "not a whole .npy"),
        (npy(np.array([{}])), "not a whole .npy of numbers"),
        (npy(np.ones((2, 2, 2))), "in the shape"),
        (b'{"at": 5, "data": {"stations": [{"x": 1}]}}', "list .* 'data.stations'; .* --rows"),
        (b'[{"x": 1},', "not one JSON array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_typed_file_is_refused_with_its_cause(content, message, tmp_path):
    (path := tmp_path / "bad").write_bytes(content)
    for read in (events, read_dataset):
        with pytest.raises(FileError, match=message):
            read(path)
