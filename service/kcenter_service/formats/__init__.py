"""Decoders, which turn Kafka records and request bodies into an event table.

Start with the decoder for the kind of input:

- `decoder` reads kcenter's own events. It uses `json`, or `arrow` and `arrow_ipc`.
- `bindings` reads a topic in another application's format. It parses each record as JSON, or with
  its schema (`framing`, `registry`, `avro`, `protobuf`). Then `binding_reader` applies the paths
  and rules of each binding, with `debezium` and `connect` for change records, and `values` makes
  the event.

Both use `keys` to read an id from a record's key. A bad record does not stop a decoder: it becomes
a row with a `Fault`, which the stream's owner rejects.
"""
