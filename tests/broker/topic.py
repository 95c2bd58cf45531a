"""A test's topic, through somebody else's client."""

import json

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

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
        """Until every partition that it owns has all that was sent.

        A stream that was asked just before may still repeat that answer, so use `answer` for it.
        """

        def has_all(partition):
            offsets = partition.cursor.offsets(self.name)
            return all(offsets.get(int(p), 0) >= end for p, end in self.ends.items())

        eventually(lambda: all(map(has_all, list(service.server.pipeline.partitions.values()))))

    def is_covered(self, service, stream):
        """Whether the stream's answer, from any replica, has all that was sent."""
        offsets = service.get(f"{stream}/centers").json().get("offsets", {})
        return all(offsets.get(p, 0) >= end for p, end in self.ends.items())

    def answer(self, service, stream="orders"):
        eventually(lambda: self.is_covered(service, stream))
        return service.centers(stream)

    def rejected(self):
        consumer = Consumer({"bootstrap.servers": self._servers, "group.id": "test"})
        partition = TopicPartition(f"{self.name}.rejected", 0, 0)
        _, end = consumer.get_watermark_offsets(partition, 10)
        consumer.assign([partition])
        messages = consumer.consume(end, 10) if end else []
        consumer.close()
        return messages


def create_topic(broker, name, partitions, **config):
    """It waits for an earlier one with the name to be gone."""
    config = {key.replace("_", "."): str(value) for key, value in config.items()}
    topic = NewTopic(name, partitions, config=config)
    eventually(lambda: broker.admin.create_topics([topic])[name].exception() is None)


def delete_records(broker, name, partition, before):
    """-1 stands for the end."""
    (done,) = broker.admin.delete_records([TopicPartition(name, partition, before)]).values()
    done.result()


def order(id, **fields):
    return {"stream": "orders", "id": id, "lon": id, "lat": 40, "ttl": 600} | fields
