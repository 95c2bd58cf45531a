"""Keys, changes to tables and values, as their producers write them."""

import base64
import json
import math
import random
import struct

import pytest
from pydantic import ValidationError

from kcenter_service.config.bindings import fingerprint
from kcenter_service.config.server import Settings
from tests.bench import T0, Bench, event, record
from tests.bound import FIELDS, binding, deleted, read

ROW = {"id": 1, "lon": 12.5, "lat": 41.9, "city": "Rome"}
ENVELOPE = {"type": "struct", "fields": [{"type": "int32", "field": "id"}], "name": "orders.Key"}
KEYS = [
    (b"o7", "o7"),
    (b"007", "007"),
    (b"1.50", "1.50"),
    (b"1234", "1234"),
    ("città 1".encode(), "città 1"),
    (b"{6F9619FF-8B86}", "{6F9619FF-8B86}"),
    (b'"o7"', "o7"),
    (b'"caf\\u00e9"', "café"),
    (b'{"id": 7}', 7),
    (b'{\n  "order_id": "o7"\n}', "o7"),
    (b'{"tenant": 3, "id": 7}', 7),
    (json.dumps({"schema": ENVELOPE, "payload": {"id": 7}}).encode(), 7),
    (b'{"schema": {"type": "string"}, "payload": "o7"}', "o7"),
    (b'{"schema": null, "payload": 7}', 7),
    (b'{"id": 100000000000000000000000}', 10**23),
    (b"Struct{id=7}", "7"),
    (b"Struct{city=Rome, Italy,id=7}", "7"),
    *((struct.pack(">i", n), n) for n in (0, 7, 200, -1, 70_000, 2**24 + 1)),
    *((struct.pack(">q", n), n) for n in (0, 7, 200, -1, 2**24 + 1, 1_800_000_000_000)),
]


def change(op, before=None, after=None, key=b'{"id":1}'):
    return record({"op": op, "before": before, "after": after, "source": {}}, key=key)


@pytest.mark.parametrize(("key", "id"), KEYS)
def test_a_tombstone_deletes_the_id_in_its_key_on_any_topic(key, id):
    assert read(record(None, key=key)) == [deleted(id)]
    bench = Bench()
    assert not bench.feed(event(id, 1), event("other", 2), record(None, key=key))
    assert bench.ids() == {"other"}


@pytest.mark.parametrize("key", [key for key, _ in KEYS] + [b'{"a": 1, "b": 2}'])
def test_a_point_that_took_its_key_as_its_id_goes_with_that_key(key):
    fields = {"lon": "lon", "lat": "lat"}
    inserted, gone = read(
        *(record(v, key=key) for v in (ROW, None)), id_from_key=True, fields=fields
    )
    assert gone == deleted(inserted["id"])
    bench = Bench(id_from_key=True)
    bench.feed(record(event(None, 1), key=key), event("other", 2))
    assert len(bench.ids()) == 2
    assert not bench.feed(record(None, key=key))
    assert bench.ids() == {"other"}


def test_id_from_key_keeps_the_text_that_stored_points_have_unless_a_path_is_given():
    keyed = {"id_from_key": True, "fields": {"lon": "lon", "lat": "lat"}}
    assert read(record(ROW, key=b'{"id": 7}'), **keyed)[0]["id"] == '{"id": 7}'
    assert read(record(ROW, key=b'{"id": 7}'), key="id", **keyed)[0]["id"] == 7
    assert read(record(ROW, key=b'"o7"'), key=".", **keyed)[0]["id"] == "o7"


@pytest.mark.parametrize(
    ("key", "options", "id"),
    [
        (b'{"id": 1, "order": {"no": 7}}', {"key": "order.no"}, 7),
        (b"abcd", {"key_format": "int"}, 0x61626364),
        (b"abcdefgh", {"key_format": "long"}, 0x6162636465666768),
        (b'"o7"', {"key_format": "text"}, '"o7"'),
    ],
)
def test_a_binding_can_say_how_to_read_its_keys(key, options, id):
    assert read(record(None, key=key), **options) == [deleted(id)]


@pytest.mark.parametrize(
    ("key", "options", "complaint"),
    [
        (None, {}, "has no key"),
        (b'{"a": 1, "b": 2}', {}, "set key to the path of the id"),
        (b'{"a": 1}', {"key": "b"}, "no text or integer at b"),
        (b"\xff" * 16, {}, "not UTF-8"),
        (b"\0\0\0\0\1\2", {}, "Schema Registry's wire format; set schema_registry"),
        (b"7", {"key_format": "long"}, "no Java long"),
        (b'{"serial": 1}', {"format": "debezium"}, "has no field id"),
    ],
)
def test_a_tombstone_whose_key_gives_no_id_is_rejected(key, options, complaint):
    assert complaint in read(record(None, key=key), **options)[0]
    if not options:
        assert len(Bench().feed(record(None, key=key))) == 1


@pytest.mark.parametrize("rules", [[], ["payload.op = d"]])
@pytest.mark.parametrize("before", [{"id": 1}, None])
def test_paths_into_debeziums_envelope_get_its_deletes(rules, before):
    value = {"schema": {}, "payload": {"op": "d", "before": before, "after": None, "source": {}}}
    fields = {name: f"payload.after.{name}" for name in FIELDS}
    assert read(record(value, key=b'{"id":1}'), fields=fields, delete_when=rules) == [deleted(1)]


def test_a_delete_without_an_id_does_not_take_a_key_that_names_something_else():
    (fault,) = read(record({"gone": True}, key=b"7"), delete_when="gone = true")
    assert "the key has no field id" in fault
    assert read(record({"gone": True}, key=b"7"), delete_when="gone = true", key=".") == [
        deleted("7")
    ]


def test_a_row_that_no_longer_qualifies_leaves_the_stream():
    table = {"format": "debezium", "only_when": "city = Rome"}
    milan = ROW | {"city": "Milan"}
    assert [each["id"] for each in read(change("u", after=ROW), **table)] == [1]
    assert read(change("c", after=milan), change("m"), **table) == []
    assert read(change("u", after=milan), **table) == [deleted(1)]
    gone, fault = read(change("u", after=ROW | {"lon": "east"}), **table)
    assert (gone, fault[:4]) == (deleted(1), "lon:")
    assert read(record(ROW | {"__deleted": "true"}), **table) == [deleted(1)]
    assert "truncated" in read(change("t"), **table)[0]


@pytest.mark.parametrize(
    ("before", "after", "fields"),
    [
        (None, ROW | {"lon": None}, FIELDS),
        (None, ROW | {"made": T0 - 60}, FIELDS | {"timestamp": "made"}),
        (ROW, ROW | {"id": 2}, FIELDS),
    ],
)
def test_an_update_that_might_not_replace_its_point_deletes_it_first(before, after, fields):
    gone, _ = read(change("u", before, after), format="debezium", fields=fields)
    assert gone == deleted(1)


@pytest.mark.parametrize(
    "bad",
    [
        {"lat": 999},
        {"lon": -200},
        {"lat": "NaN"},
        {"due": "soon"},
        {"due": "2027-02-01T00:00:00"},
        {"life": -1},
        {"city": "x" * 5_000},
    ],
    ids=lambda bad: str(bad)[:30],
)
def test_an_update_deletes_its_point_only_if_it_is_rejected(bad):
    fields = FIELDS | {"expires_at": "due", "ttl": "life", "group": "city"}
    table = {"format": "debezium", "fields": fields}
    good, rejected = change("u", after=ROW), change("u", after=ROW | bad)
    gone, fault = read(rejected, **table)
    assert gone == deleted(1)
    assert isinstance(fault, str)
    (moved,) = read(good, **table)
    assert read(good, rejected, good, **table) == [moved, gone, fault, moved]


def test_an_update_is_checked_against_bounds_and_a_known_shape():
    update = change("u", after=ROW | {"v": [1, 2, 3]})
    assert len(read(update, format="debezium", bounds=[0, 0, 50, 50])) == 1
    assert read(update, format="debezium", bounds=[0, 0, 5, 5])[0] == deleted(1)
    table = {"format": "debezium", "fields": {"id": "id", "coords": "v"}, "metric": "euclidean"}
    assert len(read(update, dimension=3, **table)) == 1
    assert read(update, dimension=2, **table)[0] == deleted(1)
    assert read(update, **table)[0] == deleted(1)


def test_a_primary_key_of_several_columns_is_one_id():
    records = change("c", after=ROW, key=b'{"b":2,"a":1}'), change("d", key=b'{"b":2,"a":1}')
    inserted, gone = read(*records, format="debezium", fields={"lon": "lon", "lat": "lat"})
    assert inserted["id"] == gone["delete"] == '{"a":1,"b":2}'


def test_what_only_a_schema_could_tell_is_rejected_with_advice():
    table = {"format": "debezium", "fields": FIELDS | {"expires_at": "due"}}
    assert "decimal.handling.mode" in read(change("c", after=ROW | {"lon": "AL6VEA=="}), **table)[0]
    assert "may count days" in read(change("c", after=ROW | {"due": 20_900}), **table)[0]
    table["fields"] = FIELDS | {"ttl": "life"}
    lasting = change("c", after=ROW | {"life": 600_000_000})
    assert "may count microseconds" in read(lasting, **table)[0]
    assert read(lasting, time_unit="s", **table)[0]["until"] == T0 + 600_000_000


@pytest.mark.parametrize(
    ("wkb", "srid", "is_read"),
    [
        (struct.pack("<BII2d", 1, 0x20000001, 4326, 12.5, 41.9), 4326, True),
        (struct.pack(">BI3d", 0, 1001, 12.5, 41.9, 20), None, True),
        (struct.pack("<BII2d", 1, 0x20000001, 3857, 12.5, 41.9), 3857, False),
        (struct.pack("<BII4d", 1, 2, 2, 12.5, 41.9, 13, 42), 4326, False),
    ],
)
def test_a_postgis_point_in_degrees_is_geojson(wkb, srid, is_read):
    schema = {"fields": [{"field": "place", "name": "io.debezium.data.geometry.Geometry"}]}
    row = {"id": 1, "place": {"wkb": base64.b64encode(wkb).decode(), "srid": srid}}
    value = {"schema": schema, "payload": row}
    found = read(record(value), format="debezium", fields={"id": "id", "geojson": "place"})[-1]
    assert found["at"] == [12.5, 41.9] if is_read else "not a GeoJSON Point" in found


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1800000060", T0 + 60),
        ("1800000060.5", T0 + 60.5),
        ("1800000060000", T0 + 60),
        ("1.80000006E9", T0 + 60),
        ("2027-01-15T08:01:00Z", T0 + 60),
        ("2027-01-16Z", T0 + 16 * 3600),
        ("infinity", math.inf),
        ("20270131", None),
        ("20270131093000", None),
    ],
)
def test_numbers_and_times_may_be_in_quotes(text, seconds):
    value = {"id": 1, "v": ["12.5", "-4e1"], "due": text}
    (found,) = read(record(value), fields={"id": "id", "coords": "v", "expires_at": "due"})
    if seconds is None:
        assert "is not ISO 8601" in found
    else:
        assert (found["at"], found["until"]) == ([12.5, -40], seconds)


def test_a_streams_name_comes_from_fields_and_a_bad_one_is_rejected():
    values = [ROW | {"city": city} for city in ("Rome", 7, "New York", "../x", "", None, {}, True)]
    first, second, *faults = read(*map(record, values), stream="in-{city}")
    assert (first["stream"], second["stream"]) == ("in-Rome", "in-7")
    assert all(fault.startswith("stream: ") for fault in faults)
    assert "'in-New York' must be a letter" in faults[0]


def test_a_delete_goes_to_the_whole_family_unless_its_stream_is_known():
    tombstones = record(None, key=b"1"), record(None, key=b'{"id": 1, "city": "Rome"}')
    assert read(*tombstones, stream="in-{city}") == [deleted("1", "in-"), deleted(1, "in-Rome")]
    table = {"stream": "in-{city}", "format": "debezium"}
    milan = ROW | {"city": "Milan"}
    assert read(change("u", None, milan), **table)[0] == deleted(1, "in-")
    assert read(change("u", ROW, milan), **table)[0] == deleted(1, "in-Rome")
    assert len(read(change("u", milan, milan), **table)) == 1


@pytest.mark.parametrize(
    ("streams", "complaint"),
    [
        (["{city}"], "must begin with text"),
        (["in-{city"], "must be a letter"),
        (["in-{city}", "in-rome"], "takes every name that begins with in-"),
        (["in-{city}-a", "in-{city}-b"], "takes every name that begins with in-"),
    ],
)
def test_names_that_cannot_work_are_refused(streams, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings(kafka="any", bindings=[binding(stream=stream) for stream in streams])


def test_bindings_keep_the_fingerprints_that_release_0_3_stored():
    rich = {
        "k": 20,
        "only_when": "order.city = Rome",
        "delete_when": ["order.status = cancelled"],
        "timezone": "Europe/Rome",
        "fields": {"id": "after.id", "lon": ["geo.lon"], "lat": "stops.0.lat", "payload": "."},
    }
    compact = {"mode": "compact", "k": 5, "id_from_key": True, "clock": "event", "ttl": None}
    bindings = [
        binding(ttl=900, fields={"id": "order.id", "geojson": "pickup"}),
        binding(ttl=900, **rich),
        binding(**compact, fields={"coords": "v", "expires_at": "due"}),
    ]
    stored = ["29c7cf3d0d66", "3c270fd722b2", "e405e1869325"]
    assert [fingerprint([each]) for each in bindings] == stored
    changes = {}, {"format": "debezium"}, {"key": "id"}, {"key_format": "long"}
    assert len({fingerprint([binding(**each)]) for each in changes}) == len(changes)


@pytest.mark.parametrize("format", ["plain", "debezium"])
def test_no_record_makes_the_decoder_fail(format):
    rng = random.Random(0)
    names = ["io.debezium.time.Date", "io.debezium.data.geometry.Point", "io.debezium.data.Json"]
    names += ["org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal"]
    atoms = [None, True, 0, -1, 10**30, 1e308, "", "AA==", "d", "u", "id", "lon", *names]
    groups = [
        ["schema", "payload"],
        ["op", "source", "before", "after"],
        ["id", "lon", "lat", "city"],
        ["name", "field", "fields", "items", "parameters"],
        ["scale", "value", "wkb"],
    ]

    def junk(depth=0):
        if rng.random() < 0.25 * depth:
            return rng.choice(atoms)
        if rng.random() < 0.15:
            return [junk(depth + 1)]
        return {name: junk(depth + 1) for name in rng.choice(groups)}

    records = [record(junk(), key=json.dumps(junk()).encode()) for _ in range(1_500)]
    records += [record(None, key=each.key) for each in records]
    records += [record(None, key=b'{"a":' * depth + b"1" + b"}" * depth) for depth in (900, 9_000)]
    found = read(*records, format=format, stream="in-{city}", id_from_key=True)
    assert len(found) >= len(records)


@pytest.mark.parametrize("depth", [3_000, 30_000, 400_000])
@pytest.mark.parametrize("format", ["plain", "debezium"])
@pytest.mark.parametrize("field", ["id", "lon", "note"])
def test_deep_nesting_is_a_rejection_whether_or_not_the_decoder_can_take_it(depth, format, field):
    deep = "[" * depth + "]" * depth
    row = json.dumps(ROW | {field: "DEEP"}).replace('"DEEP"', deep)
    records = record(row.encode()), record(None, key=f'{{"id": {deep}}}'.encode())
    results = read(*records, format=format, fields=FIELDS | {"payload": "."})
    assert [type(result) for result in results[-2:]] == [str, str]
