"""An id is one point, however its events are spread over partitions, producers and HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest
from confluent_kafka.admin import NewPartitions

from tests.broker.topic import Topic, create_topic, order
from tests.harness import eventually, replicas, running_service


def place(id, step=0):
    return {"stream": "orders", "id": id, "lon": id / 10, "lat": step, "ttl": 600}


def test_points_sent_over_http_are_deleted_by_a_producer_with_its_own_partitioner(kafka):
    topic = Topic(kafka)
    with running_service(**kafka) as service:
        service.publish("orders", *map(place, range(400)))
        topic.send(*({"stream": "orders", "id": id, "op": "delete"} for id in range(400)))
        assert topic.answer(service)["live_points"] == 0


@pytest.mark.parametrize("backlog", [False, True])
def test_ids_that_move_with_no_key_are_at_their_last_place(kafka, backlog):
    topic = Topic(kafka, **{"sticky.partitioning.linger.ms": 0})

    def move_five_times():
        for step in range(6):
            topic.send(*(place(id, step) for id in range(400)), key=None)
            time.sleep(0.002)  # records are timed to the millisecond

    with running_service(**kafka):
        pass
    if backlog:
        move_five_times()
    with running_service(**kafka) as service:
        if not backlog:
            move_five_times()
        answer = topic.answer(service)
        assert (answer["live_points"], len(topic.ends)) == (400, 4)
        assert {point["coords"][1] for point in service.members("orders").values()} == {5}


def test_deletes_and_renewals_in_a_backlog_count_whichever_partition_is_read_first(kafka):
    topic, ids = Topic(kafka), range(400)
    with running_service(**kafka):
        pass
    for shift, changes in enumerate(
        [
            [place(id) | {"ttl": 2} for id in ids],
            [{"id": id, "op": "renew", "ttl": 600} for id in ids if id % 3],
            [{"id": id, "op": "delete"} for id in ids if id % 3 == 1],
        ]
    ):
        for partition in range(4):
            own = [change for change in changes if (change["id"] + shift) % 4 == partition]
            topic.send(*own, partition=partition, headers={"stream": "orders"})
        time.sleep(0.002)
    time.sleep(2)
    with running_service(**kafka) as service:
        assert service.members("orders").keys() == {id for id in ids if id % 3 == 2}


def test_growing_the_topic_under_a_producer_keeps_every_streams_settings(kafka, broker):
    topic, done = Topic(kafka, **{"topic.metadata.refresh.interval.ms": 100}), Event()

    def produce():
        for id in count():
            if done.wait(0.01):
                return id
            topic.send({"stream": "vectors", "id": id, "coords": [1, id, 2], "ttl": 600})
            topic.send({"stream": "orders", "id": id, "lon": id / 100, "lat": 1})
        return None

    with replicas(2, **kafka) as (first, second), ThreadPoolExecutor(1) as pool:
        first.ok("PUT", "vectors", {"metric": "cosine"})
        first.ok("PUT", "orders", {"ttl": 600})
        producing = pool.submit(produce)
        try:
            broker.admin.create_partitions([NewPartitions(topic.name, 6)])[topic.name].result()
            eventually(lambda: {"4", "5"} <= topic.ends.keys())
        finally:
            done.set()
        sent = producing.result()
        for name in ("vectors", "orders"):
            assert topic.answer(second, name)["live_points"] == sent
            assert second.ok("GET", f"{name}/rejected")["rejected"] == []
        assert second.ok("GET", "vectors")["metric"] == "cosine"


@pytest.mark.parametrize("partition", [0, 3])
def test_one_event_of_another_shape_ahead_of_a_backlog_is_the_one_rejected(kafka, partition):
    topic = Topic(kafka)
    with running_service(**kafka):
        pass
    topic.send({"stream": "orders", "coords": [1, 2, 3], "ttl": 600}, partition=partition)
    topic.send(*map(place, range(1000)))
    with running_service(**kafka) as service:
        assert service.centers("orders")["live_points"] == 1000
        (rejection,) = service.ok("GET", "orders/rejected")["rejected"]
        assert (rejection["partition"], rejection["offset"]) == (partition, 0)


def test_a_stream_that_took_the_wrong_shape_is_mended_while_its_producer_runs(kafka):
    topic = Topic(kafka)
    with running_service(**kafka) as service:
        topic.send({"stream": "orders", "coords": [1, 2, 3], "ttl": 600})
        topic.answer(service)
        topic.send(order(1))
        assert topic.answer(service)["live_points"] == 1
        refusal = service.put("orders", json={"metric": "haversine"})
        assert (refusal.status_code, "?reset=true" in refusal.json()["detail"]) == (409, True)
        service.ok("PUT", "orders?reset=true", {"metric": "haversine"})
        topic.send(order(2), order(3))
        topic.answer(service)
        assert service.live_ids("orders") == {2, 3}


@pytest.mark.parametrize("version", ["1", "2"])
def test_no_header_on_the_events_topic_is_a_command(kafka, version):
    topic = Topic(kafka)
    with running_service(**kafka) as service:
        headers = {"kcenter-control": version, "kcenter-format": version}
        topic.send(order(1), partition=0)
        topic.send({"op": "delete", "stream": "orders"}, order(2), headers=headers, partition=0)
        topic.wait_for(service)
    with running_service(**kafka) as service:
        assert service.live_ids("orders") == {1, 2}


def test_an_open_transaction_delays_no_request_and_shows_as_catching_up(kafka):
    with running_service(**kafka) as service:
        topic = Topic(kafka, **{"transactional.id": kafka["topic"]})
        topic.producer.init_transactions(30)
        topic.producer.begin_transaction()
        for partition in range(4):
            topic.send(order(partition), partition=partition)
        service.publish("orders", order(10))
        eventually(lambda: service.centers("orders")["catching_up"])
        eventually(lambda: service.centers("orders")["lag"] > 1)
        assert service.live_ids("orders") == {10}
        topic.producer.commit_transaction(30)
        eventually(lambda: not service.centers("orders")["catching_up"])
        eventually(lambda: service.centers("orders")["lag"] == 0)
        assert service.live_ids("orders") == {0, 1, 2, 3, 10}


def test_a_record_from_the_future_loses_no_renewal_in_a_backlog(kafka, broker):
    create_topic(broker, kafka["topic"], 1)  # whose producers time its records
    topic, now = Topic(kafka), time.time()

    def send_at(seconds, *events):
        topic.send(*events, timestamp=int(1000 * (now + seconds)))

    send_at(-600, *(place(id) | {"ttl": 100} for id in range(400)))
    send_at(50 * 60, order(1, stream="other"))
    send_at(-550, *({"stream": "orders", "op": "renew", "id": id, "ttl": 900} for id in range(400)))
    with running_service(**kafka) as service:
        assert service.centers("orders")["live_points"] == 400


def test_a_backlog_does_not_bring_back_a_stream_that_was_deleted(kafka):
    with running_service(**kafka) as service:
        service.publish("orders", order(1))
        topic = Topic(kafka, **{"transactional.id": kafka["topic"]})
        topic.producer.init_transactions(30)
        topic.producer.begin_transaction()
        topic.send(order(2), order(3, stream="other"))
        service.ok("DELETE", "orders")
        topic.producer.commit_transaction(30)
        topic.wait_for(service)
        assert (service.get("orders").status_code, service.live_ids("other")) == (404, {3})
        (later := Topic(kafka)).send(order(4))
        later.answer(service)
        assert service.live_ids("orders") == {4}
