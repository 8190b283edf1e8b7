"""Numbers for people: three digits, or those that an error allows, and more where they matter."""

import math
from collections.abc import Callable, Iterable

_DIGITS, _MOST_DIGITS = 3, 12
_NEAREST_TO_ONE = 1e-6
"""A chance that is nearer to 1 is only said to be over 0.999999."""
_DISTINCT = 1e-4
"""Values that differ by less than this share may look the same."""


def rounded(
    value: float | None,
    error: float = 0.0,
    rivals: Iterable[float] = (),
    bars: Iterable[float] = (),
) -> str:
    """It looks like none of its `rivals`, and over one of the `bars` just if it is."""
    if value is None:
        return "-"
    if not math.isfinite(value) or (value == 0 and not error):
        return f"{value + 0.0:g}"
    if error > 1e-9 * abs(value):
        return _with_error(value, error)
    return _fewest(value, _DIGITS, rivals, bars)


def chance(
    value: float | None,
    error: float = 0.0,
    rivals: Iterable[float] = (),
    bars: Iterable[float] = (),
    *,
    percent: bool = False,
) -> str:
    """The same for a probability, which must reach its `bars`. Near 1, two digits of what it lacks
    are shown too."""
    whole = 100 if percent else 1
    if value is None:
        return "-"
    rivals, bars = [whole * x for x in rivals], [whole * x for x in bars]
    lack, shown = 1 - value, whole * value
    if error > 1e-9 * abs(value):
        text = _with_error(shown, whole * error, whole if 0 < lack < 1 else None)
    elif lack == 0 or value <= 0:
        text = f"{shown + 0.0:g}"
    elif 0 < lack < _NEAREST_TO_ONE and all(bar <= whole * (1 - _NEAREST_TO_ONE) for bar in bars):
        text = f">{whole * (1 - _NEAREST_TO_ONE):.6g}"
    else:  # negated, to fall short of a bar is to be over it
        digits = 1 - math.floor(math.log10(lack) + 1e-6) if 0 < lack < 0.1 else 0
        negated = ([-x for x in rivals], [-x for x in (*bars, whole)])
        text = _fewest(-shown, max(digits, _DIGITS), *negated).removeprefix("-")
    return text + "%" * percent


def rounded_down(value: float) -> str:
    """For a lower bound, which must stay one."""
    if value <= 0 or not math.isfinite(value):
        return rounded(max(value, 0.0))
    step = 10.0 ** min(0, math.floor(math.log10(value)) + 1 - _DIGITS)
    return rounded(math.floor(value / step + 1e-9) * step)


def _significant(value: float, digits: int) -> str:
    power = int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)
    if -5 < power < 9:
        return f"{value:.{max(0, digits - 1 - power)}f}"
    return f"{value:.{digits - 1}e}"


def _fewest(value: float, digits: int, rivals: Iterable[float], bars: Iterable[float]) -> str:
    """As shown, it is over the same `bars` as in truth."""
    rivals = [x for x in rivals if abs(x - value) > _DISTINCT * abs(value)]
    slack, bars = 1e-12 * abs(value), list(bars)

    def is_clear(digits: int) -> bool:
        shown = float(_significant(value, digits))
        sides = ((shown > bar + slack) == (value > bar + slack) for bar in bars)
        return all(sides) and all(float(_significant(x, digits)) != shown for x in rivals)

    return _significant(value, _first(is_clear, digits))


def _with_error(value: float, error: float, unlike: float | None = None) -> str:
    if error > 1e6:  # as for the guesses at a long pattern
        digits = min(max(math.floor(math.log10(abs(value) / error + 1)) + 1, 1), 6)
        return f"{value:.{digits}e} ± {error:.1e}"
    places = max(0, -math.floor(math.log10(error / 2.95)))
    own = _first(lambda places: round(value, places) != unlike, places)
    if own > _MOST_DIGITS - 2 and round(value, places) == unlike:  # off by rounding alone
        own = places
    if places > 6:
        digits = _first(lambda digits: float(f"{value:.{digits}g}") != unlike, 6)
        return f"{value:.{digits}g} ± {error:.1e}"
    return f"{round(value, own) + 0.0:.{own}f} ± {error:.{places}f}"


def _first(is_enough: Callable[[int], bool], least: int) -> int:
    return next(filter(is_enough, range(least, _MOST_DIGITS)), max(least, _MOST_DIGITS))
