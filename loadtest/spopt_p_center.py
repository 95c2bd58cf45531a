"""Solves one p-center problem with PySAL's spopt, and prints its radius and CPU seconds.

It runs under an interpreter of its own, and reads k and the points as JSON from standard input.
"""

import json
import sys
import time

import pulp
from scipy.spatial.distance import cdist
from spopt.locate import PCenter

k, points, time_limit = json.load(sys.stdin)
started = time.process_time()
model = PCenter.from_cost_matrix(cdist(points, points), p_facilities=k)
try:
    model.solve(pulp.HiGHS(msg=False, threads=1, timeLimit=time_limit), results=False)
    radius = model.problem.objective.value()
except RuntimeError:  # its time ran out before it had any answer
    radius = float("inf")
print(json.dumps([radius, time.process_time() - started]))
