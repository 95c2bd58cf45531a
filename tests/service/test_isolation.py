"""No stream can hurt another, and a stream that cannot go on resumes by itself."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pyarrow as pa
import pytest
from msgspec.structs import replace

from kcenter_service.config.limits import MAX_BODY_BYTES
from kcenter_service.events.records import Configure
from kcenter_service.streams import detached, partition
from kcenter_service.streams.memory import Account, Memory
from kcenter_service.streams.stream import Stream
from tests.bench import Bench, event
from tests.broker.topic import Topic, order
from tests.harness import eventually, running_service
from tests.processes import running_process
from tests.service.test_arrow import ipc
from tests.traffic import Traffic

POINT = {"coords": [1, 2], "ttl": 600}
SLOW = {"k": 10_000, "outliers": 1_000, "epsilon": 0.001}


def vectors(count, dimension, first=0, **columns):
    numbers = np.random.default_rng(first).normal(size=count * dimension)
    coords = pa.FixedSizeListArray.from_arrays(numbers, dimension)
    columns = {name: [value] * count for name, value in ({"ttl": 600} | columns).items()}
    return ipc(pa.table({"id": range(count), "coords": coords} | columns))


def burst(count, **fields):
    """Ten kilobytes each."""
    return (order(1, payload="x" * 10_000, **fields) | {"id": id} for id in range(count))


def suspension(service, stream):
    return service.get(stream).json().get("suspended")


def peak_megabytes(process):
    with open(f"/proc/{process.process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def test_a_long_answer_holds_up_no_other_stream_no_change_and_no_stop(tmp_path):
    with running_process(data_dir=tmp_path) as service, ThreadPoolExecutor(1) as pool:
        for name in ("slow", "doomed", "retuned"):
            service.ok("PUT", name, SLOW)
            assert service.post(f"{name}/points", content=vectors(30_000, 128)).is_success
        asking = pool.submit(service.get, "slow/centers")
        for id in range(20):
            service.publish("other", POINT | {"id": id})
            assert service.centers("other")["live_points"] == id + 1
        service.ok("DELETE", "doomed")
        service.ok("PUT", "retuned", {"k": 3, "outliers": 0})
        assert len(service.centers("retuned")["centers"]) == 3
        assert not asking.done()
        assert peak_megabytes(service) < 1200
        assert service.terminate() == 0
        assert asking.result().status_code == 503
        service.start()
        service.wait_until_ready()
        assert service.metric("kcenter_events_total") == 0  # the stop had its checkpoint
        assert service.centers("other")["live_points"] == 20
        assert service.ok("GET", "slow")["live_points"] == 30_000
        service.ok("DELETE", "slow")
        process = psutil.Process(service.process.pid)
        eventually(lambda: process.cpu_percent(0.5) < 20, seconds=10)


@pytest.mark.parametrize("inbox_bytes", [detached.MOST_INBOX_BYTES, 0])
def test_a_detached_stream_ends_as_any_other_also_if_it_falls_behind(log, monkeypatch, inbox_bytes):
    monkeypatch.setattr(partition, "LONG_WORK", 0)
    monkeypatch.setattr(detached, "MOST_INBOX_BYTES", inbox_bytes)
    traffic = Traffic(0)
    for _ in range(2):
        with running_service(**log) as service:
            service.ok("PUT", "s", {"clock": "event"})
            for _ in range(5):
                service.publish("s", *traffic.events(300))
                traffic.check(service, "s")
            assert any(each.detached for each in service.server.pipeline.partitions.values())
    with running_service(**log) as service:
        monkeypatch.undo()
        partitions = service.server.pipeline.partitions.values()
        eventually(lambda: not any(each.detached for each in partitions))
        service.publish("s", *traffic.events(300))
        traffic.check(service, "s")


def test_a_fault_in_one_stream_suspends_it_alone_and_it_goes_back_to_its_checkpoint(
    kafka, monkeypatch
):
    kafka["partitions"], topic, traffic = 1, Topic(kafka), Traffic(1)
    apply, mended = Stream.apply, threading.Event()

    def faulty(stream, *arguments):
        outcomes = apply(stream, *arguments)
        assert stream.name != "s" or mended.is_set()
        return outcomes

    with running_service(**kafka) as service:
        service.ok("PUT", "s", {"clock": "event"})
        service.publish("s", *traffic.events(500))
    with running_service(**kafka) as service:
        monkeypatch.setattr(Stream, "apply", faulty)
        topic.send(*traffic.events(500, stream="s"), order(1))
        assert topic.answer(service)["live_points"] == 1
        assert "met a fault" in service.problem("s/centers")
        mended.set()
        topic.answer(service, "s")
        traffic.check(service, "s")


def test_a_request_that_does_not_fit_gets_429_and_fits_once_points_have_expired(log):
    with running_service(memory_budget="4MiB", **log) as service:
        service.publish("orders", *burst(250, ttl=3))
        refusal = service.post("more/points", json=list(burst(200, stream="more")))
        assert (refusal.status_code, "memory budget" in refusal.json()["detail"]) == (429, True)
        assert service.get("more").status_code == 404
        service.publish("small", POINT)
        service.ok("DELETE", "orders/points/0")
        eventually(
            lambda: service.post("more/points", json=list(burst(200, stream="more"))).is_success
        )


def test_a_burst_past_the_budget_suspends_its_stream_alone_until_it_has_expired(kafka):
    kafka["partitions"], topic = 1, Topic(kafka)
    with running_service(memory_budget="20MiB", **kafka) as service:
        topic.send(*burst(5000, ttl=8), order("stays", lon=1), order(1, stream="other"))
        assert topic.answer(service, "other")["live_points"] == 1
        assert "memory budget is full" in service.problem("orders/centers")
        assert service.post("orders/points", json=order(1)).status_code == 429
        assert service.publish("other", order(2, stream="other"))["accepted"] == 1
        readiness = service.ok("GET", f"{service.url}/readyz")
        assert (readiness["status"], "orders is suspended" in str(readiness)) == ("degraded", True)
        assert service.metric("kcenter_suspended_streams") == 1
        assert service.metric("kcenter_memory_used_bytes") <= 20 << 20
        eventually(lambda: service.get("orders/centers").json().get("live_points") == 1)
        assert service.live_ids("orders") == {"stays"}
        assert service.ok("GET", f"{service.url}/readyz") == {"status": "ready"}


def test_a_suspended_stream_keeps_its_backlog_through_restarts_and_takes_settings(kafka):
    kafka["partitions"], topic = 1, Topic(kafka)
    kafka |= {"trim_log": True, "checkpoint_interval": 0.05}
    with running_service(memory_budget="16MiB", **kafka) as service:
        topic.send(*burst(4000))
        eventually(lambda: suspension(service, "orders"))
        assert service.ok("PUT", "orders", {"k": 3})["k"] == 3
        for id in range(10):  # so that there are enough checkpoints to trim behind
            service.publish("other", POINT | {"id": id})
            time.sleep(0.1)
    with running_service(memory_budget="16MiB", **kafka) as service:
        eventually(lambda: "memory budget is full" in service.problem("orders/centers"))
        assert service.centers("other")["live_points"] == 10
    with running_service(**kafka) as service:
        assert topic.answer(service)["live_points"] == 4000
        assert service.ok("GET", "orders")["k"] == 3


@pytest.mark.parametrize(("method", "path"), [("DELETE", "orders"), ("PUT", "orders?reset=true")])
def test_a_suspended_stream_can_be_emptied_with_its_backlog(kafka, method, path):
    topic = Topic(kafka)
    with running_service(memory_budget="16MiB", **kafka) as service:
        topic.send(*burst(4000))
        eventually(lambda: suspension(service, "orders"))
        service.ok(method, path)
        topic.send(order("new", lon=1))
        topic.answer(service)
        assert service.live_ids("orders") == {"new"}
        eventually(lambda: service.metric("kcenter_memory_used_bytes") < 1 << 20)


def test_a_renewal_in_the_backlog_of_a_suspended_stream_still_counts(kafka):
    kafka["partitions"], topic = 1, Topic(kafka)
    with running_service(memory_budget="16MiB", **kafka) as service:
        service.publish("hog", *burst(1100, stream="hog"))
        topic.send(order("renewed", lon=1, ttl=3), *burst(800))
        topic.send({"stream": "orders", "op": "renew", "id": "renewed", "ttl": 600})
        eventually(lambda: suspension(service, "orders"))
        time.sleep(6)  # until the point has expired, and the watermark has passed that
        service.ok("DELETE", "hog")
        assert topic.answer(service)["live_points"] == 801


def test_a_compact_stream_over_an_extreme_range_stays_small(tmp_path):
    places = [0, 1e-300, 1e150, *range(1, 1022)]
    with running_process(data_dir=tmp_path) as service:
        service.ok(
            "PUT", "s", {"mode": "compact", "k": 10_000, "epsilon": 0.1, "metric": "manhattan"}
        )
        before = peak_megabytes(service)
        service.publish("s", *({"coords": [x], "ttl": 600} for x in places))
        assert service.centers("s")["radius"] == 0
        assert peak_megabytes(service) - before < 90


def test_change_feeds_are_bounded_and_counted(tmp_path):
    with running_process(data_dir=tmp_path) as service:
        service.post("warm/points", content=vectors(10, 1536))
        before = peak_megabytes(service)
        for step in range(30):
            body = vectors(10, 1536, first=step)
            for name in range(8):
                service.post(f"s{name}/points", content=body).raise_for_status()
                service.centers(f"s{name}")
        time.sleep(1)
        counted = service.metric("kcenter_memory_used_bytes") / 2**20
        assert 8 < counted < 30
        assert peak_megabytes(service) - before < 1.3 * counted + 15


def test_wide_streams_with_no_live_point_take_next_to_nothing(tmp_path, clock):
    with running_service(clock, data_dir=tmp_path) as service:
        for name in range(50):
            service.post(f"s{name}/points", content=vectors(1, 1536, ttl=5)).raise_for_status()
        clock.skipped = 60
        eventually(lambda: 0 < service.metric("kcenter_memory_used_bytes") < 50 * 70_000)


def test_streams_past_the_cap_share_one_series_and_a_scrape_stays_small(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        service.publish("s", *(POINT | {"stream": f"s{name}"} for name in range(2000)))
        eventually(lambda: service.metric("kcenter_live_points") == 2000)
        assert service.metric("kcenter_live_points", stream="(other)") == 1800
        assert len(service.get(f"{service.url}/metrics").content) < 2 << 20
        service.ok("DELETE", "s1999")
        assert service.metric("kcenter_live_points") == 1999
        partition = service.server.pipeline.partitions[0]
        eventually(lambda: not partition.due())  # so nothing is done for them any more


@pytest.mark.parametrize("row", [b"{}", b"1", b"[]"])
def test_a_body_of_millions_of_tiny_rows_is_refused_before_it_is_decoded(tmp_path, row):
    body = b"[" + b",".join([row] * (MAX_BODY_BYTES // (len(row) + 1) - 9)) + b"]"
    with running_process(data_dir=tmp_path) as service:
        service.publish("s", POINT)
        before = peak_megabytes(service)
        for path in ("s/points", "s/assign"):
            response = service.post(path, content=body)
            assert (response.status_code, "split it" in response.text) == (422, True)
        assert peak_megabytes(service) - before < 190


def test_short_positions_to_assign_on_a_wide_stream_take_no_row_each(tmp_path):
    with running_process(data_dir=tmp_path) as service:
        service.post("s/points", content=vectors(3, 1536)).raise_for_status()
        before = peak_megabytes(service)
        response = service.post("s/assign", json=[[1, 2]] * 50_000)
        assert (response.status_code, "has 2 numbers" in response.text) == (422, True)
        assert peak_megabytes(service) - before < 90  # a row each would take 600


def test_a_write_counts_when_the_clock_steps_back(tmp_path, clock):
    with running_service(clock, data_dir=tmp_path) as service:
        service.publish("s", POINT | {"id": "a"})
        clock.skipped = -5
        assert service.publish("s", POINT | {"id": "a", "coords": [3, 4]})["stale"] == 0
        assert service.ok("GET", "s/points/a")["coords"] == [3, 4]


@pytest.mark.parametrize("mode", ["full", "compact"])
def test_new_points_are_seen_after_the_clock_was_an_hour_ahead(tmp_path, clock, mode):
    with running_service(clock, data_dir=tmp_path, defaults={"mode": mode}) as service:
        clock.skipped = 3600
        service.publish("s", *[POINT | {"id": "a"}] * 1500)
        service.centers("s")
        clock.skipped = 0
        counts = service.publish("s", {"id": "b", "coords": [9, 9], "ttl": 60})
        assert counts["expired_on_arrival"] == 0
        assert {center["id"] for center in service.centers("s")["centers"]} == {"a", "b"}
        clock.skipped = 61
        assert {center["id"] for center in service.centers("s")["centers"]} == {"a"}


def test_a_response_counts_the_events_that_changed_nothing(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        now = time.time()
        service.publish("s", POINT | {"id": "a", "timestamp": now})
        late = POINT | {"id": "a", "timestamp": now - 1}
        counts = service.publish(
            "s", late, {"op": "delete", "id": "b"}, {"op": "renew", "id": 1, "ttl": 5}
        )
        assert counts == {"accepted": 3, "expired_on_arrival": 0, "stale": 1, "unmatched": 2}


def test_a_stream_with_no_live_point_may_change_its_shape(log, clock):
    with running_service(clock, **log) as service:
        service.publish("s", {"coords": [1, 2, 3], "ttl": 60})
        assert service.put("s", json={"mode": "compact"}).status_code == 409
        clock.skipped = 100
        assert service.ok("PUT", "s", {"metric": "haversine"})["dimension"] is None
        service.publish("s", order(1, stream="s"))
    for checkpoint in log["data_dir"].rglob("*.checkpoint"):
        checkpoint.unlink()
    with running_service(clock, **log) as service:
        assert service.live_ids("s") == {1}


def test_a_job_ends_on_a_store_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with running_service(data_dir=tmp_path) as service:
        task = {"kind": "fair", "k": 1, "points": [[0], [1]], "groups": ["a", "a"], "time_limit": 0}
        assert service.result(service.submit(**task))["radius"] == 1
        service.ok("DELETE", job := service.submit(**task))
        assert service.ended(job)["status"] in ("cancelled", "succeeded")


def test_a_large_stream_past_its_share_leaves_small_ones_their_room():
    memory, account = Memory(100 << 20), Account()
    memory.accounts.add(account)
    account.count("large", 130 << 20)
    assert memory.has_room(10_000, held=10_000)
    assert not memory.has_room(10_000, held=130 << 20)
    with memory.reserving({"small": 10_000}):
        for name in range(10):
            account.count(str(name), 1 << 20)
        assert not memory.has_room(10_000, held=10_000)


def test_a_reset_drops_a_backlog_that_had_not_yet_made_its_stream():
    bench = Bench()
    bench.context.memory.budget = 1
    bench.feed(event("old", 1))
    assert bench.partition.suspensions()
    bench.context.memory.budget = 1 << 30
    bench.append(Configure("default", {"k": 3}, reset_before={0: 1}))
    bench.feed(event("new", 2))
    assert not bench.partition.detached
    assert (set(bench.ids()), bench.answer().settings.k) == ({"new"}, 3)


def test_a_large_first_batch_does_not_get_past_max_streams(monkeypatch):
    monkeypatch.setattr(partition, "LONG_WORK", 0)
    bench = Bench()
    bench.append(replace(bench.setup, revision=2, max_streams=1))
    bench.feed(event(1, 1), event(1, 1, stream="second"))
    assert [stream.name for stream in bench.partition.all_streams] == ["default"]


def test_another_thread_finds_a_stream_while_it_is_taken_back(monkeypatch):
    bench = Bench()
    bench.feed(event(1))
    home = bench.partition
    stream = home.find("default")
    home.detach("default", home.cursor)
    add = home.add
    with ThreadPoolExecutor(1) as pool:
        lookups = []

        def add_after_a_lookup(stream):
            lookups.append(pool.submit(home.find, "default"))
            wait(lookups, timeout=0.2)
            add(stream)

        monkeypatch.setattr(home, "add", add_after_a_lookup)
        home.tend_detached()
        assert [lookup.result() for lookup in lookups] == [stream]


def test_queries_to_a_detached_stream_do_not_start_a_thread_each(tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "LONG_WORK", 0)
    with running_service(data_dir=tmp_path) as service:
        service.publish("s", event(1))
        assert service.server.pipeline.partitions[0].detached
        threads = set()
        answer = Stream.answer
        monkeypatch.setattr(
            Stream, "answer", lambda it: threads.add(threading.current_thread()) or answer(it)
        )
        for _ in range(30):
            service.centers("s")
        assert 1 <= len(threads) < 10
