"""A stream's settings."""

from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from kcenter_service.events.schema import MAX_DIMENSION

MAX_K = 10_000

MetricName = Literal["euclidean", "manhattan", "haversine", "cosine"]
TimeUnit = Literal["s", "ms", "us", "ns"]


class Shape(NamedTuple):
    """The settings that cannot change once a stream has had points."""

    metric: MetricName
    dimension: int
    clock: str

    def __str__(self) -> str:
        return f"{self.metric} in {self.dimension} dimensions on the {self.clock} clock"


class StreamSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    k: int = Field(10, ge=1, le=MAX_K, description="The most centres that an answer may have.")
    epsilon: float = Field(0.1, ge=0.001, le=100, description="radius ≤ (2+ε) × lower_bound.")
    mode: Literal["full"] = "full"
    metric: MetricName | None = Field(None, description="Null lets the first point decide.")
    dimension: int | None = Field(
        None, ge=1, le=MAX_DIMENSION, description="Null lets the first point decide."
    )
    clock: Literal["wall", "event"] = Field(
        "wall", description="`event` follows the largest timestamp, for replays."
    )
    ttl: float | None = Field(None, gt=0, description="Seconds, for events that name no expiry.")
    time_unit: TimeUnit | None = Field(None, description="Of epoch numbers. Null goes by size.")
    timezone: str | None = Field(None, description="An IANA name, for times without a zone.")
    id_from_key: bool = Field(False, description="An event without an id takes the Kafka key.")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return (name and ZoneInfo(name).key) or None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("must be an IANA zone, such as UTC or Europe/Rome") from None

    @model_validator(mode="after")
    def _globe_has_two_axes(self) -> Self:
        if self.metric == "haversine" and self.dimension not in (None, 2):
            raise ValueError("haversine has two coordinates, longitude and latitude")
        return self

    @property
    def shape(self) -> Shape | None:
        if self.metric is None or self.dimension is None:
            return None
        return Shape(self.metric, self.dimension, self.clock)

    def updated(self, update: dict[str, Any]) -> "StreamSettings":
        return StreamSettings.model_validate(self.model_dump() | update)


def explain(error: ValidationError) -> str:
    """One line that names each bad setting, and never echoes a value."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc'])) or 'settings'}: {item['msg']}" for item in error.errors()
    )
