"""A test's topic, through somebody else's client."""

import json

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.harness import eventually


class Topic:
    def __init__(self, kafka, **config):
        self._servers, self.name = kafka["kafka"], kafka["topic"]
        self.producer = Producer({"bootstrap.servers": self._servers, **config})
        self.ends = {}

    def _delivered(self, error, message):
        assert error is None
        self.ends[str(message.partition())] = message.offset() + 1

    def send(self, *events, **options):
        for event in events:
            value = event if isinstance(event, bytes | None) else json.dumps(event)
            key = {"key": str(event["id"])} if isinstance(event, dict) and "id" in event else {}
            self.producer.produce(self.name, value, on_delivery=self._delivered, **key | options)
        assert self.producer.flush(30) == 0

    def wait_for(self, service):
        """Until every partition that it owns has all that was sent."""

        def has_all(partition):
            offsets = partition.cursor.offsets(self.name)
            return all(offsets.get(int(p), 0) >= end for p, end in self.ends.items())

        eventually(lambda: all(map(has_all, list(service.server.pipeline.partitions.values()))))

    def rejected(self):
        consumer = Consumer({"bootstrap.servers": self._servers, "group.id": "test"})
        partition = TopicPartition(f"{self.name}.rejected", 0, 0)
        _, end = consumer.get_watermark_offsets(partition, 10)
        consumer.assign([partition])
        messages = consumer.consume(end, 10) if end else []
        consumer.close()
        return messages


def order(id, **fields):
    return {"stream": "orders", "id": id, "lon": id, "lat": 40, "ttl": 600} | fields
