"""Check arguments, and advise in the caller's words: flags in a terminal, arguments in Python."""

import math
import numbers
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from leakgauge.errors import InputError, shown, suggest

_FLAGS = {"constants": "set", "executor": "scheduler"}
_in_terminal = False  # not a context variable, which worker threads would not see


@contextmanager
def speaking_in_flags(wanted: bool = True) -> Iterator[None]:
    global _in_terminal
    before, _in_terminal = _in_terminal, wanted
    try:
        yield
    finally:
        _in_terminal = before


def in_terminal() -> bool:
    return _in_terminal


def option(name: str, value: object = None) -> str:
    """An argument as the caller would write it: `--bins 8`, or `bins=8`."""
    if not _in_terminal:
        return f"{name}={'...' if value is None else repr(value)}"
    flag = _FLAGS.get(name, name).replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {value if str(value).replace('-', '').isalnum() else repr(value)}"


def argument(name: str) -> str:
    """An argument's name, as the place of an error."""
    return name.replace("_", "-") if _in_terminal else name


def checked_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and low <= float(value) <= high and math.isfinite(value):
        return float(value)
    wanted = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
    raise InputError(argument(name), f"is {shown(value)}. Give a number {wanted}.")


def checked_whole(name: str, value: Any, low: int, high: int = 2**63) -> int:
    if isinstance(value, numbers.Integral) and low <= int(value) <= high:
        return int(value)
    wanted = f"from {low} to {high:,}" if high < 2**63 else f"of {low} or more"
    raise InputError(name, f"is {shown(value)}. Give a whole number {wanted}.")


def checked_choice(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(name, f"there is no {shown(value)}. {suggest(str(value), known)}")
    return value
