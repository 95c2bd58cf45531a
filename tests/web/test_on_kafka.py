"""The page in Chromium, on replicas with a real broker."""

import re

import pytest
from confluent_kafka import Producer

from kcenter_service.cli import main
from tests.broker.kafka import running_broker
from tests.harness import eventually, replicas, running_service, settled
from tests.web.tab import point


@pytest.mark.usefixtures("broker")  # for its check that one can run; this test kills its own
def test_rejections_from_every_replica_and_a_broker_that_is_down(tab, tmp_path, capsys):
    tab.expected_failures = ["503", "net::ERR_"]
    names = [f"typo-{number}" for number in range(8)]
    with running_broker() as broker:
        kafka = {"kafka": broker.servers, "topic": "t", "data_dir": tmp_path, "session_timeout": 2}
        with replicas(1, **kafka) as (service,):
            with replicas(1, alongside=[service], **kafka):
                with Producer({"bootstrap.servers": broker.servers, "log_level": 0}) as producer:
                    for name in names:
                        producer.produce("t", f'{{"stream": "{name}", "id": "a"}}')
                service.publish("s", point("kept"))
                tab.open(service.url, "s")
                for name in names:
                    tab.sees("#rejected a", name)
                assert len(service.ok("GET", f"{service.url}/v1/rejected?limit=3")["rejected"]) == 3
            eventually(lambda: settled([service]))
            tab.sees("#centers", "kept")
            tab.sees("#status", "Live")
            broker.kill()
            tab.sees("#notice", re.compile(r"stale since [\d:]{8}: the broker does not answer"))
            assert tab.text("#status") == "Stale"
            assert "kept" in tab.text("#centers")
            eventually(lambda: service.centers("s")["lag"] > 1)
            assert main(["centers", "s", "--url", service.url]) == 0
            assert "s behind: the broker does not answer)" in capsys.readouterr().out
            tab.page.close()


def test_a_busy_topic_is_live_until_the_lag_grows(tab, kafka):
    lag = 0.4
    samples = []

    def with_events_under_way(route):
        sample = route.fetch().json()
        sample["answer"] |= {"catching_up": True, "lag": lag}
        route.fulfill(json=sample)
        samples.append(sample)

    with running_service(**kafka) as service:
        service.publish("s", point("a"))
        tab.page.route("**/sample?*", with_events_under_way)
        tab.open(service.url, "s")
        tab.until(lambda: len(samples) >= 2)
        assert tab.text("#status") == "Live"
        lag = 12
        tab.sees("#notice", "the service is 12 s behind its topic")
        assert tab.text("#status") == "Catching up"
        tab.page.unroute_all(behavior="wait")
        tab.page.close()
