"""Fair k-center as a job."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from kcenter import FairSolution, fair_k_center, ordinal_fair_k_center
from kcenter.fair import check_quotas
from kcenter.inputs import checked_points
from kcenter.metrics import Metric, MetricName
from kcenter_service.config.flags import Flag
from kcenter_service.config.stream import MAX_K
from kcenter_service.jobs.data import Data
from kcenter_service.streams.answers import Bounds

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_K)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Not a tuple: in a union with a constrained integer, one crashes msgspec 0.23.
Range = Annotated[list[Count | Share | None], msgspec.Meta(min_length=2, max_length=2)]
Quota = Count | Share | Range
Proportional = Literal["proportional"]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
SEED_FLAG = Flag("Drives all that is random.")
METRIC_FLAG = Flag("Default: haversine for lon and lat, else euclidean.")


class FairCenter(msgspec.Struct):
    """A chosen point, and how many points it serves."""

    id: int | str
    group: int | str
    coords: list[float] | None
    size: int
    payload: Any = msgspec.UNSET  # if it is a stream's point that has one


class FairResult(msgspec.Struct, tag_field="kind", tag="fair"):
    """A fair job's answer: lower_bound ≤ the best radius that the quotas allow ≤ radius.

    The point `ids[i]` is served by `centers[labels[i]]`. With quotas by attribute, `counts` and
    `quotas` have an object for each attribute.
    """

    centers: list[FairCenter]
    radius: float
    lower_bound: float
    counts: dict[str, int | dict[str, int]]
    quotas: dict[str, tuple[int, int] | dict[str, tuple[int, int]]]
    queries: int | None
    notes: list[str]
    ids: list[int | str]
    labels: list[int]


def _lookalikes(groups: Iterable[int | str]) -> list[str]:
    spellings = defaultdict(list)
    for group in groups:
        spellings[str(group).casefold().strip(" .")].append(repr(group))
    alike = (" and ".join(names) for names in spellings.values() if len(names) > 1)
    return [f"{names} look alike, but are separate groups" for names in alike]


def _by_text(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): _by_text(v) if isinstance(v, dict) else v for key, v in values.items()}


def _group_of(data: Data, row: int) -> Any:
    if data.groups is not None:
        return data.groups[row]
    return "/".join(str(column[row]) for column in (data.attributes or {}).values())


class Fair(msgspec.Struct, tag_field="kind", tag="fair", forbid_unknown_fields=True):
    """Asks for exactly k centres, with quotas by group, or by attribute and then by group.

    A quota is a count, a share or [least, most]; other groups are free.
    """

    k: Annotated[int, msgspec.Meta(ge=1, le=MAX_K), Flag("The number of centres.")]
    quotas: dict[str, Quota | dict[str, Quota] | Proportional] | Proportional = "proportional"
    tolerance: Annotated[float | None, Flag("How far from proportion, from 0 to 1.")] = None
    metric: Annotated[Literal[MetricName, "gower"] | None, METRIC_FLAG] = None
    scale: Annotated[Literal["standard", "minmax"] | None, Flag("Scale each column first.")] = None
    time_limit: Annotated[float, msgspec.Meta(ge=0, le=86_400), Flag("To polish.", "SECONDS")] = 1.0
    distortion: Literal[3, 5] = 5
    proxy: bool = False
    seed: Annotated[Seed | None, SEED_FLAG] = None

    def _groups(self, data: Data) -> list[Any] | dict[str, list[Any]]:
        """A file's columns each have their own quotas, unless those name groups such as F/White."""
        if (attributes := data.attributes) is not None:
            if isinstance(self.quotas, str):
                by_attribute = len(attributes) > 1
            else:
                by_attribute = any(isinstance(each, dict | str) for each in self.quotas.values())
            if by_attribute or data.groups is None:
                return attributes
        if data.groups is None or None in data.groups:
            lacking = len(data) if data.groups is None else data.groups.count(None)
            raise ValueError(f"{lacking} of the {len(data)} points have no group; all need one")
        return data.groups

    def check(self, data: Data) -> None:
        """What can be refused without doing the work."""
        groups = self._groups(data)
        requests = [self.quotas] if isinstance(self.quotas, str) else list(self.quotas.values())
        if self.tolerance is not None and "proportional" not in requests:
            raise ValueError("a tolerance goes only with proportional quotas")
        check_quotas(groups, self.k, self.quotas, self.tolerance)
        if data.points is None:
            if self.metric or self.scale:
                raise ValueError(
                    "rankings come with their own distances, so take no metric or scale"
                )
        elif self.proxy:
            raise ValueError("proxy goes only with rankings")
        elif self.metric != "gower":
            checked_points(data.points, Metric(self.metric or "euclidean"), None)
        elif self.scale:
            raise ValueError("gower scales each column by its range, so takes no scale")

    def _solve(self, data: Data, progress: Callable[[float], object]) -> FairSolution:
        request: dict[str, Any] = {"groups": self._groups(data), "k": self.k, "quotas": self.quotas}
        request |= {"tolerance": self.tolerance, "seed": self.seed}
        if data.rankings is not None and data.distances is not None:
            request |= {"distortion": self.distortion, "proxy": self.proxy}
            return ordinal_fair_k_center(data.rankings, data.distances, **request)
        request |= {"metric": self.metric or "euclidean", "time_limit": self.time_limit}
        points = data.table or np.asarray(data.points)
        return fair_k_center(points, scale=self.scale, progress=progress, **request)

    def run(self, data: Data, progress: Callable[[float], object]) -> FairResult:
        fair = self._solve(data, progress)
        ids = data.names
        sizes = np.bincount(fair.labels).tolist()
        centers = []
        for i, size in zip(fair.indices.tolist(), sizes, strict=True):
            coords = None if data.points is None or data.table else data.points[i].tolist()
            centers.append(FairCenter(ids[i], _group_of(data, i), coords, size, data.payload(i)))
        tallies = fair.counts.values() if isinstance(self._groups(data), dict) else [fair.counts]
        bounds = Bounds(fair.lower_bound, fair.radius).widened(data.rounding_error(self.metric))
        return FairResult(
            centers=centers,
            radius=bounds.radius,
            lower_bound=bounds.lower_bound,
            counts=_by_text(fair.counts),
            quotas=_by_text(fair.quotas),
            queries=fair.queries,
            notes=[*(note for tally in tallies for note in _lookalikes(tally)), *fair.notes],
            ids=ids,
            labels=fair.labels.tolist(),
        )
