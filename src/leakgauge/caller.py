"""Advice in the caller's own words: flags in a terminal, and arguments in Python."""

from collections.abc import Iterator
from contextlib import contextmanager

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
