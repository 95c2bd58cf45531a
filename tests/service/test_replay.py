"""`kcenter replay`."""

import io
import json
import re
import shlex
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
            return err.partition("kcenter: ")[2]
        return [*map(json.loads, out.splitlines())] if "--json" in flags else out

    return run


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs a command line on the file `rows`. Gives its last answer, if any, and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(text, line="kcenter replay rows -k 1 --ttl 1h --json", flags=""):
        (tmp_path / "rows").write_text(text)
        monkeypatch.setattr(sys, "argv", shlex.split(f"{line} {flags}"))
        status = main()
        out, err = capsys.readouterr()
        return None if status else json.loads(out.splitlines()[-1]), err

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
    assert re.search(r"07:30:00Z +1 +0 m +0 m +0 m +a\n2099-01-31 08:00:00Z +2 +111,195 m", out)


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
    ("name", "flags", "live_points"),
    [
        ("us_floods_tornadoes_2010", [], 3),
        ("nyc_flights_2013", [], 28),
        ("bay_bike_trips_2014", ["--coords", "start_lon,start_lat,end_lon,end_lat"], 4),
        ("us_storm_sites_200k", [], 60_093),
    ],
)
def test_the_real_files_replay(data, capsys, name, flags, live_points):
    assert main(["replay", str(data / "streams" / f"{name}.csv.gz"), "-k", "10", *flags]) == 0
    assert f": {live_points:,} live points" in capsys.readouterr().out


def test_output_survives_an_ascii_terminal(tmp_path, monkeypatch):
    (path := tmp_path / "rows.csv").write_text("id,time,x\nZürich,1,1", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), "ascii"))
    assert main(["replay", str(path), "--ttl", "9"]) == 0
    assert rb"Z\xfcrich" in out.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "began at,a_lat,a_lng,b_lat,b_lng\n2024-05-02 00:10,1,2,3,4",
        "began,lat,lon\n2024-05-02 00:10,1,2",
        "date,time,lat,lon\n2024-05-02,0010,1,2",
        "CRASH DATE,CRASH TIME,lat,lon\n2024-05-02,0:10,1,2",
        "it's $x,Time\n1,1714608600",
        '{"time": 1714608600, "ttl": 1714609200, "x": 1}',
        '{"stations": [{"time": 1714608600, "x": 1}]}',
    ],
)
def test_the_command_that_a_refusal_prints_works(command, text):
    answer, err = command(text)
    assert answer is None
    answer, _ = command(text, err.splitlines()[-1])
    assert (answer["as_of"], answer["live_points"]) == (1_714_608_600, 1)


@pytest.mark.parametrize(
    ("flags", "live", "lifetime"), [("", 2, "6.9 days"), ("--ttl-unit ms", 1, "10 minutes")]
)
def test_a_replay_ends_with_what_was_read(command, flags, live, lifetime):
    answer, err = command("time,x,ttl\n1714557600,1,600000\n1714568400,2,600000", flags=flags)
    assert answer["live_points"] == live
    assert err.splitlines()[-1] == (
        "read 2 rows, from 2024-05-01 10:00:00Z to 2024-05-01 13:00:00Z (3 hours); "
        f"typical lifetime {lifetime}; 0 dropped"
    )


def test_doubtful_rows_are_counted(command):
    text = "time,expires,lon,lat\n5,9,0,0\n5,9,0,0\n5,4,1,0\n,9,1,1\n5,9,,"
    answer, err = command(text, flags="--skip-bad-rows")
    assert answer["live_points"] == 2
    assert "2 rows skipped as bad" in err
    assert re.search(r"2 rows at \(0, 0\).* --bounds", err)
    assert "1 row dropped for expiring before" in err
    assert re.search("read 5 rows.* 3 dropped", err)


@pytest.mark.parametrize("stray", ["0", "1900-01-01", "2088-01-01"])
def test_a_time_far_from_the_rest_is_refused(command, stray):
    text = f"time,x\n1714557600,1\n{stray},2\n1714559400,3\n1714560000,4"
    assert re.search(r"row 3: timestamp: .* years from the rest", command(text)[1])
    assert command(text, flags="--skip-bad-rows")[0]["live_points"] == 3
    assert "read 4 rows" in command(text, flags="--every 1e9")[1]


def test_times_that_are_merely_years_apart_are_no_strays(command):
    assert (
        "read 4 rows"
        in command("time,x\n1990-01-01,1\n2000-01-01,1\n2010-01-01,1\n2020-01-01,1")[1]
    )


@pytest.mark.parametrize(("which", "as_of"), [("earlier", 1_699_162_200), ("later", 1_699_165_800)])
def test_a_repeated_hour_waits_for_the_choice(command, which, as_of):
    text = "time,x\n2023-11-05 01:30:00,1"
    zone = "--timezone America/New_York"
    assert f"--repeated-hour {which}" in command(text, flags=zone)[1]
    assert command(text, flags=f"{zone} --repeated-hour {which}")[0]["as_of"] == as_of


def test_milliseconds_of_the_1970s_are_not_taken_for_far_expiries(command):
    answer, _ = command("time,expires,x\n200000000000,200000060000,1")
    assert answer["centers"][0]["expires_at"] == 200_000_060


def test_geojson_is_measured_on_the_globe(command):
    line = '{"type": "Point", "time": 1, "coordinates": [%s, 0]}\n'
    assert round(command(line % 179.9 + line % -179.9)[0]["radius"]) == 22_239


@pytest.mark.parametrize(("payload", "shown"), [("chess", "chess"), ({"a": 1}, '{"a": 1}')])
def test_the_table_shows_the_payload_of_a_long_vector(replay, payload, shown):
    row = {"timestamp": 1, "ttl": 9, "embedding": [1, 2, 3, 4, 5], "payload": payload}
    assert f"  {shown}\n" in replay(json.dumps(row) + "\n", "-k", "1")
