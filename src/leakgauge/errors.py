"""The exceptions that users see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class InputError(ValueError):
    """Bad input: `where` names the place, `message` the cause and the fix."""

    def __init__(self, where: str | PathLike[str], message: str) -> None:
        self.where, self.message = str(where), message
        super().__init__(self.where, message)

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class TooLargeError(InputError):
    """Valid input that is past a stated limit of size or work."""


def shown(value: object, width: int = 60) -> str:
    """A user's value as it should stand in a message."""
    if isinstance(value, float):
        return f"{value:.12g}"
    text = repr(str(value)) if isinstance(value, str) else str(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    found = list(values)
    text = ", ".join(shown(value) for value in found[:most]) or "none"
    return text + (f" and {len(found) - most:,} more" if len(found) > most else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """The advice for a name that is not known: the nearest one, else all of them."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if close := get_close_matches(name[:200].casefold(), folded, n=1):
        return f"Did you mean {shown(folded[close[0]])}?"
    return f"Choose from: {listed(names)}." if names else "There are none to choose from."


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn the failed import of an optional dependency into advice."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            purpose,
            f"needs the '{extra}' extra ({error}). "
            f'In a copy of the leakgauge repository, run: pip install ".[{extra}]"',
        ) from None
