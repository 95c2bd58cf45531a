"""`kcenter fair` and `kcenter kernel`, and the same files as the bodies of jobs."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import make_moons

from kcenter_service.cli import main
from tests.harness import running_service

PEOPLE = """Survey
ID;Team;Age;Hours
007;red;20,5;40
=1+1;red;21;41
c;blue;22;39

d;blue;60;10
e;red;61;11
"""


@pytest.fixture
def people(tmp_path):
    (path := tmp_path / "people.csv").write_text(PEOPLE)
    return path


def test_fair_meets_its_quotas_and_writes_each_rows_centre(people, tmp_path, capsys):
    quotas, out = ["--quota", "red=1", "--quota", "blue=1:"], tmp_path / "out.csv"
    command = ["fair", str(people), "-k", "2", "--group", "team", *quotas, "--time-limit", "0.05"]
    assert main([*command, "--output", str(out)]) == 0
    shown = capsys.readouterr()
    assert "coords = 'Age', 'Hours'" in shown.err
    assert "5 points, radius 1.803" in shown.out
    rows = list(csv.DictReader(out.open()))
    assert [row["id"] for row in rows] == ["007", "'=1+1", "c", "d", "e"]
    assert [row["center"] for row in rows] == ["007"] * 3 + ["d"] * 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--group", "team", "--quota", "blue=3"], "group 'blue' needs 3"),
        (["--group", "team", "--quota", "green=1"], "no point is in it"),
        (["--ignore", "team"], "name one with --group"),
        (["--group", "team", "--time-limit", "-1"], "time_limit"),
    ],
)
def test_fair_names_what_is_wrong(people, capsys, flags, complaint):
    assert main(["fair", str(people), "-k", "3", *flags]) == 1
    assert complaint in capsys.readouterr().err


def moons():
    points, moon = make_moons(500, noise=0.05, random_state=0)
    pq.write_table(
        pa.table({"x": points[:, 0], "y": points[:, 1], "label": moon}), file := io.BytesIO()
    )
    return file.getvalue(), moon


def test_kernel_separates_moons_and_draws_them(tmp_path, capsys):
    (file := tmp_path / "moons.parquet").write_bytes((data := moons())[0])
    command = ["kernel", str(file), "-k", "2"]
    assert main(command) == 1
    assert "'label'" in capsys.readouterr().err
    assert main([*command, "--ignore", "label", "--json", "--plot", str(tmp_path / "p.png")]) == 0
    labels = json.loads(capsys.readouterr().out)["labels"]
    assert len(set(zip(labels, data[1], strict=True))) == 2
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_files_are_the_bodies_of_jobs(tmp_path):
    with running_service(data_dir=tmp_path) as service:

        def run(body, **query):
            response = service.post(f"{service.url}/v1/jobs", content=body, params=query)
            if response.status_code != 202:
                return response.json()["detail"]
            return service.result(service.url + response.headers["location"])

        fair = {"kind": "fair", "k": 2, "time_limit": 0}
        assert run(PEOPLE, group="team", quotas='{"red": 2}', **fair)["counts"]["red"] == 2
        assert "?group=" in run(PEOPLE, ignore="team", **fair)
        body, moon = moons()
        labels = np.array(run(body, kind="kernel", n_clusters=2, ignore="label")["labels"])
        assert len(set(labels ^ moon)) == 1


def test_the_input_is_never_the_output(people, capsys):
    assert main(["fair", str(people), "-k", "2", "--group", "team", "--output", str(people)]) == 1
    assert ("overwrite" in capsys.readouterr().err, people.read_text()) == (True, PEOPLE)


def test_a_frames_index_is_ignored_and_groups_that_look_alike_are_noted(people, capsys):
    people.write_text(",group,x\n0,Male,5\n1,MALE,5\n2,Male,5\n")
    assert main(["fair", str(people), "-k", "1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["radius"], "'MALE' and 'Male' look alike" in result["notes"][0]) == (0, True)


def test_empty_cells_do_not_become_a_cluster_of_their_own(tmp_path, capsys):
    blob = np.arange(300) % 2
    points = np.random.default_rng(0).normal(size=(300, 3)) + 100 + 8 * blob[:, None]
    rows = [f"{'' if n % 31 == 0 else x},{y},{z}" for n, (x, y, z) in enumerate(points.tolist())]
    (file := tmp_path / "gaps.csv").write_text("\n".join(["x,y,z", *rows]))
    assert main(["kernel", str(file), "-k", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(set(np.array(result["labels"]) ^ blob)) == 1
    assert result["warnings"][0] == "10 missing values were filled in"
