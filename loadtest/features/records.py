"""The same orders on a bound topic in each format, beside that format's usual reader alone.

The reader has the records in memory. The service fetches them and applies them, so plain JSON
shows what that adds. A backlog that is too short to time is sent again, and replaces its points.
"""

import base64
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import fastavro
import msgspec
import shapely
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from loadtest.backlog import reading_seconds
from loadtest.features import inputs
from loadtest.features.measure import Seconds, compare, heading, here, mean_seconds
from loadtest.service import Server, serving_kafka
from tests.broker.kafka import running_broker
from tests.broker.topic import create_topic
from tests.registry import Registry, avro_record, running_registry

SIZES = (2_000, 50_000)
TYPES = {"id": "string", "status": "string", "lon": "double", "lat": "double"}
BINDING = """
[[bindings]]
topic = "{topic}"
stream = "{topic}"
ttl = 3600
delete_when = "status = cancelled"
{settings}
"""
LON_LAT = 'fields = {id = "id", lon = "lon", lat = "lat"}'
DEBEZIUM = 'format = "debezium"\n'

Order = dict[str, Any]


class Format(NamedTuple):
    """How an order is written, what would usually read it, and its binding's settings."""

    write: Callable[[Order], bytes]
    reader: str = "msgspec"
    read: Callable[[bytes], object] = msgspec.json.decode
    settings: str = LON_LAT


def avro(registry: Registry) -> Format:
    schema = avro_record("Order", **TYPES)
    parsed = fastavro.parse_schema(schema)

    def read(value: bytes) -> object:
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), parsed)  # after the schema's id

    return Format(registry.avro(schema, "avro"), "fastavro", read)


def protobuf(registry: Registry) -> Format:
    fields = " ".join(
        f'field {{name: "{name}" number: {number} type: TYPE_{type.upper()}}}'
        for number, (name, type) in enumerate(TYPES.items(), 1)
    )
    file = f'name: "order.proto" syntax: "proto3" message_type {{name: "Order" {fields}}}'
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(file, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    serialize = ProtobufSerializer(message, registry.client())
    context = SerializationContext("protobuf", "value")
    return Format(
        lambda order: serialize(message(**order), context),
        "protobuf",
        lambda value: message.FromString(value[6:]),  # after the ids of the schema and the message
    )


def _struct(types: dict[str, str | dict], **more: str) -> dict:
    """A Connect schema. A field's type is a name, or a schema of its own."""
    fields = [
        (type if isinstance(type, dict) else {"type": type}) | {"field": name}
        for name, type in types.items()
    ]
    return {"type": "struct", "fields": fields, **more}


def _envelope(row: Order) -> dict:
    return {"before": None, "after": row, "source": {"table": "orders"}, "op": "c"}


def connect() -> Format:
    """Bare rows with their schemas, which the format `debezium` reads too."""
    schema = _struct(TYPES)
    return Format(
        lambda order: msgspec.json.encode({"schema": schema, "payload": order}),
        settings=DEBEZIUM + LON_LAT,
    )


def debezium() -> Format:
    return Format(lambda order: msgspec.json.encode(_envelope(order)), settings=DEBEZIUM + LON_LAT)


def postgis() -> Format:
    geometry = _struct({"wkb": "bytes", "srid": "int32"}, name="io.debezium.data.geometry.Geometry")
    row = _struct({"id": "string", "status": "string", "place": geometry})
    source = _struct({"table": "string"})
    schema = _struct({"before": row, "after": row, "source": source, "op": "string"})

    def write(order: Order) -> bytes:
        place = {"wkb": shapely.Point(order["lon"], order["lat"]).wkb, "srid": 4326}
        after = {"id": order["id"], "status": order["status"], "place": place}
        return msgspec.json.encode({"schema": schema, "payload": _envelope(after)})

    def read(value: bytes) -> object:
        place = msgspec.json.decode(value)["payload"]["after"]["place"]
        return shapely.from_wkb(base64.b64decode(place["wkb"]))

    settings = DEBEZIUM + 'fields = {id = "id", geojson = "place"}'
    return Format(write, "msgspec, shapely", read, settings)


def measure(server: Server, servers: str, topic: str, format: Format, count: int) -> Seconds:
    records = []
    for number, (lon, lat) in enumerate(inputs.places(count).tolist()):
        order = {"id": f"order-{number}", "status": "new", "lon": lon, "lat": lat}
        records.append({"key": order["id"], "value": format.write(order)})

    def read() -> None:
        for record in records:
            format.read(record["value"])

    ours = mean_seconds(partial(reading_seconds, server, topic, servers, topic, records))
    assert server[1].get(f"{topic}/centers").json()["live_points"] == count
    return {"Baseline": here(read), "Kafka": ours}


def main() -> None:
    heading("Backlogs of {:,} and {:,} orders".format(*SIZES), "Bound topic")
    with (
        running_broker() as broker,
        running_registry() as registry,
        tempfile.TemporaryDirectory() as folder,
    ):
        formats = {
            "JSON": Format(msgspec.json.encode),
            "Avro": avro(registry),
            "Protobuf": protobuf(registry),
            "Connect JSON": connect(),
            "Debezium": debezium(),
            "Debezium with PostGIS (WKB)": postgis(),
        }
        topics = {name: f"orders-{number}" for number, name in enumerate(formats)}
        text = f'schema_registry = "{registry.url}"\n'
        for name, topic in topics.items():
            create_topic(broker, topic, 4)
            text += BINDING.format(topic=topic, settings=formats[name].settings)
        config = Path(folder, "kcenter.toml")
        config.write_text(text)
        with serving_kafka(broker.servers, "records", "--config", str(config)) as server:
            for name, format in formats.items():
                measured = partial(measure, server, broker.servers, topics[name], format)
                compare(name, format.reader, measured, SIZES)
