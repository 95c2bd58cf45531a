"""A stream's settings."""

from typing import Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from kcenter.metrics import Float32Metric, MetricName
from kcenter_service.config.bounds import as_numbers, check_bounds
from kcenter_service.config.durations import duration
from kcenter_service.config.flags import Flag
from kcenter_service.config.limits import MAX_DIMENSION
from kcenter_service.errors import Conflict

MAX_K = 10_000
MAX_OUTLIERS = 1_000
MAX_SLACK = 10
HOW_TO_EMPTY = "add ?reset=true to empty it"
_DEFAULT_EPSILON = {"full": 0.1, "compact": 1.0}
_LEAST_COMPACT_EPSILON = 0.1
_FLOAT32_ANGLE = 1.2e-7  # rounding two vectors to float32 changes their angle by less

TimeUnit = Literal["s", "ms", "us", "ns"]
Placement = Literal["points", "anywhere", "sites"]


class Shape(NamedTuple):
    """The settings that cannot change while a stream has live points."""

    mode: str
    metric: MetricName
    dimension: int
    clock: str
    # A sketch is built for one k and ε. In full mode they are None.
    k: int | None
    epsilon: float | None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def kept_in(self, update: dict[str, Any]) -> dict[str, Any]:
        """The update with this shape added. Raises if the update names another."""
        for name, current in self.settings.items():
            if update.get(name) not in (None, current):
                raise Conflict(
                    f"{name} is {current}, and cannot change while a {self.mode} stream has live "
                    f"points; {HOW_TO_EMPTY} first, or use another name"
                )
        return update | self.settings

    def __str__(self) -> str:
        sketch = "" if self.k is None else f", compact with k={self.k} and ε={self.epsilon}"
        return f"{self.metric} in {self.dimension} dimensions on the {self.clock} clock{sketch}"


class StreamSettings(BaseModel):
    """How one stream reads its events and chooses its centres."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    k: Annotated[int, Flag("The most centres that an answer may have.")] = Field(10, ge=1, le=MAX_K)
    epsilon: Annotated[
        float, Flag("radius ≤ (2+ε) × lower_bound (compact: 6+ε, with ε = 1 unless set).")
    ] = Field(_DEFAULT_EPSILON["full"], ge=0.001, le=100)
    outliers: Annotated[int, Flag("Points the radius ignores.")] = Field(0, ge=0, le=MAX_OUTLIERS)
    placement: Annotated[
        Placement, Flag("Where centres stand. Off the points, they stay put. Sites imply `sites`.")
    ] = "points"
    slack: Annotated[
        float, Flag("The share by which the radius may grow, so that such centres travel less.")
    ] = Field(0.0, ge=0, le=MAX_SLACK)
    bounds: Annotated[
        list[float] | None,
        BeforeValidator(as_numbers),
        Flag("The service area, or two corners of a box. Points outside are kept out.", "W,S,E,N"),
    ] = None
    mode: Annotated[Literal["full", "compact"], Flag("`compact` keeps only a sketch.")] = "full"
    metric: Annotated[MetricName | None, Flag("Without one, the first point decides.")] = None
    dimension: int | None = Field(
        None, ge=1, le=MAX_DIMENSION, description="Null lets the first point decide."
    )
    precision: Annotated[
        Literal["auto", "float32", "float64"],
        Flag("`float32` rounds embeddings, to hold them in less memory; `auto` does for `cosine`."),
    ] = "auto"
    clock: Annotated[
        Literal["wall", "event"], Flag("`event` follows the largest timestamp, for replays.")
    ] = "wall"
    ttl: Annotated[
        float | None, Flag("Seconds, for events with no expiry.", "600|10m", parse=duration)
    ] = Field(None, gt=0)
    time_unit: TimeUnit | None = Field(None, description="Of epoch numbers. Null goes by size.")
    timezone: Annotated[str | None, Flag("An IANA name, for times without a zone.", "ZONE")] = None
    id_from_key: bool = Field(False, description="An event without an id takes the Kafka key.")
    publish: bool = Field(False, description="Write its centres to the topic `<topic>.centers`.")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return (name and ZoneInfo(name).key) or None
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError("must be an IANA zone, such as UTC or Europe/Rome") from None

    @model_validator(mode="before")
    @classmethod
    def _epsilon_by_mode(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("mode") == "compact":
            return {"epsilon": _DEFAULT_EPSILON["compact"]} | given
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mode == "compact" and self.epsilon < _LEAST_COMPACT_EPSILON:
            raise ValueError(f"a compact stream needs epsilon of at least {_LEAST_COMPACT_EPSILON}")
        if self.mode == "compact" and self.outliers:
            raise ValueError("a compact stream cannot count points, so it cannot have outliers")
        if self.metric == "haversine" and self.dimension not in (None, 2):
            raise ValueError("haversine has two coordinates, longitude and latitude")
        if self.bounds is not None:
            check_bounds(self.bounds, self.metric, self.dimension)
        return self

    @model_validator(mode="after")
    def _placeable(self) -> Self:
        if self.mode == "compact" and (self.placement != "points" or self.slack):
            raise ValueError("a compact stream has no steady centres, so no placement or slack")
        if self.mode == "compact" and self.publish:
            raise ValueError("a compact stream has no steady centres, so publish must be false")
        if self.metric == "cosine" and self.placement == "anywhere":
            raise ValueError("placement anywhere needs euclidean, manhattan or haversine")
        # An update may give the slack alone, for a stream that has its placement already.
        if self.slack and self.placement == "points" and "placement" in self.model_fields_set:
            raise ValueError("slack needs placement anywhere, or sites")
        return self

    @classmethod
    def stored(cls, settings: dict[str, Any]) -> Self:
        """From a log or a checkpoint. Streams from before there was a `precision` round nothing."""
        return cls.model_validate({"precision": "float64"} | settings)

    @property
    def rounds_to_float32(self) -> bool:
        if self.mode != "full" or not Float32Metric.suits(self.metric, self.dimension or 0):
            return False
        return self.precision == "float32" or (self.precision == "auto" and self.metric == "cosine")

    @property
    def rounding_error(self) -> float:
        """Widened by this much, the bounds for rounded points hold for those that were sent."""
        return _FLOAT32_ANGLE if self.rounds_to_float32 and self.metric == "cosine" else 0.0

    @property
    def shape(self) -> Shape | None:
        if self.metric is None or self.dimension is None:
            return None
        k = self.k if self.mode == "compact" else None
        epsilon = self.epsilon if self.mode == "compact" else None
        return Shape(self.mode, self.metric, self.dimension, self.clock, k, epsilon)

    def updated(self, update: dict[str, Any]) -> StreamSettings:
        """A new mode brings its default ε, and a change to points no slack, unless given."""
        if update.get("placement") == "points":
            update = {"slack": 0.0} | update
        kept = self.model_dump(
            exclude={"epsilon"} if update.get("mode", self.mode) != self.mode else None
        )
        return StreamSettings.model_validate(kept | update)


def explain(error: ValidationError) -> str:
    """One line that names each bad setting, and never echoes a value."""
    places = (".".join(map(str, item["loc"])) or "settings" for item in error.errors())
    causes = (item["msg"].removeprefix("Value error, ") for item in error.errors())
    return "; ".join(map("{}: {}".format, places, causes, strict=True))
