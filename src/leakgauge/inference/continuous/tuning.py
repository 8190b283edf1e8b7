"""What an integral costs, and where to spend more until its bias is small."""

import math
from dataclasses import replace

from leakgauge.inference.continuous.integral import Check, bias_bound
from leakgauge.inference.continuous.joint import can_draw_jointly
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.proposal import Care
from leakgauge.numerics import Floats

LEAST_CARE = Care(below=Care(draws=1, starts=1 / 64))
_MOST_STARTS, _MOST_DRAWS = 256, 2**15


def terms_of(level: Level, care: Care) -> float:
    """For one row. A term takes about as long as one of the grid's."""
    point, below = 20 + 1.2 * level.width, care.nested
    if not level.is_drawn:
        return level.choices * point
    is_joint = care.below is not None and care.below.draws == 1 and can_draw_jointly(level)
    climbs = (level.unknowns > 0 or is_joint) * (3 + 8 * (care.starts + care.kernels))
    climbing = climbs * ((level.unknowns + 1) * point + 60 + level.unknowns**3 / 200)
    inner = sum(len(child.copies) * terms_of(child.level, below) for child in level.children)
    inner = 4 * level.width if is_joint else inner
    normals = (1 + care.kernels + math.sqrt(care.starts)) * (3 + level.unknowns)
    return level.choices * (
        climbing + care.draws * (1 + care.refits / 2) * (point + inner + normals)
    )


def raised(care: Care, checks: Floats, allowed: float) -> Care:
    """More care where the mean checks call for it, if they do."""
    below = care.below or care
    is_joint, has_more_modes = below.draws == 1, _lacks_modes(care, checks[Check.MISSED], allowed)
    if has_more_modes:
        care = replace(care, starts=max(4, 4 * care.starts))
    if _lacks_modes(below, checks[Check.MISSED_BELOW], allowed):
        return replace(
            care, below=care.nested if is_joint else replace(below, starts=max(4, 4 * below.starts))
        )
    if (
        checks[Check.VARIANCE_BELOW] > (0.5 if below.has_tails else 0.05)
        and below.draws < _MOST_DRAWS
    ):
        return replace(care, below=replace(below, draws=4 * below.draws))
    bias = float(bias_bound(checks)) - checks[Check.MISSED] - checks[Check.MISSED_BELOW]
    # A mode that was missed spoils the weights, which then say nothing of the others.
    is_uneven = (
        not has_more_modes
        and checks[Check.VARIANCE] * care.draws > 2 + 8 * checks[Check.VARIANCE_BELOW]
    )
    if care.draws >= _MOST_DRAWS or (bias <= allowed and (care.kernels or not is_uneven)):
        return care
    draws = min(care.draws * (4 if bias > 2 * allowed and not has_more_modes else 2), _MOST_DRAWS)
    kernels = min(max(draws // 32, 12), 96) if is_uneven or care.kernels else 0
    return replace(care, draws=draws, kernels=kernels)


def _lacks_modes(care: Care, missed: float, allowed: float) -> bool:
    """A single start finds only a little of what there is to find."""
    return care.starts < _MOST_STARTS and missed > allowed / (8 if care.starts < 1 else 2)


def needs_rerun(care: Care, checks: Floats, allowed: float) -> bool:
    """Whether the whole run found a fault that the pilot missed, beyond the noise between them."""
    missed = checks[Check.MISSED] + checks[Check.MISSED_BELOW]
    is_short = missed > allowed / (4 if care.starts < 1 else 1) or bias_bound(checks) > 2 * allowed
    return bool(is_short and raised(care, checks, allowed) != care)
