"""Tell what separates the cells of a text file, from its first lines."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from leakgauge.errors import InputError, shown
from leakgauge.files.layout import ONE_COLUMN, Layout
from leakgauge.files.numbers import looks_numeric

Columns = Literal["any", "several", "uneven", "counts"]
"""What the caller needs: any columns, two or more, some of unequal length, or whole counts."""

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 2_000_000
_QUOTED = re.compile(r'"[^"]*"')
_PADDING = re.compile(r"(?<=[,;])[ \t]+")
_ONLY_A_FRACTION = re.compile(r",0\d|^-0,")


def find_separator(
    text: str, path: Path, layout: Layout, is_wanted: Callable[[str], bool], columns: Columns
) -> tuple[str, list[str]]:
    """The separator, and any doubt of it. `is_wanted` tells the names that the caller looks for."""
    sample = [line.strip() for line in text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_LINES]]
    lines = [_PADDING.sub("", _QUOTED.sub('""', line)) for line in sample if line]
    if columns == "uneven":  # the longest column's tail shows no separator
        lines = [line for line in lines if " " in line or not looks_numeric(line)] or lines
    body = lines[len(lines) // 2 :]  # below any titles
    for separator in "\t;|":
        if _separates(separator, lines, body):
            return separator, []
    one_name = any(is_wanted(line.strip('"')) for line in sample)
    comma = ONE_COLUMN if layout.decimal == "," and '""' not in "".join(body) else ","
    if all(looks_numeric(line, layout.decimal) for line in body):
        return (ONE_COLUMN, []) if one_name else _within_numbers(sample, path, layout, columns)
    if not one_name and _is_spaced(body, _is_txt(path) or comma != ","):
        return " ", []
    if all(" " in line and all(map(looks_numeric, line.split())) for line in body):
        return comma, [
            f"{path}: was cut at commas, and may be numbers with spaces between them. Give "
            f"{layout.say('separator', ',')} or {layout.say('separator', 'space')}."
        ]
    return comma, []


def _separates(separator: str, lines: list[str], body: list[str]) -> bool:
    commas = {line.count(",") for line in lines}
    # Commas that give every line the same width outrank a semicolon in a column of notes.
    if len(commas) == 1 and commas != {0} and not all(separator in line for line in lines):
        return False
    return 2 * sum(separator in line for line in body) > len(body)


def _is_spaced(body: list[str], decimal_commas: bool) -> bool:
    """With `decimal_commas`, "a 1,5" is a label and a number, not two cells of a CSV."""
    comma = r"\D,|,\D" if decimal_commas else ","
    return (
        2 * sum(" " in line for line in body) > len(body)
        and not any(re.search(comma, line) for line in body)
        and any(looks_numeric(word) for line in body for word in line.split(" "))
    )


def _within_numbers(
    sample: list[str], path: Path, layout: Layout, columns: Columns
) -> tuple[str, list[str]]:
    """Each line reads as one number. But 0,5 and 1 234 also read as two."""
    numbers = list(filter(looks_numeric, sample))
    first = sample.index(numbers[0]) if numbers else 0
    above, signs = sample[first - 1] if first else "", " " if layout.decimal == "," else " ,"
    sign = next((s for s in signs if numbers and all(s in n for n in numbers)), None)
    if "," in signs and "," in _QUOTED.sub("", above):
        return ",", []
    if sign is None:
        # One short line among pairs is more likely a missing cell, which must be reported.
        is_short = "," in signs and not above and sum("," not in n for n in numbers) == 1
        return "," if is_short else ONE_COLUMN, []
    if sign == "," and any(map(_ONLY_A_FRACTION.search, numbers)):
        return ONE_COLUMN, []
    is_plain = not above if sign == "," else _is_txt(path) and (not above or " " in above)
    if columns == "counts" or (is_plain and columns != "any"):
        return sign, []
    one = ("decimal", ",") if sign == "," and layout.decimal is None else ("separator", "none")
    doubt = InputError(
        f"{path}, row {(layout.skip or 0) + first + 1}",
        f"{shown(numbers[0])} can be one number or two. For one, give {layout.say(*one)}; for two, "
        f"{layout.say('separator', ',' if sign == ',' else 'space')}.",
    )
    if is_plain:
        return sign, [f"{doubt} It was read as two."]
    raise doubt


def _is_txt(path: Path) -> bool:
    return path.suffix.lower() == ".txt"
