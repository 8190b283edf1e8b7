"""Student's t, whose tails fall as a power."""

from typing import ClassVar

import numpy as np
from scipy.special import betainccinv, betaincinv, digamma, log_ndtr, poch, polygamma, stdtr

from leakgauge.model.families.base import MOMENT_DEPTH, Arguments, Sensitivity
from leakgauge.model.families.domains import POSITIVE, REAL, between
from leakgauge.model.families.masses import log_tail_ratio
from leakgauge.model.families.tailed import FAINT, FURTHEST, Tailed
from leakgauge.numerics import Floats, Rng, quiet

_BODY = 12.0
"""Beyond this depth, panels grow fourfold."""


def _log_height(df: Floats) -> Floats:
    """The log density at the mean, for a scale of 1."""
    return np.asarray(np.log(poch(df / 2, 0.5) / np.sqrt(np.pi * df)))


def _log_stretch(gap: Floats, unit: Floats) -> Floats:
    """log(1 + (gap / unit)²), also where the square overflows."""
    logs = np.log1p((gap / unit) ** 2)
    if logs.max(initial=0) < np.inf:
        return logs
    return np.where(logs < np.inf, logs, 2 * (np.log(np.abs(gap)) - np.log(unit)))


class StudentT(Tailed):
    name = "student_t"
    parameters: ClassVar = {
        "df": between(0.1, 1e9, "below that, readings are too large for floating point"),
        "mean": REAL,
        "scale": POSITIVE,
    }
    has_heavy_tail = True
    reach = 36.0

    @quiet
    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        df, mean, scale = args
        stretch = _log_stretch(x - mean, scale * np.sqrt(df))
        return np.asarray(_log_height(df) - np.log(scale) - (df + 1) / 2 * stretch)

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        df, mean, scale = args
        z = (x - mean) / scale
        pull = (df + 1) * z / (df + z * z)
        of_df = digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(z * z / df) + (pull * z - 1) / df
        # This form cancels for a large df, so its limit takes over.
        exact = (polygamma(1, df / 2) - polygamma(1, (df + 1) / 2)) / 4
        exact -= (df + 5) / (2 * df * (df + 1) * (df + 3))
        return {
            0: Sensitivity(of_df / 2, np.where(df < 1e3, exact, 3.5 / df**4), is_exact=False),
            1: Sensitivity(pull / scale, (df + 1) / (df + 3) / scale**2),
            2: Sensitivity((pull * z - 1) / scale, 2 * df / (df + 3) / scale**2),
        }

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        df, mean, scale = args
        return mean + np.clip(scale * rng.standard_t(df), -FURTHEST, FURTHEST)

    @quiet
    def _distance(self, depth: float, args: Arguments) -> Floats:
        """A tail is below (1 + z² / df) ** (-df / 2)."""
        df, _, scale = args
        z = np.exp(depth / df) * np.sqrt(-df * np.expm1(-2 * depth / df))
        return np.asarray(np.minimum(scale * z, FURTHEST))

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        distance = self._distance(depth, args)
        return args[1] - distance, args[1] + distance

    def centre(self, args: Arguments) -> Floats:
        return args[1]

    def smoothness(self, args: Arguments) -> Floats:
        return np.asarray(args[2] * np.sqrt(np.minimum(args[0], 1)))

    def panel_edges(self, depth: float, args: Arguments) -> Floats:
        """Rings about each mean, of radii that double. Rounded, so that states share them."""
        first = np.floor(np.log2(self.smoothness(args)))
        body, last = (np.log2(self._distance(each, args)) for each in (_BODY, depth))
        found = []
        for octave in np.arange(first.min(), last.max() + 2):
            means = args[1][(first <= octave) & (octave <= (body if octave % 2 else last + 2))]
            radius = 2**octave
            middles = np.unique(np.rint(2 * means / radius)) * radius / 2
            found += [middles - radius, middles + radius, *[middles] * (octave in first)]
        return np.concatenate(found)

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        """To where as much is left of the tail as of a Normal's."""
        return args[0], self.from_normal(np.full(1, sds), args).clip(-1e99, 1e99), args[2]

    def tail_orders(self, args: Arguments) -> tuple[Arguments, ...]:
        return (-args[0],), (-args[0],)

    def moment_depth(self, power: float, args: Arguments) -> float:
        df = float(args[0].min())
        return MOMENT_DEPTH * df / (df - power) if df > power else np.inf

    def _log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        df, mean, scale = args
        gap = np.abs(x - mean)
        tail = stdtr(df, -gap / scale)
        small = np.log(tail)
        if (is_far := ((tail < FAINT) | (gap > 1e100 * scale)) & (gap < np.inf)).any():
            df, gap, scale = df[is_far], gap[is_far], scale[is_far]
            share = np.exp(-_log_stretch(gap, scale * np.sqrt(df)))
            ratio = log_tail_ratio((df + 1) / 2 * share, share, df / 2 + 1, 1, 32)
            density = self.log_mass(gap, (df, np.zeros(1), scale))
            small[is_far] = density + np.log(gap / df) + ratio
        large = np.log1p(-np.exp(small))
        return np.where(x < mean, small, large), np.where(x < mean, large, small)

    @quiet
    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        """Both tails together are an incomplete beta function of df / (df + t²)."""
        z, df, mean, scale = np.broadcast_arrays(z, *args)
        log_both = log_ndtr(-np.abs(z)) + np.log(2)
        both, t = np.exp(log_both), np.empty(z.shape)
        is_near = z * z < np.where(df > 1, 0.4 * df, 0.4 * df**2)
        rest = betainccinv(0.5, df[is_near] / 2, both[is_near])
        t[is_near] = np.sqrt(rest / (1 - rest))
        share = betaincinv(df[~is_near] / 2, 0.5, both[~is_near])
        t[~is_near] = np.sqrt((1 - share) / share)
        far = np.exp((_log_height(df) + np.log(4 / df) / 2 - log_both) / df)
        t = np.where(far > 1e9, far, t) * np.sqrt(df)
        return np.asarray(mean + scale * np.copysign(t, z))
