"""Measures H, how far a stream is from expiring in arrival order.

H is the largest arrival gap between a live point and a later arrival that it outlives, whether or
not that one has expired. A sliding window has H = 0.

At scale s, arrivals are cut into blocks of 2^s. If some point from two or more blocks back
outlives one in a block, then H > 2^s while the longest-lived of those lasts. Every gap of at least
2^(s+1) shows up that way. So if s is the largest scale that shows one, H is between 2^s and
2^(s+2), and 2^(s+1) is within a factor 2. Blocks close like the digits of a binary counter, at a
constant cost per arrival.
"""

import numpy as np

from kcenter._core.saved import Saved, check_within, checked_array
from kcenter.arrays import Floats
from kcenter.compiled import kernel

DISORDER_BYTES = 500  # about what a `Disorder` takes
_SCALES = 63
# For each scale: the soonest expiry in the closed half of the open block; the latest expiry up to
# the end of the previous block, and of the one before; and until when the scale shows a gap.
_SOONEST, _PREVIOUS, _BEFORE_PREVIOUS, _SHOWS_UNTIL = range(4)


@kernel
def _observe(scales: Floats, arrivals: int, expiries: Floats, disordered_until: float) -> float:
    for expiry in expiries:
        arrivals += 1
        latest = max(scales[0, _PREVIOUS], expiry)
        if expiry < latest:
            disordered_until = latest
        soonest = expiry
        s = 0
        while arrivals & ((1 << s) - 1) == 0:
            soonest = min(soonest, scales[s, _SOONEST])
            if scales[s, _BEFORE_PREVIOUS] > soonest:
                scales[s, _SHOWS_UNTIL] = scales[s, _BEFORE_PREVIOUS]
            scales[s, _BEFORE_PREVIOUS] = scales[s, _PREVIOUS]
            scales[s, _PREVIOUS] = latest
            scales[s, _SOONEST] = np.inf
            s += 1
        scales[s, _SOONEST] = soonest
    return disordered_until


_UNREACHED = np.full((_SCALES, 4), -np.inf)
_UNREACHED[:, _SOONEST] = np.inf


def _scales_reached(arrivals: int) -> int:
    return arrivals.bit_length() + 1


class Disorder:
    """Estimates H for one source, from the expiries in their order of arrival."""

    def __init__(self) -> None:
        self._scales = _UNREACHED[:1].copy()
        self._arrivals = 0
        self._disordered_until = -np.inf  # even a gap of 1, which no scale shows

    def _first_scales(self, count: int) -> Floats:
        return np.concatenate((self._scales, _UNREACHED[len(self._scales) : count]))

    def saved(self) -> Saved:
        times = np.append(self._first_scales(_SCALES), self._disordered_until)
        return {"disorder_times": times, "disorder_arrivals": np.array([self._arrivals])}

    @classmethod
    def restored(cls, saved: Saved) -> Disorder:
        disorder = cls()
        times = checked_array(saved, "disorder_times", np.float64, 4 * _SCALES + 1)
        arrivals = checked_array(saved, "disorder_arrivals", np.int64, 1)
        check_within("arrivals", arrivals, 1 << (_SCALES - 3))
        disorder._disordered_until = float(times[-1])
        disorder._arrivals = int(arrivals[0])
        scales = times[:-1].reshape(_SCALES, 4)
        disorder._scales = scales[: _scales_reached(disorder._arrivals)].copy()
        return disorder

    def observe(self, expiries: Floats) -> None:
        count = _scales_reached(self._arrivals + len(expiries))
        if count > len(self._scales):
            self._scales = self._first_scales(count)
        until = _observe(self._scales, self._arrivals, expiries, self._disordered_until)
        self._arrivals = self._arrivals + len(expiries)
        self._disordered_until = until

    def estimate(self, now: float) -> int:
        soonest, _, before_previous, shows_until = self._scales.T
        open_block_shows = before_previous > np.maximum(np.minimum.accumulate(soonest), now)
        showing = np.flatnonzero(open_block_shows | (shows_until > now))
        return 2 << int(showing[-1]) if len(showing) else int(self._disordered_until > now)
