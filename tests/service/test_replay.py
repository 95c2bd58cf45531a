"""`kcenter replay`."""

import io
import json
import re
import sys

import numpy as np
import pytest

from kcenter_service.cli import main


@pytest.fixture
def replay(tmp_path, capsys):
    def run(text, *flags, status=0):
        (path := tmp_path / "rows.csv").write_text(text)
        assert main(["replay", str(path), *flags]) == status
        out, err = capsys.readouterr()
        if status:
            return err.splitlines()[-1]
        return [*map(json.loads, out.splitlines())] if "--json" in flags else out

    return run


def live_ids(answers):
    return {each["as_of"]: {center["id"] for center in each["centers"]} for each in answers}


@pytest.mark.parametrize(("mode", "factor"), [("full", 2.1), ("compact", 7)])
def test_unsorted_rows_give_certified_answers_at_each_time(replay, mode, factor):
    rng = np.random.default_rng(0)
    points, starts = rng.random((400, 2)), rng.integers(1000, size=400)
    ends = starts + rng.integers(1, 300, 400)
    rows = zip(range(400), starts, ends, *points.T, strict=True)
    text = "id,time,expires,x,y\n" + "\n".join(",".join(map(str, row)) for row in rows)
    answers = replay(text, "-k", "4", "--mode", mode, "--json")
    assert (len(answers), answers[-1]["as_of"]) == (20, starts.max())
    for answer in answers:
        live = (starts <= answer["as_of"]) & (answer["as_of"] < ends)
        chosen = [center["id"] for center in answer["centers"]]
        radius = np.linalg.norm(points[live, None] - points[chosen], axis=2).min(axis=1).max()
        assert live[chosen].all()
        assert answer["live_points"] == (live.sum() if mode == "full" else None)
        assert radius * (1 - 1e-9) <= answer["radius"] <= factor * answer["lower_bound"]


def test_deletes_and_renewals_act_at_their_own_times(replay):
    text = """op,id,time,expires,x
        delete,nobody,,,
        renew,a,10,45,
        renew,c,30,99,
        delete,b,20,,
        ,a,0,15,1
        ,b,0,never,2
        ,c,0,25,3
        ,d,30,99,4
        delete,d,,,
        ,007,50,99,5"""
    assert live_ids(replay(text, "--every", "10", "--json")) == {
        0: {"a", "b", "c"},
        10: {"a", "b", "c"},
        20: {"a", "c"},
        30: {"a"},
        40: {"a"},
        50: {"007"},
    }


def test_one_stream_of_several_is_chosen(replay):
    text = "stream,time,x,payload\na,1,1,\nb,2,2,hello\n"
    assert "row 3: stream: is not 'a'" in replay(text, "--ttl", "9", status=1)
    (answer,) = replay(text, "--ttl", "9", "--stream", "b", "--json")
    assert [(center["id"], center["payload"]) for center in answer["centers"]] == [("@3", "hello")]


def test_the_table_has_times_in_utc_and_metres(replay):
    text = "id,when,lon,lat\na,2099-01-31 08:00,0,0\nb,2099-01-31 09:00,0,1\n"
    flags = "--timestamp when --timezone Europe/Rome --ttl 9999 -k 1 --steps 2"
    out = replay(text, *flags.split())
    assert re.search(r"07:30:00Z +1 +0 m +0 m +a\n2099-01-31 08:00:00Z +2 +111,195 m", out)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,ttl\n1,1", [], "name it with --timestamp"),
        ("time,x,ttl\n", [], "no points"),
        ("time,x,ttl\n,1,1\n5,1,1", [], "row 2: timestamp: is missing"),
        ("time,x\n1,1", [], "row 2: expires_at: is missing"),
        ("Title\ntime,lon,lat,ttl\n\n1,1,95,1", [], "row 4: lat: latitude must be"),
        ("op,id,time,x,ttl\n,1,1,1,1\ndelete,1,2,,", ["--mode", "compact"], "row 3: op:"),
        ("time,x,ttl\n1,1,1", ["--steps", "0"], "from 1 to"),
        ("time,x,ttl\n1,1,1", ["-k", "0"], "k: Input should be greater"),
    ],
)
def test_failures_name_their_cause(replay, text, flags, message):
    assert message in replay(text, *flags, status=1)


@pytest.mark.parametrize(
    ("text", "flags"),
    [("time,lon,lat\n1.7e9,1,1\n1.8e9,2,2", []), ("time,x\n1,1", ["--mode", "compact"])],
)
def test_the_plot_is_written(replay, tmp_path, text, flags):
    replay(text, "--ttl", "9", "--plot", str(tmp_path / "out.png"), *flags)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_without_matplotlib_says_how_to_get_it(replay, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in replay("", "--plot", "out.png", status=1)


@pytest.mark.parametrize(
    ("name", "live_points"),
    [
        ("us_floods_tornadoes_2010", 3),
        ("nyc_flights_2013", 28),
        ("bay_bike_trips_2014", 4),
        ("us_storm_sites_200k", 60_093),
    ],
)
def test_the_real_files_replay_unaided(data, capsys, name, live_points):
    assert main(["replay", str(data / "streams" / f"{name}.csv.gz"), "-k", "10"]) == 0
    assert f": {live_points:,} live points" in capsys.readouterr().out


def test_output_survives_an_ascii_terminal(tmp_path, monkeypatch):
    (path := tmp_path / "rows.csv").write_text("id,time,x\nZürich,1,1", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), "ascii"))
    assert main(["replay", str(path), "--ttl", "9"]) == 0
    assert rb"Z\xfcrich" in out.getvalue()
