"""Each file format, beside its usual reader alone.

The library only reads. `publish` and an upload also store the points and put them in a stream.
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import shapely

from kcenter_service.files import ColumnChoice, read_dataset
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
from loadtest.service import Server, serving, url_of


class Format(NamedTuple):
    """How a table of places is saved, and what would usually read it."""

    suffix: str
    write: Callable[[pa.Table, Path], object]
    reader: str
    read: Callable[[Path], object]


def _shapes(rows: pa.Table) -> np.ndarray:
    return shapely.points(rows["lon"].to_numpy(), rows["lat"].to_numpy())


def _write_json_lines(rows: pa.Table, path: Path) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows.to_pylist()))


def _write_geojson(rows: pa.Table, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [place["lon"], place["lat"]]},
            "properties": {"id": place["id"]},
        }
        for place in rows.to_pylist()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _write_wkt(rows: pa.Table, path: Path) -> None:
    columns = {"id": rows["id"], "geometry": shapely.to_wkt(_shapes(rows))}
    pyarrow.csv.write_csv(pa.table(columns), path)


def _write_geoparquet(rows: pa.Table, path: Path) -> None:
    columns = {"id": rows["id"], "geometry": shapely.to_wkb(_shapes(rows))}
    described = {"geometry": {"encoding": "WKB", "geometry_types": ["Point"]}}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": described}
    pyarrow.parquet.write_table(pa.table(columns, metadata={"geo": json.dumps(geo)}), path)


def _write_npy(rows: pa.Table, path: Path) -> None:
    np.save(path, np.column_stack((rows["lon"], rows["lat"])))


def _read_geojson(path: Path) -> np.ndarray:
    features = msgspec.json.decode(path.read_bytes())["features"]
    return np.array([feature["geometry"]["coordinates"] for feature in features])


def _read_shapes(read_table: Callable, parse: Callable, path: Path) -> np.ndarray:
    return shapely.get_coordinates(parse(read_table(path)["geometry"].to_numpy()))


FORMATS = {
    "CSV": Format("csv", pyarrow.csv.write_csv, "pyarrow", pyarrow.csv.read_csv),
    "JSON Lines": Format("jsonl", _write_json_lines, "pyarrow", pyarrow.json.read_json),
    "GeoJSON": Format("geojson", _write_geojson, "msgspec", _read_geojson),
    "WKT in CSV": Format(
        "csv", _write_wkt, "shapely", partial(_read_shapes, pyarrow.csv.read_csv, shapely.from_wkt)
    ),
    "Parquet": Format(
        "parquet", pyarrow.parquet.write_table, "pyarrow", pyarrow.parquet.read_table
    ),
    "GeoParquet (WKB)": Format(
        "parquet",
        _write_geoparquet,
        "shapely",
        partial(_read_shapes, pyarrow.parquet.read_table, shapely.from_wkb),
    ),
    "`.npy`": Format("npy", _write_npy, "NumPy", np.load),
}


def measure(server: Server, folder: str, format: Format, count: int) -> Seconds:
    process, client = server
    path = Path(folder, f"places.{format.suffix}")
    format.write(inputs.place_table(count), path)
    body = path.read_bytes()
    empty = partial(empty_stream, client, ttl=3600)

    def upload() -> None:
        # A file's option in the query makes JSON count as a file too.
        response = client.post("s/points?skip_bad_rows=true", content=body)
        assert response.raise_for_status().json()["accepted"] == count

    def read() -> None:
        assert read_dataset(path, ColumnChoice()).points.shape == (count, 2)

    publish = "publish", path, "--stream", "s", "--url", url_of(client)
    return {
        "Baseline": here(partial(format.read, path)),
        "Library": here(read),
        "Command": command(*publish, server=process, prepare=empty),
        "HTTP": in_server(process, upload, prepare=empty),
    }


def main() -> None:
    title = "Files of {:,} and {:,} places".format(*inputs.SIZES)
    heading(title, "`read_dataset`", "`publish`", "Upload")
    with serving() as server, tempfile.TemporaryDirectory() as folder:
        for name, format in FORMATS.items():
            compare(name, format.reader, partial(measure, server, folder, format), inputs.SIZES)
