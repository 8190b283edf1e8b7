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
    """It looks like none of its `rivals`, and stays on its own side of each of the `bars`."""
    if value is None:
        return "-"
    if not math.isfinite(value) or (value == 0 and not error):
        return f"{value + 0.0:g}"
    if error > 1e-9 * abs(value):
        return _with_error(value, error)
    rivals = [x for x in rivals if abs(x - value) > _DISTINCT * abs(value)]
    return _fewest(value, _DIGITS, rivals, bars)


def chance(
    value: float | None,
    error: float = 0.0,
    rivals: Iterable[float] = (),
    bars: Iterable[float] = (),
    *,
    percent: bool = False,
) -> str:
    """The same for a probability. Near 1, two digits of what it lacks are shown too."""
    whole = 100 if percent else 1
    if value is None:
        return "-"
    rivals, bars = [whole * x for x in rivals], [whole * x for x in bars]
    lack, shown = 1 - value, whole * value
    if error > 1e-9 * abs(value):
        text = _with_error(shown, whole * error, whole if 0 < lack < 1 else None)
    elif lack == 0:
        text = str(whole)
    elif not 0 < lack < 0.1:
        text = rounded(shown, 0.0, rivals, bars)
    elif lack < _NEAREST_TO_ONE and all(bar <= whole * (1 - _NEAREST_TO_ONE) for bar in bars):
        text = f">{whole * (1 - _NEAREST_TO_ONE):.6g}"
    else:
        rivals = [x for x in rivals if abs(x - shown) > _DISTINCT * shown]
        digits = 1 - math.floor(math.log10(lack))
        text = _fewest(shown, digits, rivals, [*bars, whole])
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


def _fewest(value: float, digits: int, rivals: list[float], bars: Iterable[float]) -> str:
    bars = [bar for bar in bars if abs(bar - value) > 1e-12 * abs(value)]

    def is_clear(digits: int) -> bool:
        text = _significant(value, digits)
        sides = ((float(text) - bar) / (value - bar) > 1e-3 for bar in bars)
        return all(sides) and all(float(_significant(x, digits)) != float(text) for x in rivals)

    return _significant(value, _first(is_clear, digits))


def _with_error(value: float, error: float, unlike: float | None = None) -> str:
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
