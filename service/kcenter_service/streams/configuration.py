"""A stream's settings and places, and the rules for changing them."""

from typing import Any, NamedTuple

from kcenter.metrics import position_faults
from kcenter.partitioned import PartitionedCompactKCenter, PartitionedKCenter, PartitionedModel
from kcenter_service.config.bounds import are_outside
from kcenter_service.config.stream import HOW_TO_EMPTY, StreamSettings
from kcenter_service.errors import Conflict
from kcenter_service.events.places import (
    NOUNS,
    PlaceChanges,
    PlaceKind,
    PlaceList,
    StreamPlaces,
    changed,
)

INFERABLE = ("metric", "dimension")


class Configuration(NamedTuple):
    """How a stream is set up. It is replaced, never changed, so any thread may read it."""

    settings: StreamSettings
    places: StreamPlaces
    inferred: tuple[str, ...] = ()  # which of `INFERABLE` the user did not give

    def updated(
        self, update: dict[str, Any], changes: PlaceChanges, *, has_points: bool = False
    ) -> Configuration:
        """The configuration after a change. Raises if the change is not allowed."""
        places = changed(self.places, changes)
        settings = self._settings_after(update, places, has_points)
        not_given = {*self.inferred, *self._unset}
        inferred = (name for name in INFERABLE if name in not_given and update.get(name) is None)
        return Configuration(settings, places, tuple(inferred))

    @property
    def _unset(self) -> tuple[str, ...]:
        return tuple(name for name in INFERABLE if getattr(self.settings, name) is None)

    def _settings_after(
        self, update: dict[str, Any], places: StreamPlaces, has_points: bool
    ) -> StreamSettings:
        old = self.settings
        update = _with_implied_placement(old, update, places)
        if has_points and old.shape is not None:
            update = old.shape.kept_in(update)
            if old.rounds_to_float32 and not old.updated(update).rounds_to_float32:
                raise Conflict(
                    "its live points are rounded to float32, so precision cannot become float64; "
                    f"{HOW_TO_EMPTY} first, or use another name"
                )
        elif all(each.degrees for each in places.values()):
            # Forget what was inferred, so that the next points, or places in degrees, decide it
            # again. Places with bare coordinates could not tell the metric, so they keep it.
            update = dict.fromkeys(self.inferred) | update
        return _shaped_by(old.updated(update), places)

    def with_first_points(self, settings: StreamSettings) -> Configuration:
        """`settings` has the metric and dimension that those points decided."""
        return Configuration(settings, self.places, inferred=self._unset)

    # The library's model.

    def new_model(self) -> PartitionedModel:
        """Until the shape is known, one that only remembers deletes and renewals."""
        settings = self.settings
        metric = settings.shape.metric if settings.shape else "euclidean"
        if settings.mode == "compact":
            return PartitionedCompactKCenter(settings.k, settings.epsilon, metric)
        model = PartitionedKCenter(settings.k, settings.epsilon, metric, outliers=settings.outliers)
        if settings.placement != "points" or self.places:
            self._place(model)
        return model

    def update_model(self, model: PartitionedKCenter, old: Configuration) -> None:
        """Tell a model what has changed. It keeps its points."""
        settings = self.settings
        wanted = (settings.k, settings.epsilon, settings.outliers)
        if (model.k, model.epsilon, model.outliers) != wanted:
            model.reconfigure(*wanted)
        if self._placing != old._placing:
            self._place(model)

    @property
    def _placing(self) -> tuple[str, float, StreamPlaces]:
        return self.settings.placement, self.settings.slack, self.places

    def _place(self, model: PartitionedKCenter) -> None:
        places = {kind: each.for_model() for kind, each in self.places.items()}
        model.place(
            self.settings.placement,
            slack=self.settings.slack,
            sites=places.get("sites"),
            fixed=places.get("fixed"),
        )


def _with_implied_placement(
    settings: StreamSettings, update: dict[str, Any], places: StreamPlaces
) -> dict[str, Any]:
    """The update, with the placement that follows from the places that the stream will have.

    Centres whose sites are all removed stay where they are, if the metric lets them.
    """
    asked = update.get("placement")
    if places and update.get("mode", settings.mode) == "compact":
        raise Conflict("a compact stream cannot have sites or fixed centres")
    if "sites" in places:
        if asked not in (None, "sites"):
            raise Conflict(f"placement cannot be {asked} while there are sites; delete them first")
        return update | {"placement": "sites"}
    if asked == "sites":
        raise Conflict("placement cannot be sites until there are some; giving them sets it")
    if asked is None and settings.placement == "sites":
        is_cosine = update.get("metric", settings.metric) == "cosine"
        return update | {"placement": "points" if is_cosine else "anywhere"}
    return update


def _shaped_by(settings: StreamSettings, places: StreamPlaces) -> StreamSettings:
    """Places decide an open metric and dimension, as first points do. Raises unless they fit."""
    for kind, each in sorted(places.items(), key=lambda item: not item[1].degrees):
        if settings.shape is None:
            settings = settings.updated(_shape_of(kind, each, settings))
        if each.dimension != settings.dimension:
            raise Conflict(
                f"the {NOUNS[kind]} have {each.dimension} coordinates, "
                f"but the stream has {settings.dimension}"
            )
        if fault := next(iter(position_faults(settings.metric, each.coords)), None):
            rows, rule = fault
            raise Conflict(f"among the {NOUNS[kind]} is {each.ids[rows.argmax()]!r}, but {rule}")
    return settings


def check_in_bounds(settings: StreamSettings, given: PlaceChanges) -> None:
    """For places as they are given. New bounds are not checked, so that a stream can move town."""
    for kind, each in given.items():
        if each is None or settings.bounds is None:
            continue
        if are_outside(settings.bounds, settings.metric, each.coords).all():
            is_map = settings.metric == "haversine"
            hint = "; are longitude and latitude swapped?" if is_map else ""
            raise Conflict(
                f"all the {NOUNS[kind]} lie outside the stream's bounds, such as "
                f"{each.ids[0]!r} at {each.coords[0].tolist()}{hint}"
            )


def _shape_of(kind: PlaceKind, places: PlaceList, settings: StreamSettings) -> dict[str, Any]:
    if settings.metric is None and places.dimension == 2 and not places.degrees:
        raise Conflict(
            f"the {NOUNS[kind]} may or may not be on a map; give them as lon and lat, or name "
            "the stream's metric"
        )
    return {
        "metric": settings.metric or ("haversine" if places.degrees else "euclidean"),
        "dimension": settings.dimension or places.dimension,
    }
