"""Add independent privacy losses up on a grid, with epsilon held from above and from below.

A loss between two grid points is shared between them so that its chance under s and under s' both
stay ("connect the dots"). That pair is easier to tell apart than the true one, which gives the
upper end. A threshold on the sum of the rounded losses is a real test of the true pair, which
gives the lower end. Both err by the square of the step.

Chances are tilted by exp(tilt * loss), so that those near epsilon are the largest, however small
delta is, and round-off spares them. The step grows as the sum widens, so n draws cost log n.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import fft

from leakgauge.measures.privacy_loss import (
    TILTS,
    Bracket,
    Loss,
    best_threshold,
    log_cumsum,
    log_peak,
)
from leakgauge.numerics import EPS, Floats

GRID_POINTS = 2**19
FIRST_POINTS = 4e6
"""In the first grids of all the losses together."""
_NEGLIGIBLE = 1e-14


class _Grid(NamedTuple):
    """The losses top, top - step and so on. A loss at a distance x below the top has the chance
    masses[0] * exp(scales[0] + tilt * x) under s, and the same with tilt + 1 in row 1 under s'."""

    top: float
    step: float
    masses: Floats
    scales: Floats
    noise: float
    """The share of the masses that round-off and trimming may have put in the wrong place."""

    @property
    def size(self) -> int:
        return int(self.masses.shape[1])

    @property
    def distances(self) -> Floats:
        return np.arange(self.size, dtype=float) * self.step


@dataclass
class Composer:
    """It keeps the tilt and the step that served, for losses that are nearly the same."""

    tilt: float
    coarseness: float = 2.5
    terms: float = field(default=0.0, init=False)
    _unit: float = field(default=1.0, init=False)
    _is_capped: bool = field(default=False, init=False)

    def bracket(self, losses: Sequence[Loss], room: float, gap: float, floor: float) -> Bracket:
        """No wider than `gap`, unless it lies below the `floor` or the grid is at its limit."""
        low, high = -math.inf, math.inf
        stages = max(loss.count for loss in losses).bit_length() + (len(losses) - 1).bit_length()
        widths = sum(float(np.ptp(self._telling(loss)[0])) for loss in losses)
        finest = math.sqrt(len(losses)) * widths / FIRST_POINTS
        if not self.terms and len(losses) == 1 and len(np.unique(losses[0].values.round(9))) <= 3:
            self.coarseness *= 3  # sums lie far apart, so rounding seldom takes one across epsilon
        for _ in range(5):
            wanted = self.coarseness * math.sqrt(gap / stages / (self.tilt + 0.5))
            share, exponent = math.frexp(max(wanted, finest))  # with few bits, multiples are exact
            self._unit, self._is_capped = (
                math.ldexp(round(16 * share) / 16, exponent),
                wanted < finest,
            )
            found, is_noisy = self._read(self._sum(losses, self._unit), room)
            low, high = max(low, found.low), min(high, found.high)
            if high - low <= gap or high <= floor:
                break
            if not (is_noisy or self._is_capped):
                self.coarseness *= max(0.8 * math.sqrt(gap / (high - low)), 1 / 16)
            elif is_noisy and (tilt := self._tilt_at(losses, max(low, 0))) != self.tilt:
                self.tilt = tilt
            else:
                break
        return Bracket(min(low, high), high)

    def _tilt_at(self, losses: Sequence[Loss], epsilon: float) -> float:
        """The one that makes the losses near this epsilon likeliest."""
        tilts = np.append(TILTS, self.tilt * 2 ** np.linspace(-0.5, 0.5, 17))
        cumulants = sum(loss.count * loss.cumulants(tilts) for loss in losses)
        best = float(tilts[np.argmin(cumulants + log_peak(tilts) - tilts * epsilon)])
        return min(best, float(TILTS[-1]))

    def _sum(self, losses: Sequence[Loss], step: float) -> _Grid:
        """Something that enters the sum k times has a step of at most `step` / sqrt(k)."""
        if len(losses) == 1:
            return self._power(losses[0], step)
        halves = losses[: len(losses) // 2], losses[len(losses) // 2 :]
        grids = [self._sum(half, step / math.sqrt(2)) for half in halves]
        step = self._step(step, max(grid.size * grid.step for grid in grids))
        step = max(step, *(grid.step for grid in grids))
        return self._convolved(*(self._coarser(grid, step) for grid in grids))

    def _telling(self, loss: Loss) -> tuple[Floats, Floats]:
        """The values and their log chances, but for those that the tilt makes negligible."""
        tilted = loss.logs + self.tilt * loss.values
        kept = tilted >= tilted.max() + math.log(_NEGLIGIBLE / loss.count / len(tilted))
        return loss.values[kept], loss.logs[kept]

    def _power(self, loss: Loss, step: float) -> _Grid:
        values, logs = self._telling(loss)
        top = float(values.max())
        distances: Floats = top - values
        rows = np.array([logs, logs - top]) - self.tilt * distances
        first = self._step(step / math.sqrt(loss.count), distances.max())
        total = one = self._shared_out(top, distances, rows, first, _NEGLIGIBLE / loss.count)
        for shift in reversed(range(loss.count.bit_length() - 1)):
            wanted = self._step(step / math.sqrt(2 << shift), total.size * total.step)
            total = self._coarser(total, wanted)
            if loss.count >> shift & 1:
                one = self._coarser(one, total.step)
                total = self._convolved(total, total, one)
            else:
                total = self._convolved(total, total)
        return total

    def _step(self, wanted: float, width: float) -> float:
        """The unit times a power of two, so that grids fit into each other."""
        doublings = math.floor(math.log2(wanted / self._unit) + 1e-9)
        if width > GRID_POINTS * math.ldexp(self._unit, doublings):
            self._is_capped = True
            doublings = math.ceil(math.log2(width / GRID_POINTS / self._unit))
        return math.ldexp(self._unit, doublings)

    def _coarser(self, grid: _Grid, step: float) -> _Grid:
        if step <= grid.step:
            return grid
        logs = np.log(grid.masses) + grid.scales[:, None]
        return self._shared_out(grid.top, grid.distances, logs, step, grid.noise)

    def _shared_out(
        self, top: float, distances: Floats, logs: Floats, step: float, noise: float
    ) -> _Grid:
        """From tilted log chances [2, losses] at these distances below the top."""
        places = (distances / step).astype(np.intp)
        below = np.clip(distances - places * step, 0, step)
        above, size, whole = step - below, int(places.max()) + 2, math.log(-math.expm1(-step))
        tilts = self.tilt + np.array([[0], [1]])
        up = logs + (np.log(-np.expm1(-above)) - whole) + tilts * below
        down = logs + (np.log(-np.expm1(-below)) - whole - above) - tilts * above
        scales = np.maximum(up.max(axis=1), down.max(axis=1))
        masses = np.array(
            [
                np.bincount(places, np.exp(a - scale), size)
                + np.bincount(places + 1, np.exp(b - scale), size)
                for a, b, scale in zip(up, down, scales, strict=True)
            ]
        )
        totals = masses.sum(axis=1)
        self.terms += 4 * len(places) + size + 2000
        return _Grid(top, step, masses / totals[:, None], scales + np.log(totals), noise)

    def _convolved(self, *grids: _Grid) -> _Grid:
        size, step = sum(grid.size - 1 for grid in grids) + 1, grids[0].step
        length = fft.next_fast_len(size, real=True)
        spectra = {id(grid): grid.masses for grid in grids}
        spectra = {key: fft.rfft(masses, length) for key, masses in spectra.items()}
        masses = fft.irfft(math.prod(spectra[id(grid)] for grid in grids), length)[:, :size]
        is_real = masses > 2 * EPS * masses.max(axis=1, keepdims=True)
        noise = 2 * EPS * math.sqrt(size * (masses[0] @ masses[0]))
        noise += float(np.abs(masses).sum(axis=1, where=~is_real).max())
        # The total is right, so noise only moves mass, and a short move changes little.
        noise *= min(1, math.e * (self.tilt + 1) * size * step)
        first, last = np.flatnonzero(is_real.any(axis=0))[[0, -1]]
        masses = (masses * is_real)[:, first : last + 1]
        scales = sum(grid.scales for grid in grids) + (self.tilt + np.arange(2)) * first * step
        self.terms += 8 * length + 2000
        return _Grid(
            sum(grid.top for grid in grids) - first * step,
            step,
            masses / masses.sum(axis=1, keepdims=True),
            scales,
            noise + sum(grid.noise for grid in grids),
        )

    def _read(self, grid: _Grid, room: float) -> tuple[Bracket, bool]:
        """And whether round-off, more than the step, keeps the ends apart."""
        tilt, distances = self.tilt, grid.distances
        weights = grid.scales[:, None] + np.outer([tilt, tilt + 1], distances)
        log_p, log_q = np.log(grid.masses) + weights
        above_p, above_q, rounded_q = map(log_cumsum, (log_p, log_q, log_p - grid.top + distances))
        noise_p, noise_q = weights + math.log(grid.noise)
        least_p = above_p + np.log1p(-np.exp(np.minimum(noise_p - above_p, 0)))
        low = best_threshold(least_p, np.logaddexp(above_q, noise_q), room)
        plain = best_threshold(above_p, rounded_q, room)
        # From this epsilon on, the noise can add at most half the room to delta.
        safe = grid.top + (noise_p[0] + float(log_peak(tilt)) - math.log(room / 2)) / tilt
        left = room * (1 - math.exp(-tilt * max(plain - safe, 0)) / 2)
        high = max(safe, best_threshold(above_p, rounded_q, left))
        self.terms += 8 * grid.size
        from_step = plain - best_threshold(above_p, above_q, room)
        return Bracket(low, high), not from_step > (high - low) / 2
