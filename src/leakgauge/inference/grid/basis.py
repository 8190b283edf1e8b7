"""The few directions in which the slopes of a spectrum's states lie."""

import numpy as np

from leakgauge.numerics import Floats, Rng

LEADING = 30
_LEFT = 3e-11
"""The share of the slopes' length that a whole basis may leave out."""


def leading_basis(slopes: Floats, rng: Rng) -> Floats:
    """Orthonormal columns that hold most of these rows."""
    basis = np.linalg.qr(slopes.T @ rng.standard_normal((len(slopes), LEADING)))[0]
    return np.linalg.qr(slopes.T @ np.linalg.qr(slopes @ basis)[0])[0]


def whole_basis(slopes: Floats, leading: Floats, most: int, rng: Rng) -> Floats | None:
    """Those columns and more, which hold all but rounding; None if `most` of them will not do."""
    (width, known), length = leading.shape, np.linalg.norm(slopes)
    if most <= known:
        return leading if most == known == width else None
    mixtures = slopes.T @ rng.standard_normal((len(slopes), most - known))
    basis, triangle = np.linalg.qr(np.hstack([leading, mixtures]))
    # Each entry of the diagonal is what the columns before it leave of a random mixture.
    if len(spare := np.flatnonzero(np.abs(triangle.diagonal()[known:]) <= _LEFT * length)):
        return basis[:, : known + spare[0]]
    return basis if most == width else None
