"""CPU time of a call, a command or a request, and the table that sets them beside a baseline."""

import contextlib
import io
import time
from collections.abc import Callable, Iterable

import httpx
import psutil

from kcenter_service import cli
from loadtest.report import row, table
from loadtest.service import cpu_seconds

LEAST_S = 0.2  # another process's CPU clock ticks every 10 ms

Job = Callable[[], object]
Seconds = dict[str, float]  # by column: "Baseline", or an interface


def mean_seconds(run: Callable[[], float]) -> float:
    """Repeats a run, which returns its own seconds, until the clock can resolve their sum."""
    total, runs = 0.0, 0
    while total < LEAST_S:
        total += run()
        runs += 1
    return total / runs


def _timed(job: Job, clock: Callable[[], float], prepare: Job) -> float:
    def run() -> float:
        prepare()
        started = clock()
        job()
        return clock() - started

    return mean_seconds(run)


def here(job: Job) -> float:
    return _timed(job, time.process_time, lambda: None)


def _with_workers(server: psutil.Process) -> float:
    """Includes the processes that it has started, whether they have ended or not."""
    seconds = 0.0
    for process in [server, *server.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def in_server(server: psutil.Process, job: Job, prepare: Job = lambda: None) -> float:
    return _timed(job, lambda: _with_workers(server), prepare)


def command(
    *words: object, server: psutil.Process | None = None, prepare: Job = lambda: None
) -> float:
    """Runs in this process, so imports are left out. The server that it calls is counted too."""

    def job() -> None:
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = cli.main(list(map(str, words)))
        assert not status, printed.getvalue()

    def clock() -> float:
        return time.process_time() + (cpu_seconds(server) if server else 0)

    return _timed(job, clock, prepare)


def empty_stream(client: httpx.Client, **settings: object) -> None:
    """Creates the stream `s`, or empties it."""
    client.put("s?reset=true", json=settings).raise_for_status()


def heading(title: str, *interfaces: str) -> None:
    title += ": the baseline's CPU ms, and each interface's CPU time over that; small / large"
    table(title, "", "Baseline", "ms", *interfaces)


def compare(name: str, baseline: str, measure: Callable[[int], Seconds], sizes: Iterable[int]):
    """Prints a row. A first run on the small input loads the code, and is not counted."""
    small, large = sizes
    measure(small)
    runs = measure(small), measure(large)
    milliseconds = " / ".join(_short(1000 * run["Baseline"]) for run in runs)
    ratios = (
        " / ".join(f"{_short(run[interface] / run['Baseline'])}x" for run in runs)
        for interface in runs[0]
        if interface != "Baseline"
    )
    row(name, baseline, milliseconds, *ratios)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"
