"""`python -m loadtest [PART…]`: every table in the docs, each part in a process of its own.

Two rivals run only if they are installed, in environments of their own. Set QUIX_PYTHON to an
interpreter with quixstreams and fpsample, and SPOPT_PYTHON to one with spopt and highspy.
"""

import subprocess
import sys

PARTS = [
    "matrix", "library", "quality", "placement", "solve", "scaling", "memory", "kafka", "arrow",
    "features", "latency", "durability", "isolation", "interfaces", "fair", "kernel", "jobs",
    "paper",
]  # fmt: skip

for part in sys.argv[1:] or PARTS:
    subprocess.run([sys.executable, "-m", f"loadtest.{part}"], check=True)
