"""The service that a user would otherwise write: store each request, and recompute per query.

It checks no rules, replaces no ids and proves nothing. Its argument is a folder for its log.
"""

import sqlite3
import sys

import msgspec
import numpy as np
import uvicorn
from fastapi import FastAPI, Request

from kcenter.metrics import Metric
from kcenter_service.events.schema import Event
from loadtest.rivals import usual_solver

app = FastAPI()
decode, globe = msgspec.json.Decoder(list[Event]).decode, Metric("haversine")
state = {"k": 10, "vectors": np.empty((0, 3)), "rows": np.empty((0, 4))}
arrived: list[Event] = []  # since the last query


@app.put("/v1/streams/s")
async def configure(request: Request) -> None:
    state["k"] = (await request.json())["k"]


@app.post("/v1/streams/s/points")
async def post(request: Request) -> None:
    arrived.extend(decode(body := await request.body()))
    with database:
        database.execute("INSERT INTO log VALUES (?)", (body,))


def take_in(events: list[Event]) -> None:
    new = np.array([(event.id, event.lon, event.lat, event.expires_at) for event in events])
    rows = np.concatenate((state["rows"], new))
    vectors = np.concatenate((state["vectors"], globe.vectors(new[:, 1:3].copy())))
    live = np.flatnonzero(rows[:, 3] > events[-1].timestamp)
    state.update(rows=rows.take(live, axis=0), vectors=vectors.take(live, axis=0))


@app.get("/v1/streams/s/centers")
async def centers() -> list[list[float]]:
    if arrived:
        take_in(arrived)
        arrived.clear()
    k, vectors = state["k"], state["vectors"]
    rows = usual_solver(k)(vectors, k)
    return state["rows"][rows].tolist()


if __name__ == "__main__":
    database = sqlite3.connect(f"{sys.argv[1]}/log.sqlite")
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (b)")
    uvicorn.run(app, port=0, access_log=False)
