"""What the user says of a table's layout, in place of a guess."""

import json
import numbers
from dataclasses import dataclass
from pathlib import Path

from leakgauge import limits
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, shown

KEYS = ("header", "skip", "separator", "decimal")
ONE_COLUMN = "\0"  # no text holds it
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "none": ONE_COLUMN}


@dataclass(frozen=True)
class Layout:
    """None leaves a key to be guessed. `in_study` tells keys of [data] from arguments."""

    header: bool | None = None
    skip: int | None = None
    separator: str | None = None
    decimal: str | None = None
    in_study: bool = False

    def __post_init__(self) -> None:
        rules = {
            "header": (isinstance(self.header, bool), "True or False"),
            "skip": (_is_row_count(self.skip), f"a number of rows, 0 to {limits.TABLE_CELLS:,}"),
            "separator": (
                _is_separator(self.separator),
                "one character such as ';', or 'tab', 'space' or 'none'",
            ),
            "decimal": (self.decimal in (".", ","), "'.' or ','"),
        }
        for key, (holds, wanted) in rules.items():
            if (value := getattr(self, key)) is not None and not holds:
                raise InputError(argument(key), f"is {shown(value)}. Give {wanted}.")

    @property
    def delimiter(self) -> str | None:
        return None if self.separator is None else _SEPARATORS.get(self.separator, self.separator)

    def say(self, key: str, value: object) -> str:
        """A key with its value, as this user would write it."""
        if self.in_study and value is None:
            return f"{key} = ..."
        return f"{key} = {json.dumps(value)}" if self.in_study else option(key, value)

    def check_unused(self, where: str | Path, kind: str, keys: tuple[str, ...] = KEYS) -> None:
        for key in keys:
            if (value := getattr(self, key)) is not None:
                raise InputError(
                    where, f"{self.say(key, value)} does not apply to {kind}. Remove it."
                )


def _is_row_count(given: object) -> bool:
    is_whole = isinstance(given, numbers.Integral) and not isinstance(given, bool)
    return is_whole and given in range(limits.TABLE_CELLS + 1)


def _is_separator(given: object) -> bool:
    if not isinstance(given, str):
        return False
    is_sign = len(given) == 1 and not given.isalnum() and given not in '"\r\n.+-'
    return is_sign or given in _SEPARATORS
