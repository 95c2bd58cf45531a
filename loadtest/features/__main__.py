"""`python -m loadtest.features [PART…]`, where the parts are those in `PARTS`."""

import sys

import pyarrow as pa
from threadpoolctl import threadpool_limits

from loadtest.features import files, nearest, placement, records, solving

PARTS = {
    "placement": placement,
    "solving": solving,
    "nearest": nearest,
    "files": files,
    "records": records,
}

pa.set_cpu_count(1)
with threadpool_limits(1):
    for name in sys.argv[1:] or PARTS:
        PARTS[name].main()
