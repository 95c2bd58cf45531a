"""`solve` and plans through the command line and HTTP, beside the library's call.

Each stops at the default gap, or after the two seconds that a plan takes by default.
"""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow.csv

import kcenter
from kcenter_service.formats.arrow_ipc import as_arrow_stream
from loadtest.features import inputs
from loadtest.features.measure import (
    Seconds,
    command,
    compare,
    empty_stream,
    heading,
    here,
    in_server,
)
from loadtest.service import Server, run_job, serving, url_of

LIMIT_S = 2
QUESTIONS = {"k = 5": ("k", 5), "within 500 km": ("radius", 500_000)}
FLAGS = {"k": "-k", "radius": "--radius"}


def library_seconds(option: str, value: int, count: int) -> float:
    options = {option: value, "metric": "haversine", "time_limit": LIMIT_S}
    return here(partial(kcenter.solve, inputs.places(count), **options))


def solve(server: Server, folder: str, option: str, value: int, count: int) -> Seconds:
    process, client = server
    path = Path(folder, "places.csv")
    pyarrow.csv.write_csv(inputs.place_table(count), path)
    query = f"kind=solve&{option}={value}&time_limit={LIMIT_S}"
    return {
        "Baseline": library_seconds(option, value, count),
        "Command": command("solve", path, FLAGS[option], value, "--time-limit", LIMIT_S),
        "HTTP": in_server(process, partial(run_job, client, query, path.read_bytes())),
    }


def plan(server: Server, option: str, value: int, count: int) -> Seconds:
    process, client = server
    empty_stream(client, ttl=3600)
    client.post("s/points", content=as_arrow_stream(inputs.place_table(count))).raise_for_status()
    words = "plan", "s", FLAGS[option], value, "--url", url_of(client)
    return {
        "Baseline": library_seconds(option, value, count),
        "Command": command(*words, server=process),
        "HTTP": in_server(
            process, lambda: client.get(f"s/plan?{option}={value}").raise_for_status()
        ),
    }


def main() -> None:
    heading("Solving {:,} and {:,} places".format(*inputs.SIZES), "Command", "HTTP")
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        parts = {"`solve`": partial(solve, server, folder), "Plan": partial(plan, server)}
        for part, measure in parts.items():
            for name, question in QUESTIONS.items():
                asked = partial(measure, *question)
                compare(f"{part}, {name}", "`kcenter.solve`", asked, inputs.SIZES)
