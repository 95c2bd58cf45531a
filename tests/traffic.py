"""Seeded inserts, moves, renewals and deletes, and the live points that they should leave."""

import random


class Traffic:
    """On the event clock. It shares no code with the service."""

    def __init__(self, seed, ids=400):
        self._random, self._ids = random.Random(seed), ids
        self.now = 1000
        self._points = {}

    def _event(self):
        self.now += 1
        number, kind = self._random.randrange(self._ids), self._random.random()
        id, expiry = number if number % 2 else f"p{number}", self.now + self._random.randrange(600)
        event, was = {"id": id, "timestamp": self.now}, self._points.pop(id, None)
        if kind < 0.1:
            return event | {"op": "delete"}
        if kind < 0.3:
            if was and was["expires_at"] > self.now:
                self._points[id] = was | {"expires_at": expiry}
            return event | {"op": "renew", "expires_at": expiry}
        point = {"coords": [self._random.uniform(0, 100) for _ in range(2)], "expires_at": expiry}
        self._points[id] = point | {"group": number % 3, "payload": {"at": self.now}}
        return event | self._points[id]

    def events(self, count, **fields):
        return [self._event() | fields for _ in range(count)]

    @property
    def live(self):
        return {id: p for id, p in self._points.items() if p["expires_at"] > self.now}

    def check(self, service, stream):
        fields = "coords", "expires_at", "group", "payload"
        found = {id: {f: p[f] for f in fields} for id, p in service.members(stream).items()}
        assert found == self.live
        assert len(found) > 50
