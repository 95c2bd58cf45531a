"""`kcenter centers`."""

import argparse
import sys
from contextlib import closing
from typing import Any

from kcenter_service.cli.client import StreamClient
from kcenter_service.cli.tables import moment, summary, table

_MOST_LAG_S = 1  # on a busy topic, some events are always under way


def _delay(client: StreamClient, answer: dict[str, Any]) -> str:
    if answer["lag"] <= _MOST_LAG_S:
        return ""
    cause = client.request("GET", "/sample?limit=1").json()["problem"] or "still catching up"
    return f" ({answer['lag']:.0f} s behind: {cause})"


def run(arguments: argparse.Namespace) -> None:
    with closing(StreamClient(arguments.url, arguments.stream)) as client:
        response = client.ask(f"/centers?effort={arguments.effort:f}")
        if arguments.json:
            sys.stdout.buffer.write(response.content + b"\n")
            return
        answer = response.json()
        metric = client.request("GET").json()["metric"]
        delay = _delay(client, answer)
    if answer["centers"] or answer["fixed"]:
        print(table(answer), end="\n\n")
    as_of = "" if answer["as_of"] is None else f"As of {moment(answer['as_of'])}: "
    print(as_of + summary(answer, metric) + delay)
