"""What bounds a fit's memory: the input is read in chunks, and the sample must fit a budget."""

from kcenter.kernel.presets import Preset

CHUNK_CELLS = 1 << 20
_LEAST_CHUNK_COLUMNS = 32  # narrow rows still need room for their neighbours

# Arrays that are alive beside the kernels, at the most.
_SPARE_KERNELS = 4
_SPARE_BALL_KERNELS = 5
_SAMPLE_COPIES = 5
_CHUNK_COPIES = 8


def chunks(rows: int, columns: int) -> list[slice]:
    step = max(CHUNK_CELLS // max(columns, _LEAST_CHUNK_COLUMNS), 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def needed_mb(preset: Preset, kernels: int, rows: int, columns: int, clusters: int) -> float:
    """An estimate, from above, of the memory that clustering so many sampled rows takes."""
    balls = preset.most_balls(rows, clusters)
    if not preset.singleton_balls:
        balls = min(balls, max(rows // 2, 2 * clusters))  # splitting leaves no singletons
    entry_bytes = 4 if preset.kernels == "graph" else 8
    floats = (
        (kernels + _SPARE_BALL_KERNELS) * balls**2
        + _SAMPLE_COPIES * rows * columns
        + _CHUNK_COPIES * CHUNK_CELLS
    )
    return ((kernels + _SPARE_KERNELS) * rows**2 * entry_bytes + 8 * floats) / 1e6
