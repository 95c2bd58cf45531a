"""Makes several replicas answer as one. A lone replica takes the same path, with no peers.

Each partition's owner decodes, checks and checkpoints it. Each stream's home answers for it, from a
mirror of the stream's points on the other replicas' partitions. So a stream has one model and one
set of centres, and its guarantee does not depend on how it is spread.
"""
