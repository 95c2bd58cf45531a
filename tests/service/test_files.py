import gzip
import struct
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec
import pytest

from kcenter_service.events.schema import Event
from kcenter_service.files import ColumnChoice, EventFile, FileError, read_dataset

CLEAN = "id,timestamp,ttl,lon,lat,group\n1,100,60,-73.98,40.75,north\na2,101,0.5,2.5,48,7\n"
EVENTS = [
    Event(id=1, timestamp=100.0, ttl=60.0, lon=-73.98, lat=40.75, group="north"),
    Event(id="a2", timestamp=101.0, ttl=0.5, lon=2.5, lat=48.0, group=7),
]


def moment(time: object) -> object:
    return datetime.fromisoformat(time) if isinstance(time, str) and time != "never" else time


def read(source: str | bytes | Path, coords: Sequence[str] | None = None, **choice) -> list[Event]:
    source = source.encode() if isinstance(source, str) else source
    with EventFile(source, ColumnChoice(coords=coords, **choice)) as file:
        return [event for batch in file.batches() for event in batch.events]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n  \n,,,,,\n,,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",north", ', "north"'),
        CLEAN.replace("id,timestamp,ttl,lon,lat", "ID, Time Stamp ,TTL,Lng,LATITUDE"),
        "Orders, by hour,,,,\n\nTime,2024-01-31\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("north\n", "north,,\n").replace(",7\n", ",7,,\n"),
        CLEAN.replace("group\n", "group,,\n"),
    ],
)
def test_file_as_people_save_it_gives_the_clean_events(text: str) -> None:
    assert read(text) == EVENTS


def test_columns_report_each_role_and_what_is_ignored() -> None:
    with EventFile(b"Expires At,Lng,Lat,note\n") as file:
        assert file.columns == {
            "expires_at": ["Expires At"],
            "lon": ["Lng"],
            "lat": ["Lat"],
            "ignored": ["note"],
        }


@pytest.mark.parametrize("text", ["lon,lat", "lon,lat\n", "lon,lat\n\n \n\u00a0,\n"])
def test_header_alone_gives_no_events(text: str) -> None:
    assert read(text) == []


@pytest.mark.parametrize(
    ("header", "position"),
    [
        ("MMSI,Latitude_degrees,Longitude_degrees", {"lon": 3, "lat": 2}),
        ("decimalLongitude,decimalLatitude,depth", {"lon": 1, "lat": 2}),
        ("mass,reclat,reclong", {"lon": 3, "lat": 2}),
        ("Y,speed,X", {"coords": [3, 1]}),
        ("x10,x9,fare", {"coords": [2, 1]}),
    ],
)
def test_a_plainly_named_position_is_taken_alone(header: str, position: dict) -> None:
    assert read(f"{header}\n1,2,3\n") == [Event(**position)]


@pytest.mark.parametrize(
    ("header", "guess"),
    [
        ("start_lon,start_lat,end_lon,end_lat", {"lon": "start_lon", "lat": "start_lat"}),
        ("x1,y1,x2,y2", {"coords": "x1,y1,x2,y2"}),
        ("order_id,width,height,depth", {"coords": "width,height,depth"}),
        ("id,ttl,site_northing,site_easting", {"coords": "site_easting,site_northing"}),
        ("speed,pos_x,pos_y,fare", {"coords": "pos_x,pos_y"}),
    ],
)
def test_any_other_position_is_refused_with_a_guess_that_works(header: str, guess: dict) -> None:
    text = f"{header}\n1,2,3,4\n".encode()
    with pytest.raises(FileError, match="no position is plainly named") as caught:
        read(text)
    assert caught.value.guess == guess
    options = {name: v.split(",") if name == "coords" else v for name, v in guess.items()}
    assert len(read(text, **options)) == 1


@pytest.mark.parametrize(
    ("text", "a", "b"),
    [
        ("order_id,width,height,year\n1,2,3,4\n", "width", "height"),
        ("id,ttl,lat_rad,lon_rad\n1,2,3,4\n", "lat_rad", "lon_rad"),
        ("Station;Breite;Länge;Plätze\nNord;52,5;13,4;12\n", "Breite", "Länge"),
    ],
)
def test_the_order_of_two_columns_that_may_be_degrees_is_not_guessed(text, a, b) -> None:
    with pytest.raises(FileError, match="which is the longitude") as caught:
        read(text)
    assert caught.value.guess == {}
    assert caught.value.choices == [{"lon": a, "lat": b}, {"lon": b, "lat": a}]


@pytest.mark.parametrize(
    "choice", [{"coords": ["a_lat", "a_lng"]}, {"lon": "a_lat", "lat": "a_lng"}]
)
def test_a_latitude_in_the_place_of_the_longitude_is_refused(choice: dict) -> None:
    with pytest.raises(FileError, match="'a_lat' is a latitude"):
        read("a_lat,a_lng\n1,2\n", **choice)


def test_named_coords_keep_their_order_and_outrank_roles() -> None:
    assert read("lon,X,time,label\n1,2,3,a\n", ["time", "x"]) == [Event(coords=[3, 2])]


def test_unknown_coords_name_lists_the_header() -> None:
    with pytest.raises(FileError, match=r"'z' matches 0 of the columns 'x', 'y'; give --coords"):
        read("x,y\n1,2\n", ["x", "z"])


def test_a_first_column_without_a_name_is_an_index() -> None:
    assert read(",x,y\n0,1,2\n") == [Event(coords=[1, 2])]


@pytest.mark.parametrize("name", ["order_id", "orderID", "Unnamed: 0", "created_at", "Label"])
def test_column_that_is_plainly_no_coordinate_asks_a_job_for_coords(name: str) -> None:
    text = f"{name},x,y\n0,1,2\n"
    with pytest.raises(FileError, match=r"column 1 .* --coords"):
        read_dataset(text.encode())
    assert read(text) == [Event(coords=[1, 2])]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("-7", -7), ("007", "007"), ("-0", "-0"), ("0x10", "0x10"), ("NA", "NA"), ("", None)],
)
def test_ids_stay_as_typed(cell: str, value: int | str | None) -> None:
    assert [event.id for event in read(f"id,x\n{cell},1\n{2**62 + 1},1\n")] == [value, 2**62 + 1]


def test_operations_and_payloads_encode_as_the_service_reads_them() -> None:
    text = 'op,stream,id,x,payload\n,s,1,2,"{""a"":\n 1}"\nInsert,,2,3,NaN\nDELETE,,1,,\n'
    assert msgspec.json.Encoder().encode_lines(read(text)).splitlines() == [
        b'{"stream":"s","id":1,"coords":[2.0],"payload":{"a":1}}',
        b'{"id":2,"coords":[3.0],"payload":"NaN"}',
        b'{"op":"delete","id":1}',
    ]


def test_deletions_need_no_position_columns() -> None:
    assert read("op,id\ndelete,4\n") == [Event(op="delete", id=4)]


@pytest.mark.parametrize(
    ("text", "coords"),
    [
        ("x;y\n1,234;0,5", [1.234, 0.5]),
        ("x;y\n1.234;0.5", [1.234, 0.5]),
        ("x,y\n1.234,2", [1.234, 2]),
        ("x;y;z\n1.234,5;1\u00a0234,5;−2,125", [1234.5, 1234.5, -2.125]),
        ('x,y\n"1,234.5",1e3', [1234.5, 1000]),
    ],
)
def test_number_spellings_are_read_when_the_file_settles_them(
    text: str, coords: list[float]
) -> None:
    assert read(text) == [Event(coords=coords)]


def test_degrees_have_no_thousands() -> None:
    assert read("lon;lat\n2,352;48,857\n") == [Event(lon=2.352, lat=48.857)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2024-01-31 08:30:00"], ["2024-01-31T08:30:00"]),
        (["2024-01-31T08:30+01:00", "2024-01-31"], ["2024-01-31T08:30+01:00", "2024-01-31"]),
        (["2024/1/31 8:30 UTC", "01.02.2024"], ["2024-01-31T08:30Z", "2024-02-01"]),
        (["Jan 31, 2024 12:05 am", "1-Feb-2024 1:00 PM"], ["2024-01-31T00:05", "2024-02-01T13:00"]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["01/02/2024", "02/13/2024"], ["2024-01-02", "2024-02-13"]),
        (["2024/02/01", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["5/21/24 22:05", "5/2/24 1:02:03.5 PM"], ["2024-05-21T22:05", "2024-05-02T13:02:03.5"]),
        (["2024-05-01 10:05:07.123456789 -0400 EDT"], ["2024-05-01T14:05:07.123456Z"]),
        (["Wed May 01 2024 10:05:07 GMT+0200 (CEST)"], ["2024-05-01T08:05:07Z"]),
        (["Wed May 01 10:05:07 +0530 2024"], ["2024-05-01T04:35:07Z"]),
        (["7/21/62"], ["2062-07-21"]),
        (["Wed, 01 May 2024 10:05:07 GMT"], ["2024-05-01T10:05:07Z"]),
        (["Never", "12,5", "", "2024-01-31"], ["never", 12.5, None, "2024-01-31"]),
    ],
)
def test_times_become_numbers_or_iso_text(cells: list[str], values: list[object]) -> None:
    text = "x;expires_at\n" + "".join(f"1;{cell}\n" for cell in cells)
    assert [moment(event.expires_at) for event in read(text)] == list(map(moment, values))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "no table found"),
        ("1,2\n3,4\n", "line 1 holds values"),
        ("lon,lng,lat\n", "'lon' and 'lng' both give the lon"),
        ("lat,x\n", "'lat' has no 'lon'"),
        ("id,ttl\n", "no position"),
        ("x,y\n1,2\n\n3\n", r"row 4 \('3'\) has 1 cells"),
        ("Title\n\nx,y\n\n \n1,2\n3,red\n", "row 7, column 'y': 'red' .* --coords"),
        ("x,y\n1,\n", "row 2, column 'y': '' is empty"),
        ("lon,lat\n1,NaN\n", "row 2, column 'lat': 'NaN' is not a finite number"),
        ("x,expires\n1,inf\n", "'inf' is not a finite number"),
        ("x,y\n1,1e999\n", "'1e999' is not a finite number"),
        ("x;y\n1,234;5\n", "'1,234' is ambiguous"),
        ("x;y\n1.234;0,5\n", "'1.234' is ambiguous"),
        ('x,y\n"1,234",0.5\n', "'1,234' is ambiguous"),
        ("x,time\n1,01/02/2024\n", "row 2, column 'time': '01/02/2024' is ambiguous"),
        ("x,time\n1,5\n1,2024-02-30\n", "row 3, column 'time': '2024-02-30' is not a time"),
        ("x,time\n1,2024-01-31 08:30 EST\n", "names its zone by letters"),
        ("x,time\n1,08:30:00\n", "is not a time"),
        ("x,time\n1,2024-01-31 08:30 9:45\n", "is not a time"),
        ("x,time\n1,21/05/24\n", "is ambiguous"),
        ("x,time\n1,10:00 01/02/2024\n", "is ambiguous"),
        ("x,time\n1,13/02/2024\n1,02/13/2024\n", "is ambiguous"),
        ("x,day,time\n1,2024-05-01,23:50\n", "only the time of day, beside the column 'day'"),
        ("x,ttl\n1,10:00\n", "'10:00' is not a lifetime"),
        ("x,ttl\n1,1.2.3m\n", "is not a lifetime"),
        ("x,y,note\n1,2,a\n1,2,b\n1,2,5,\n", "row 4 .* has 4 cells"),
        ('geometry,id\n"LINESTRING (1 2, 3 4)",1\n', "is not a point"),
        ("geometry,id\nPOINT (500000 4649776),1\n", "not degrees, name the column with --coords"),
        ("x,op\n1,move\n", "'move' is not an operation"),
        ("id,x\n1,2\nTotal,2\n", "row 3, column 'id': 'Total' starts a row of totals"),
        ('x,group\n1,"a\n2,b\n', "row 2, column 'group': .* close its quote"),
        ("x,group\n1,é\n".encode("latin-1"), "not UTF-8"),
        (b"x,group\n" + b"1,a\n" * 5000 + b"1,\xe9\n", "not UTF-8 .*5002"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_file_is_refused_with_its_cause(source: str | bytes, message: str) -> None:
    with pytest.raises(FileError, match=message):
        read(source)


@pytest.mark.parametrize("content", [None, b"x\n1\n", gzip.compress(b"x\n1\n", mtime=0)[:-10]])
def test_missing_or_broken_gzip_is_refused(tmp_path: Path, content: bytes | None) -> None:
    path = tmp_path / "points.csv.gz"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(FileError, match="cannot read the file"):
        read(path)


def many_rows(count: int) -> bytes:
    return b"id,lon,lat\n" + b"".join(b"%d,%d.5,1\n" % (row, row) for row in range(count))


def test_large_gzip_comes_in_ordered_batches_with_progress(tmp_path: Path) -> None:
    path = tmp_path / "points.CSV.GZ"
    path.write_bytes(gzip.compress(many_rows(200_000), 0))  # so that read-ahead is a small share
    with EventFile(path) as file:
        batches = [(batch.events, file.fraction_read) for batch in file.batches()]
    assert [event.id for batch, _ in batches for event in batch] == list(range(200_000))
    assert [fraction for _, fraction in batches] == pytest.approx([0.3, 0.6, 0.9, 1], abs=0.1)


def test_error_in_a_later_batch_names_its_row() -> None:
    with pytest.raises(FileError, match="row 100003, column 'lat': 'north'"):
        read(many_rows(100_000) + b" \n1,2,north\n")


def test_quoted_line_breaks_survive_the_cut_between_batches() -> None:
    rows = read("x,group,note\r\n" + '1,"a\r\n""b""",5" pipe\r\n' * 70_000, ["x"])
    assert (len(rows), {event.group for event in rows}) == (70_000, {'a\r\n"b"'})


def test_a_quote_left_open_does_not_fill_memory() -> None:
    with pytest.raises(FileError, match="quote left open"):
        read(b'id,lon,lat\n"' + many_rows(200_000))


@pytest.mark.parametrize(
    ("cells", "ids"),
    [("7.0 7 8,00 a", [7, 7, 8, "a"]), ("7.0 7.1 7.10 7", ["7.0", "7.1", "7.10", 7])],
)
def test_whole_floats_are_integer_ids_unless_others_have_fractions(cells: str, ids: list) -> None:
    text = "id;x\n" + "".join(f"{cell};1\n" for cell in cells.split())
    assert [event.id for event in read(text)] == ids


def test_an_id_that_a_spreadsheet_has_rounded_is_refused() -> None:
    with pytest.raises(FileError, match=r"row 2, column 'id': .* has lost digits"):
        read("id,x\n1.23457E+15,1\n")


@pytest.mark.parametrize(
    ("cell", "times", "value"),
    [
        ("45322.5", "spreadsheet", "2024-01-31T12:00:00.000"),
        ("45322.5", "epoch", 45322.5),
        ("20240131", "epoch", 20240131),
        ("01/02/2024", "day-first", "2024-02-01"),
        ("01/02/2024", "month-first", "2024-01-02"),
    ],
)
def test_a_time_with_two_readings_waits_for_the_choice(
    cell: str, times: str, value: object
) -> None:
    text = f"x,time\n1,{cell}\n"
    with pytest.raises(FileError, match=f"row 2, column 'time': .* --times {times}"):
        read(text)
    assert moment(read(text, times=times)[0].timestamp) == moment(value)


def test_ticks_may_pass_through_the_range_of_day_counts() -> None:
    assert read("x,time,expires\n1,0,45322\n") == [Event(coords=[1], timestamp=0, expires_at=45322)]


@pytest.mark.parametrize(
    ("text", "choice", "time"),
    [
        ("d,t\n2024-05-02,00:10:00", {"timestamp": "d,t"}, "2024-05-02T00:10"),
        ("d,t\n2024-05-02,10", {"timestamp": "d,t"}, "2024-05-02T00:10"),
        ("d,t\n5/21/2024,130", {"timestamp": "d,t"}, "2024-05-21T01:30"),
        ("d,hour\n2024-05-02,10", {"timestamp": "d,hour"}, "2024-05-02T10:00"),
        ("d,t\n2024-05-02T00:00:00.000,2:39", {"timestamp": "d,t"}, "2024-05-02T02:39"),
        ("time\n20240502", {"time_format": "%Y%m%d"}, "2024-05-02"),
        ("time\n2024-02-05", {"time_format": "%Y-%d-%m"}, "2024-05-02"),
        ("time\n02MAY24:10", {"time_format": "%d%b%y:%H"}, "2024-05-02T10:00"),
        ("time\n21/05/24", {"times": "day-first"}, "2024-05-21"),
        ("time\n7/21/62", {}, "1962-07-21"),
    ],
)
def test_times_in_parts_or_in_a_named_format(text: str, choice: dict, time: str) -> None:
    (event,) = read("x," + text.replace("\n", "\n1,"), **choice)
    assert moment(event.timestamp) == moment(time)


def test_a_date_against_the_chosen_order_is_not_swapped() -> None:
    with pytest.raises(FileError, match="'13/02/2024' is not a time"):
        read("x,time\n1,13/02/2024\n", times="month-first")


@pytest.mark.parametrize(
    ("name", "cell", "unit"),
    [
        *(("ttl", cell, None) for cell in ("600", "10m", "PT10M", "00:10:00", "0 days 00:10:00")),
        ("ttl", "9 min 60 s", "ms"),
        ("ttl", "600000", "ms"),
        ("ttl", "600\u00a0000", "ms"),
        ("duration_ms", "600000", None),
        ("Duration (minutes)", "10", None),
        ("duration_ms", "600", "s"),
    ],
)
def test_lifetimes_of_ten_minutes(name: str, cell: str, unit: str | None) -> None:
    events = read(f"x,{name}\n1,{cell}\n2,\n", ttl_column=name, ttl_unit=unit)
    assert [event.ttl for event in events] == [600, None]


BAD_ROWS = """id,time,lon,lat,ttl
a,1,1,1,5
empty,1,,,5
half,1,1,,5
word,1,east,1,5
short,1
soon,soon,1,1,5
pole,1,1,95,5
ever,1,1,1,ever
b,2,2,2,5
Total,,,,
"""


@pytest.mark.parametrize(
    ("text", "count"),
    [(BAD_ROWS, 8), ('{"id":"a","x":1}\n{"id":\n{"id":1,"x":"?"}\n{"id":"b","x":1}', 2)],
)
def test_bad_rows_are_counted_and_left_out_on_request(text: str, count: int) -> None:
    with pytest.raises(FileError, match="--skip-bad-rows"):
        read(text)
    with EventFile(text.encode(), ColumnChoice(skip_bad_rows=True)) as file:
        assert [event.id for batch in file.batches() for event in batch.events] == ["a", "b"]
    assert file.skipped.count == count


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,time\n1,01/02/2024\n2,2024-01-01\n", "is ambiguous"),
        ("x,time\n1,soon\n", "every row is bad, such as row 2"),
        ('id,x,y\n1,1,1\n2,1,1\n"3,1,1\n4,1,1\n', "quote left open"),
    ],
)
def test_skipping_does_not_hide_a_fault_of_the_whole_file(text: str, message: str) -> None:
    with pytest.raises(FileError, match=message):
        read(text, skip_bad_rows=True)


@pytest.mark.parametrize(
    "point", ["SRID=3857;POINT(100 50)", struct.pack("<BII2d", 1, 0x20000001, 3857, 100, 50).hex()]
)
def test_projected_points_are_plain_coordinates_and_never_degrees(point: str) -> None:
    text = f"id,geometry\n1,{point}\n"
    with pytest.raises(FileError, match="SRID 3857"):
        read(text)
    assert read(text, ["geometry"])[0].coords == [100, 50]


@pytest.mark.parametrize("choice", [{"time_format": "%d/%m/%y"}, {"times": "day-first"}])
def test_an_expirys_century_follows_its_timestamp(choice: dict) -> None:
    rows = "1,31/01/24,31/12/40\n1,31/01/62,31/12/62\n1,31/01/24,31/12/99\n1,31/01/24,31/12/23\n"
    events = read(f"x,time,expires\n{rows}1,,31/12/40\n", **choice)
    assert [event.expires_at[:4] for event in events] == ["2040", "1962", "2099", "2023", "2040"]
    assert read("x,expires\n1,31/12/40\n", **choice)[0].expires_at[:4] == "2040"
