"""Simulated orders in a city the size of New York, around hot spots that drift."""

import numpy as np

from kcenter_service.events.schema import Event

_CENTER = np.array([-73.95, 40.74])
_DEGREES_PER_KM = np.array([1 / 84.3, 1 / 111.0])
_HOT_SPOTS = 7
_SCATTERED_SHARE = 0.1


class City:
    """Makes up orders around hot spots that circle slowly."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._homes_km = self._rng.uniform(-7, 7, (_HOT_SPOTS, 2))
        self._spreads_km = self._rng.uniform(0.4, 1.2, (_HOT_SPOTS, 1))
        self._turns_per_s = self._rng.uniform(-1, 1, _HOT_SPOTS) / 200
        self._orders = 0

    def orders(self, elapsed_s: float, count: int) -> list[Event]:
        rng = self._rng
        angles = 2 * np.pi * self._turns_per_s * elapsed_s
        spots_km = self._homes_km + 3 * np.column_stack((np.cos(angles), np.sin(angles)))
        spot = rng.integers(_HOT_SPOTS, size=count)
        places_km = spots_km[spot] + self._spreads_km[spot] * rng.normal(size=(count, 2))
        scattered = rng.random(count) < _SCATTERED_SHARE
        places_km[scattered] = rng.uniform(-9, 9, (np.count_nonzero(scattered), 2))
        places = (_CENTER + places_km * _DEGREES_PER_KM).round(5).tolist()
        ttls = rng.uniform(10, 60, count).round(1).tolist()
        first = self._orders
        self._orders += count
        return [
            Event(id=f"order-{number}", lon=lon, lat=lat, ttl=ttl)
            for number, ((lon, lat), ttl) in enumerate(zip(places, ttls, strict=True), first)
        ]

    def grid(self, per_side: int) -> list[list[float]]:
        """Longitudes and latitudes at even steps across the city."""
        steps_km = np.linspace(-9, 9, per_side)
        places_km = np.array([(east, north) for north in steps_km for east in steps_km])
        return list((_CENTER + places_km * _DEGREES_PER_KM).round(5).tolist())
