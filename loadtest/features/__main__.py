"""`python -m loadtest.features [PART…]`, where the parts are those in `PARTS`."""

import sys

from threadpoolctl import threadpool_limits

from loadtest.features import files, nearest, placement, records, solving

PARTS = {
    "placement": placement,
    "solving": solving,
    "nearest": nearest,
    "files": files,
    "records": records,
}

with threadpool_limits(1):
    for name in sys.argv[1:] or PARTS:
        PARTS[name].main()
