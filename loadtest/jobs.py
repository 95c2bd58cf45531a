"""The batch methods and a replay on real files, through each interface that offers them."""

import subprocess
import sys
from functools import partial

from loadtest.interfaces import best_seconds
from loadtest.report import row, table
from loadtest.service import KCENTER, run_job, serving
from loadtest.workloads import DATA

ADULT, LETTER = DATA / "fair" / "adult.csv.gz", DATA / "kernel" / "letter.csv.gz"
STORMS = DATA / "streams" / "us_storm_sites_200k.csv.gz"
_READ = "import sys, numpy as np, pyarrow.csv; table = pyarrow.csv.read_csv(sys.argv[1]); "
_NUMBERS = _READ + "X = np.column_stack([c for c in table.columns[:%d]]).astype(float); "
# For each: its file; a script on the library; the command's flags; a job's query; a baseline.
FEATURES = {
    "Fair, Adult, k=132, unpolished": (
        ADULT,
        _NUMBERS % 6 + "import kcenter; kcenter.fair_k_center("
        "X, table['sex'].to_pylist(), 132, 'proportional', time_limit=0, scale='minmax')",
        "fair -k 132 --group sex --ignore race --scale minmax --time-limit 0",
        "kind=fair&k=132&group=sex&ignore=race&scale=minmax&time_limit=0",
        _NUMBERS % 6 + "from loadtest.baselines import scipy_farthest_first as f; f(X, 132)",
    ),
    "Kernel, letter, 26 clusters": (
        LETTER,
        _NUMBERS % 16 + "import kcenter; kcenter.GranularBallMKKM(26, random_state=0).fit(X)",
        "kernel -k 26 --ignore label",
        "kind=kernel&n_clusters=26&ignore=label",
        _NUMBERS % 16 + "from sklearn.cluster import SpectralClustering as S; "
        "S(26, affinity='nearest_neighbors', random_state=0).fit((X - X.mean(0)) / X.std(0))",
    ),
    "Replay, storm sites, k=100, 200 answers": (
        STORMS,
        "from loadtest.library import *; stream(DynamicKCenter, storm_sites('haversine'), 100)",
        "replay -k 100 --steps 200",
        None,
        "from loadtest.library import *; from loadtest.rivals import usual_recomputing as r; "
        "list(rival_answers(LazyRecomputing(r(100)), storm_sites('haversine')))",
    ),
}


def _seconds(*command: object) -> str:
    words = list(map(str, command))
    return f"{best_seconds(lambda: subprocess.run(words, check=True, capture_output=True), 2):.1f}"


def main() -> None:
    table(
        "Wall seconds, from a cold process and a file", "", "Library", "Command", "Job", "Baseline"
    )
    with serving() as (_, client):
        for name, (file, script, flags, query, baseline) in FEATURES.items():
            library, other = (
                _seconds(sys.executable, "-c", code, file) for code in (script, baseline)
            )
            command, job = _seconds(*KCENTER, *flags.split(), file), "n/a"
            if query is not None:
                job = f"{best_seconds(partial(run_job, client, query, file.read_bytes()), 2):.1f}"
            row(name, library, command, job, other)


if __name__ == "__main__":
    main()
