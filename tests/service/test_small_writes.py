"""Small requests that share a record of the log are still answered one by one."""

import asyncio

import httpx

from tests.harness import running_service


def post_at_once(service, bodies):
    async def post_all():
        async with httpx.AsyncClient(base_url=service.base_url, timeout=60) as client:
            return await asyncio.gather(*(client.post("s/points", json=body) for body in bodies))

    return asyncio.run(post_all())


def point(id, **more):
    return {"id": id, "lon": id % 90, "lat": 1, "ttl": 600} | more


def test_each_request_gets_its_own_outcomes_from_fewer_records(tmp_path):
    kinds = [
        (lambda n: [point(n)], (1, 0, 0)),
        (lambda n: [point(n, ttl=0), point(n + 1000)], (2, 1, 0)),
        (lambda n: [{"op": "delete", "id": -n}], (1, 0, 1)),
        (lambda n: [{"lon": n % 90, "lat": 2, "ttl": 600}], (1, 0, 0)),
    ]
    with running_service(data_dir=tmp_path) as service:
        responses = post_at_once(service, [kinds[n % 4][0](n) for n in range(80)])
        for n, body in enumerate(response.json() for response in responses):
            counts = body["accepted"], body["expired_on_arrival"], body["unmatched"]
            assert counts == kinds[n % 4][1]
        answer = service.centers("s")
        assert answer["live_points"] == 60  # so no two events without an id got the same name
        assert answer["offsets"]["0"] < 80


def test_a_bad_event_fails_its_own_request_and_no_other(tmp_path):
    bodies = [[point(n), point(n + 100, lat=91 if n % 5 == 0 else 1)] for n in range(60)]
    with running_service(data_dir=tmp_path) as service:
        for n, response in enumerate(post_at_once(service, bodies)):
            assert response.status_code == (422 if n % 5 == 0 else 200)
            assert response.json().get("row") == (1 if n % 5 == 0 else None)
        assert service.members("s").keys() == {n + m for n in range(60) if n % 5 for m in (0, 100)}
