"""What `design` and `barrier` are asked to meet."""

from collections.abc import Iterable, Sequence

from leakgauge import limits
from leakgauge.caller import argument, checked_number
from leakgauge.errors import InputError, TooLargeError

Detections = float | Sequence[float]


def checked_detections(given: Detections) -> list[float]:
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not several:
        raise InputError(argument("detection"), "is empty. Give a number from 0 to 1, or several.")
    if len(several) > limits.DETECTIONS:
        raise TooLargeError(
            argument("detection"),
            f"has {len(several):,} values, and the limit is {limits.DETECTIONS}. Give fewer.",
        )
    return list(dict.fromkeys(checked_number("detection", each, 0, 1) for each in several))
