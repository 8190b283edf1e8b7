"""Where a rule's verdict flips over a continuous reading, so that quadrature can cut there."""

from dataclasses import replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.nodes import Resolution, Windows
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH, Rule
from leakgauge.model.steps import steps_of
from leakgauge.numerics import Floats

_SCANNED = (
    "Where 'accept' flips was found by trying a million readings. A window narrower than a "
    "thousandth of the noise could be missed."
)


def cut_at_flips(plain: Resolution, rule: Rule, compiled: Compiled, n: int) -> Resolution | Refusal:
    kinds = compiled.kinds
    if not any(kind.continuous and name in rule.accept.names for name, kind in kinds.items()):
        return plain
    refusal = Refusal("has no exact sum over these continuous readings.", rule.accept.where, False)
    name, factor = next(iter(kinds)), compiled.factors[0]
    n = factor.stage.count(n)
    if len(kinds) > 1 or kinds[name].length or not (n == 1 or factor.sums):
        return refusal
    windows = factor.instruments[TRUTH].windows(name, factor.covered[TRUTH], n, plain.depth)
    assert isinstance(windows, Windows)
    low, high = windows.low.min() / n, np.nextafter(windows.high.max() / n, np.inf)
    ends = np.array([low]), np.array([high])
    if steps := steps_of(Frame(rule.space, {}), name, [rule.accept], *ends, limits.RULE_FLIPS):
        return replace(plain, breaks={name: steps[1]})
    if (high - low) * n > 2e3 * windows.scale.min():
        return refusal
    flips = _scanned(rule, name, np.linspace(low, high, 2**20))
    return replace(plain, breaks={name: flips}, warnings=(_SCANNED,))


def _scanned(rule: Rule, name: str, points: Floats) -> Floats:
    verdicts = rule.rejects({name: points}, len(points))
    flips = np.flatnonzero(verdicts[1:] != verdicts[:-1])
    low, high = points[flips], points[flips + 1]
    for _ in range(40 * bool(len(flips))):
        middle = (low + high) / 2
        unchanged = rule.rejects({name: middle}, len(middle)) == verdicts[flips]
        low, high = np.where(unchanged, middle, low), np.where(unchanged, high, middle)
    return low
