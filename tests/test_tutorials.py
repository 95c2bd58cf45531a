"""The README and the tutorials work as written, and what their text claims is true."""

import re

import httpx

from tests.harness import eventually
from tests.reader import following, is_excerpt, metres

TARGET_M = 4000


def live_points(url, stream):
    return httpx.get(f"{url}/v1/streams/{stream}").json().get("live_points")


def worst_radius_and_travel(replay):
    return metres(re.search(r"worst .*\nTravel: .*", replay)[0])


def test_the_readme_starts_the_demo(tmp_path):
    with following("README.md", tmp_path) as reader:
        demo = reader.start()
        demo.wait_for(
            f"Watch them at {reader.url}/#orders\nslot size coords\n… live points, radius …"
        )
        assert "<html" in httpx.get(reader.url).text
        assert live_points(reader.url, "orders")
        demo.press_ctrl_c()
        assert reader.pass_over().startswith("make test ")  # which is what runs this


def test_the_tutorial_leads_from_a_history_to_kafka(tmp_path, broker):
    kafka_port = broker.servers.rpartition(":")[2]
    with following("docs/tutorial.md", tmp_path, kafka_port=kafka_port) as reader:
        reader.run()  # install
        reader.run()  # make a history
        assert "(8 hours)" in reader.run()  # replay it

        service = reader.start()
        plan = reader.run()
        _, bound_for_eight = metres(re.search(r"^8 .*", plan, re.MULTILINE)[0])
        radius_for_nine, _ = metres(re.search(r"^9 .*", plan, re.MULTILINE)[0])
        assert radius_for_nine < TARGET_M < bound_for_eight

        worst_on_orders, travel_on_orders = worst_radius_and_travel(reader.run())
        worst_on_sites, travel_on_sites = worst_radius_and_travel(reader.run())
        assert max(worst_on_orders, worst_on_sites) < TARGET_M
        assert 0.5 < travel_on_sites / travel_on_orders < 0.6

        assert reader.pass_over() == "make broker\n"  # the fixture is that broker, on a free port
        service.press_ctrl_c()
        reader.start()  # the service on Kafka
        reader.start()  # the producer

        assert "<html" in httpx.get(re.search(r"<(http.*#live)>", reader.text)[1]).text
        eventually(lambda: live_points(reader.url, "live"), seconds=60)
        reader.run()  # the centres
        reader.start()  # the change feed
        assert "kcenter.events" in broker.admin.list_topics(timeout=60).topics


def test_the_embeddings_tutorial_finds_every_topic(tmp_path):
    with following("docs/embeddings.md", tmp_path) as reader:
        topics = re.findall(r"^\d +article-.* (\w+)$", reader.run(), re.MULTILINE)
        assert len(topics) == len(set(topics)) == 8
        service = reader.start()
        reader.run()  # the plan
        reader.run()  # the nearest centre
        service.press_ctrl_c()


def test_an_excerpt_must_agree_with_the_output():
    printed = "k  radius\n8  4,063 m  fine\n9  3,757 m  fine\n"
    assert is_excerpt("k radius\n9 3,760 m …", printed)
    for wrong in ("9 3,900 m …", "7 3,757 m …", "9 3,757 m", "9 …\n8 …"):
        assert not is_excerpt(wrong, printed)
