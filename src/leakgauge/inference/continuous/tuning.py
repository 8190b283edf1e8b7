"""What an integral costs, and where to spend more until its bias is small."""

import math
from dataclasses import replace

from leakgauge.inference.continuous.integral import Check, bias_bound
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.proposal import Care
from leakgauge.numerics import Floats

LEAST_CARE = Care(below=Care(draws=4, starts=1 / 64))
_MOST_STARTS, _MOST_DRAWS = 256, 2**15


def terms_of(level: Level, care: Care) -> float:
    """For one row. A term takes about as long as one of the grid's."""
    point, below = 20 + 1.2 * level.width, care.below or care
    if not level.is_drawn:
        return level.choices * point
    climbs = (level.unknowns > 0) * (3 + 8 * (care.starts + care.kernels))
    climbing = climbs * ((level.unknowns + 1) * point + 60 + level.unknowns**3 / 200)
    inner = sum(len(child.copies) * terms_of(child.level, below) for child in level.children)
    normals = (1 + care.kernels + math.sqrt(care.starts)) * (3 + level.unknowns)
    return level.choices * (
        climbing + care.draws * (1 + care.refits / 2) * (point + inner + normals)
    )


def raised(care: Care, checks: Floats, allowed: float) -> Care:
    """More care where the mean checks call for it, if they do. Modes come first, since one that
    was missed spoils the weights."""
    below = care.below or care
    if checks[Check.MISSED] > allowed / 8 and care.starts < _MOST_STARTS:
        return replace(care, starts=max(4, 4 * care.starts))
    if checks[Check.MISSED_BELOW] > allowed / 8 and below.starts < _MOST_STARTS:
        return replace(care, below=replace(below, starts=max(4, 4 * below.starts)))
    if (
        checks[Check.VARIANCE_BELOW] > (0.5 if below.has_tails else 0.05)
        and below.draws < _MOST_DRAWS
    ):
        return replace(care, below=replace(below, draws=4 * below.draws))
    bias = float(bias_bound(checks)) - checks[Check.MISSED] - checks[Check.MISSED_BELOW]
    is_uneven = checks[Check.VARIANCE] * care.draws > 2 + 8 * checks[Check.VARIANCE_BELOW]
    if care.draws >= _MOST_DRAWS or (bias <= allowed and (care.kernels or not is_uneven)):
        return care
    draws = min(
        care.draws * 2 ** min(math.ceil(math.log2(max(bias / allowed, 1.5))), 2), _MOST_DRAWS
    )
    kernels = min(max(draws // 32, 12), 96) if is_uneven or care.kernels else 0
    return replace(care, draws=draws, kernels=kernels)


def needs_rerun(care: Care, checks: Floats, allowed: float) -> bool:
    """Whether the whole run found a fault that the pilot missed, beyond the noise between them."""
    missed = checks[Check.MISSED] + checks[Check.MISSED_BELOW]
    is_short = missed > allowed / (4 if care.starts < 1 else 1) or bias_bound(checks) > 2 * allowed
    return bool(is_short and raised(care, checks, allowed) != care)
