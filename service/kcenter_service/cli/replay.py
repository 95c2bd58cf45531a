"""`kcenter replay`."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import Floats
from kcenter_service.cli.columns import column_choice, print_columns, reading, warn_of
from kcenter_service.cli.configuration import given_settings
from kcenter_service.cli.errors import CommandError, check_can_plot
from kcenter_service.cli.history import History
from kcenter_service.cli.places import given_places, placed
from kcenter_service.cli.tables import (
    UNITS,
    aligned,
    amount,
    counted,
    length_of_time,
    moment,
    printable,
    summary,
    table,
)
from kcenter_service.config.stream import StreamSettings
from kcenter_service.files import EventFile, FileError
from kcenter_service.streams.answers import Answer
from kcenter_service.streams.warm_up import warm_up
lazy from kcenter_service.cli.plot import draw

_TABLE_STEPS = 20
_PLOT_STEPS = 400
_MOST_STEPS = 100_000
_IDS_WIDTH = 48
_FIRST_DATE = 1e8  # March 1973. Smaller times are more likely ticks than dates


def _read(arguments: argparse.Namespace, given: dict[str, Any]) -> History:
    # These two may depend on the sites, and those on the metric that the rows decide.
    settings = StreamSettings(**given | {"placement": "points", "slack": 0}, clock="event")
    with reading(arguments.file), EventFile(arguments.file, column_choice(arguments)) as file:
        print_columns(file.columns)
        if "timestamp" not in file.columns:
            problem = "a replay needs the time of each row"
            raise FileError(problem, "name it with {timestamp}", file.guess_timestamp())
        keep_strays = arguments.every is not None
        return History(file, settings, arguments.stream, keep_strays)


def _moments(history: History, steps: int, every: float | None) -> Floats:
    """They end at the last row's time."""
    first = history.first
    last = history.last
    if every is None and 1 <= steps <= _MOST_STEPS:
        return np.unique(np.linspace(first, last, steps + 1)[1:])
    if every is not None and (count := (last - first) / every) <= _MOST_STEPS:
        return np.unique(np.append(np.minimum(first + every * np.arange(count), last), last))
    raise CommandError(f"--steps or --every must give from 1 to {_MOST_STEPS:,} answers")


def _describe(answer: Answer) -> dict[str, Any]:
    """The service's own answer, without what only a service has."""
    described: dict[str, Any] = msgspec.structs.asdict(answer.describe())
    for name in ("centers", "fixed"):
        described[name] = list(map(msgspec.structs.asdict, described[name]))
    figures = "as_of", "live_points", "placement", "radius", "lower_bound", "travel"
    return {name: described[name] for name in (*figures, "centers", "fixed", "outliers")}


def _arrivals(distances: Floats) -> dict[str, float] | None:
    if not len(distances):
        return None
    return {
        "count": len(distances),
        "mean": float(distances.mean()),
        "p90": float(np.quantile(distances, 0.9, method="inverted_cdf")),
        "worst": float(distances.max()),
    }


def _radii(answers: list[Answer]) -> dict[str, float] | None:
    """An answer without live points has the radius 0, which says nothing of the centres."""
    radii = [answer.bounds.radius for answer in answers if answer.live_points != 0]
    if not radii:
        return None
    return {"count": len(radii), "mean": float(np.mean(radii)), "worst": max(radii)}


def _print_totals(answers: list[Answer], arrivals: dict[str, float] | None) -> None:
    last = answers[-1]
    unit = UNITS.get(last.settings.metric or "", "")
    if (radii := _radii(answers)) is not None:
        figures = (f"{name} {amount(radii[name])}{unit}" for name in ("mean", "worst"))
        count = counted(int(radii["count"]), "answer")
        print(f"Radius, over {count} with live points: {', '.join(figures)}")
    if last.travel is not None:
        print(f"Travel: {amount(last.travel.total)}{unit} over {counted(len(answers), 'answer')}")
    if arrivals is not None:
        figures = (f"{name} {amount(arrivals[name])}{unit}" for name in ("mean", "p90", "worst"))
        count = counted(int(arrivals["count"]), "arrival")
        print(f"To the nearest centre, for {count} after an answer: {', '.join(figures)}")


def _ticks(time: float | str) -> str:
    return time if isinstance(time, str) else f"{time:.10g}"


def _row(answer: Answer, unit: str, spell_time: Callable[[float], str]) -> list[str]:
    solution = answer.solution
    ids = " ".join(map(printable, solution.ids.tolist()))
    if solution.placement == "anywhere":
        ids = str(len(solution.ids))
    return [
        spell_time(answer.as_of or 0),
        "-" if answer.live_points is None else f"{answer.live_points:,}",
        amount(answer.bounds.radius) + unit,
        amount(answer.bounds.lower_bound) + unit,
        "-" if answer.travel is None else amount(answer.travel.total) + unit,
        ids if len(ids) <= _IDS_WIDTH else ids[:_IDS_WIDTH].rpartition(" ")[0] + " …",
    ]


def _print_tables(answers: list[Answer], metric: str | None, dated: bool, steps: bool) -> None:
    spell_time = moment if dated else _ticks
    unit = UNITS.get(metric or "", "")
    if steps:
        header = ["time", "live", "radius", "lower bound", "travel", "centres"]
        print(
            aligned([header, *(_row(answer, unit, spell_time) for answer in answers)]), end="\n\n"
        )
    last = json.loads(msgspec.json.encode(_describe(answers[-1])))  # payloads are still raw JSON
    if last["centers"] or last["fixed"]:
        print(table(last, spell_time), end="\n\n")
    print(f"As of {spell_time(last['as_of'])}: {summary(last, metric)}")


def _print_what_was_read(history: History, dated: bool) -> None:
    """A wrong unit or column shows here, where the answers alone would look plausible."""
    never_live = int(np.count_nonzero(history.lifetimes <= 0))
    warn_of(history.skipped, history.at_origin, never_live, history.outside)
    spell_time = moment if dated else _ticks
    spell_length = length_of_time if dated else _ticks
    lifetimes = history.lifetimes[history.lifetimes > 0]
    typical = float(np.quantile(lifetimes, 0.5, method="lower")) if lifetimes.size else 0.0
    print(
        f"read {counted(history.rows, 'row')}, from {spell_time(history.first)} to "
        f"{spell_time(history.last)} ({spell_length(history.last - history.first)}); "
        f"typical lifetime {'unlimited' if typical == np.inf else spell_length(typical)}; "
        f"{history.skipped.count + history.outside + never_live:,} dropped",
        file=sys.stderr,
    )


def run(arguments: argparse.Namespace) -> None:
    plotting = arguments.plot is not None
    if plotting:
        check_can_plot()
    given = given_settings(arguments)
    places = given_places(arguments)
    history = _read(arguments, given)
    settings = placed(history.settings.model_dump(exclude={"placement", "slack"}) | given, places)
    usual_steps = _PLOT_STEPS if plotting else _TABLE_STEPS
    steps = usual_steps if arguments.steps is None else arguments.steps
    moments = _moments(history, steps, arguments.every)
    warm_up()
    answers = list(history.answers(moments, settings, places))
    arrivals = _arrivals(history.arrival_distances(answers))
    dated = max(abs(history.first), abs(history.last)) >= _FIRST_DATE
    if plotting:
        draw(answers, settings, dated, arguments.plot)
    if arguments.json:
        lines = list(map(_describe, answers))
        lines[-1] |= {"radii": _radii(answers), "arrivals": arrivals}
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(lines))
    else:
        _print_tables(answers, settings.metric, dated, steps=not plotting)
        _print_totals(answers, arrivals)
    sys.stdout.flush()
    _print_what_was_read(history, dated)
