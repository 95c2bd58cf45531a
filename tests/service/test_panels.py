"""Quotas on several attributes, Gower's distance and the chosen rows, as commands and jobs."""

import csv
import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kcenter_service.cli import main
from kcenter_service.files import ColumnChoice, FileError, read_dataset
from tests.harness import running_service

MARGINS = """id,Region,Band,x
0,South,young,0
1,South,young,1
2,South,young,2
3,South,old,3
4,South,old,4
5,South,old,5
6,North,young,6
7,North,adult,7
8,North,middle,8
9,North,old,9
"""
SURVEY = """Our survey
id;sex;balance;job;joined;note
007;F;-20,5;cook;2020-01-01;=1+1
b;F;-20,5;cook;2020-01-01;

c;M;?;-pilot;2020-01-05;"two
lines"
d;M;19,5;;NA;@home
"""


@pytest.fixture
def fair(tmp_path, capsys):
    """Runs the command on some text, and gives its result or else its complaint."""

    def run(text, *flags):
        (path := tmp_path / "people").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        status = main(["fair", str(path), "--time-limit", "0", "--json", *map(str, flags)])
        shown = capsys.readouterr()
        return shown.err if status else json.loads(shown.out)

    return run


def test_each_column_keeps_its_own_share_and_a_group_without_a_seat_is_reported(tmp_path, capsys):
    (path := tmp_path / "margins.csv").write_text(MARGINS)
    assert main(["fair", str(path), "-k", "2", "--group", "region,band", "--coords", "x"]) == 0
    shown = capsys.readouterr()
    assert ["region=North", "1", "1"] in map(str.split, shown.out.splitlines())
    assert "no seat went to band 'adult' (10% of the points)" in shown.err


def test_quotas_go_by_column_or_by_joined_group(fair):
    flags = "-k", 5, "--group", "region,band"
    quotas = "--quota=Region=proportional", "--quota=band=old=40%", "--quota=band=adult=0.1:"
    result = fair(MARGINS, *flags, *quotas)
    assert result["counts"]["region"] == {"North": 2, "South": 3}
    assert (result["quotas"]["band"]["old"], result["quotas"]["band"]["adult"]) == ([2, 2], [1, 1])
    assert "North/adult" in [center["group"] for center in result["centers"]]
    assert fair(MARGINS, *flags, "--quota=South/old=3")["counts"]["South/old"] == 3


@pytest.mark.parametrize(
    ("quotas", "complaint"),
    [
        (["North=1"], "should be COLUMN=GROUP=N"),
        (["sex=proportional"], "should be COLUMN=GROUP=N"),
        (["band=old=1", "South/old=1"], "every --quota begins with its column"),
        (["band=old=1", "band=proportional"], "proportional, but also names a group"),
        (["band=ancient=1"], "attribute 'band': there is a quota for group 'ancient'"),
        (["region=North=0", "band=adult=1"], "region 'North' at most 0, band 'adult' at least 1"),
    ],
)
def test_bad_quotas_are_explained(fair, quotas, complaint):
    flags = [f"--quota={quota}" for quota in quotas]
    assert complaint in fair(MARGINS, "-k", 2, "--group", "region,band", *flags)


def test_a_mixed_file_is_read_as_numbers_times_and_text():
    data = read_dataset(SURVEY.encode(), ColumnChoice(group=["sex"], ignore=["note"]), mixed=True)
    start = dt.datetime(2020, 1, 1, tzinfo=dt.UTC).timestamp()
    assert data.table == {
        "balance": [-20.5, -20.5, None, 19.5],
        "job": ["cook", "cook", "-pilot", None],
        "joined": [start, start, start + 4 * 86_400, None],
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"age,job\n1,a\n2,a\n3 years,a\n", "row 4, column 'age': '3 years' is not a number"),
        (b"lon,lat,job\n1,2,a\n", "name all the columns to compare with --coords"),
        (b'tags\n"[1, 2]"\n', "column 'tags' holds lists"),
    ],
)
def test_a_mixed_file_that_is_unclear_is_refused(text, complaint):
    with pytest.raises(FileError, match=complaint):
        read_dataset(text, mixed=True)


def test_the_chosen_rows_are_written_whole_and_a_spreadsheet_runs_none_of_them(fair, tmp_path):
    flags = "-k", 3, "--group", "sex", "--quota", "M=2", "--ignore", "note"
    assert "--metric gower takes text" in fair(SURVEY, *flags)
    result = fair(SURVEY, *flags, "--metric", "gower", "--chosen", out := tmp_path / "panel.csv")
    assert (result["radius"], result["centers"][0]["coords"]) == (0, None)
    assert list(csv.reader(out.open(newline=""))) == [
        ["id", "sex", "balance", "job", "joined", "note"],
        ["007", "F", "-20,5", "cook", "2020-01-01", "'=1+1"],
        ["c", "M", "?", "'-pilot", "2020-01-05", "two\nlines"],
        ["d", "M", "19,5", "", "NA", "'@home"],
    ]
    assert "overwrite" in fair(SURVEY, *flags, "--chosen", tmp_path / "people")
    assert "the same file" in fair(SURVEY, *flags, "--chosen", out, "--output", out)


def test_the_chosen_rows_of_typed_files_are_right_across_blocks_and_bad_rows(fair, tmp_path):
    rows = [
        {"x": None if n == 1 else -n, "group": "b" if n == 5 else "a", "tags": [n], "ok": n > 2}
        for n in range(7)
    ]
    pq.write_table(pa.Table.from_pylist(rows), file := tmp_path / "a.parquet", row_group_size=2)
    flags = "-k", 1, "--quota", "b=1", "--coords", "x", "--skip-bad-rows"
    for content in (file.read_bytes(), "\n".join(map(json.dumps, rows))):
        fair(content, *flags, "--chosen", out := tmp_path / "panel.csv")
        assert out.read_text().splitlines() == ["x,group,tags,ok", "-5,b,[5],true"]
        out.unlink()


def test_jobs_take_attributes_and_mixed_files_and_return_a_streams_payloads(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        jobs = f"{service.url}/v1/jobs"
        groups = {"sex": list("FFMM"), "band": [1, 2, 1, 2]}
        task = {"kind": "fair", "k": 2, "points": [[0], [1], [8], [9]], "time_limit": 0}
        quotas = {"sex": "proportional", "band": {"2": [0.9, None]}}
        result = service.result(service.submit(**task, groups=groups, quotas=quotas))
        assert [center["group"] for center in result["centers"]] == ["F/2", "M/2"]
        assert result["counts"] == {"sex": {"F": 1, "M": 1}, "band": {"1": 0, "2": 2}}
        for change, complaint in [
            ({"groups": groups | {"age": [1]}}, "4 points but 1 groups of 'age'"),
            ({"groups": {}}, "groups has no columns"),
            ({"groups": groups, "quotas": {"F": 1}}, "The attributes are 'sex', 'band'"),
            ({"groups": list("aabb"), "quotas": quotas}, "no point is in it"),
        ]:
            refusal = service.post(jobs, json=task | change)
            assert (refusal.status_code, complaint in refusal.json()["detail"]) == (422, True)

        query = {"kind": "fair", "k": 3, "group": "sex", "ignore": "note", "time_limit": 0}
        assert "metric=gower" in service.post(jobs, content=SURVEY, params=query).json()["detail"]
        query |= {"metric": "gower", "quotas": '{"sex": {"M": [0.5, null]}}'}
        response = service.post(jobs, content=SURVEY, params=query)
        assert service.result(service.url + response.headers["location"])["radius"] == 0

        points = [{"id": x, "coords": [x], "group": "a", "ttl": 600} for x in (0, 9)]
        points[0]["payload"] = {"name": "Ada"}
        assert service.post(f"{service.url}/v1/streams/people/points", json=points).is_success
        for kind in ("fair", "solve"):
            centers = service.result(service.submit(kind=kind, stream="people", k=2))["centers"]
            assert {c["id"]: c.get("payload") for c in centers} == {0: {"name": "Ada"}, 9: None}


def test_money_percentages_and_times_of_day_are_ordered():
    text = (
        'pay,fee,rate,opens,price\n$10,"9,50 €",5%,8:30,$\n"$9,000",2 €,7.5%,10:00,$$\n-$1,,,,$\n'
    )
    assert read_dataset(text.encode(), mixed=True).table == {
        "pay": [10, 9000, -1],
        "fee": [9.5, 2, None],
        "rate": [5, 7.5, None],
        "opens": [30_600, 36_000, None],
        "price": ["$", "$$", "$"],
    }
    with pytest.raises(FileError, match=r"'£2' is not in \$"):
        read_dataset("pay,job\n$1,a\n£2,b\n".encode(), mixed=True)


@pytest.mark.parametrize(
    ("day", "flag"), [("0{}/02/2024", "--times=day-first"), ("0{}Feb2024", "--time-format=%d%b%Y")]
)
def test_the_command_says_how_it_read_each_column(day, flag, tmp_path, capsys):
    path = tmp_path / "people.csv"
    path.write_text(f"group,pay,day,job\nF,$1,{day.format(1)},cook\nM,$2,{day.format(2)},vet\n")
    main(["fair", str(path), "-k", "2", "--metric", "gower", "--coords=pay,day,job", flag])
    assert "columns: numbers = 'pay'; times = 'day'; text = 'job'" in capsys.readouterr().err


def test_a_share_may_reach_all_and_a_group_has_one_quota(fair):
    flags = "-k", 2, "--group", "Region", "--coords", "x"
    assert fair(MARGINS, *flags, "--quota=South=50%:100%")["quotas"]["South"] == [1, 2]
    for key in ("South", "Region=South"):
        assert "twice" in fair(MARGINS, *flags, f"--quota={key}=2", f"--quota={key}=1")


def test_gower_takes_categories_and_years_unasked_but_no_identifier(fair):
    rows = "F,2001,cook,2020-01-01\nM,2011,vet,2020-01-09\nM,2003,vet,2020-01-02\n"
    text = f"group,year,category,start_date\n{rows}"
    flags = "-k", 2, "--metric", "gower"
    named = fair(text, *flags, "--coords", "year,category,start_date")
    assert fair(text, *flags)["radius"] == named["radius"] > 0
    assert "'year') does not look like" in fair(text, "-k", 2)
    assert "'customer_id') does not look like" in fair(text.replace("year", "customer_id"), *flags)


def test_the_advice_about_time_zones_can_be_followed(fair):
    text = "group,seen\nF,2024-11-03 00:30 ET\nF,2024-11-03 01:30 ET\nF,2024-11-03 03:30 ET\n"
    flags = ["-k", 1, "--metric", "gower"]
    assert "--timezone" in fair(text, *flags)
    flags += ["--timezone", "America/New_York", "--time-format", "%Y-%m-%d %H:%M ET"]
    assert "--repeated-hour earlier" in fair(text, *flags)
    # The middle time is one or two hours into the four between the others.
    for hour, radius in ("earlier", 3 / 4), ("later", 2 / 4):
        result = fair(text, *flags, "--repeated-hour", hour, "--time-limit", 60)
        assert result["radius"] == pytest.approx(radius)
