"""Tell what separates the cells of a text file, from its first lines."""

import re
from collections.abc import Callable
from pathlib import Path

from leakgauge.errors import InputError, shown
from leakgauge.files.numbers import looks_numeric

ONE_COLUMN = "\0"  # no text holds it
_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 2_000_000
_QUOTED = re.compile(r'"[^"]*"')
_PADDING = re.compile(r"(?<=[,;])[ \t]+")
_ONLY_A_FRACTION = re.compile(r",0\d|^-0,")


def find_separator(text: str, path: Path, is_wanted: Callable[[str], bool]) -> str:
    """`is_wanted` tells the names of the columns that the caller will look for."""
    sample = [line.strip() for line in text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_LINES]]
    lines = [_PADDING.sub("", _QUOTED.sub('""', line)) for line in sample if line]
    body = lines[len(lines) // 2 :]  # below any titles
    for separator in "\t;|":
        if _separates(separator, lines, body):
            return separator
    one_name = any(is_wanted(line.strip('"')) for line in sample)
    if all(map(looks_numeric, body)):
        return ONE_COLUMN if one_name else _within_numbers(sample, path)
    return " " if not one_name and _is_spaced(body, path) else ","


def _separates(separator: str, lines: list[str], body: list[str]) -> bool:
    commas = {line.count(",") for line in lines}
    # Commas that give every line the same width outrank a semicolon in a column of notes.
    if len(commas) == 1 and commas != {0} and not all(separator in line for line in lines):
        return False
    return 2 * sum(separator in line for line in body) > len(body)


def _is_spaced(body: list[str], path: Path) -> bool:
    """Only in a .txt file is "a 1,5" a label and a decimal comma, not two cells of a CSV."""
    comma = r"\D,|,\D" if _is_txt(path) else ","
    return (
        2 * sum(" " in line for line in body) > len(body)
        and not any(re.search(comma, line) for line in body)
        and any(looks_numeric(word) for line in body for word in line.split(" "))
    )


def _within_numbers(sample: list[str], path: Path) -> str:
    """Each line reads as one number. But 0,5 and 1 234 also read as two."""
    numbers = list(filter(looks_numeric, sample))
    separator = next((s for s in " ," if numbers and all(s in n for n in numbers)), None)
    first = sample.index(numbers[0]) if numbers else 0
    above = sample[first - 1] if first else ""
    if "," in _QUOTED.sub("", above):
        return ","
    if separator is None:
        # One short line among pairs is more likely a missing cell, which must be reported.
        whole = sum("," not in number for number in numbers)
        return "," if whole == 1 and not above else ONE_COLUMN
    if separator == "," and any(map(_ONLY_A_FRACTION.search, numbers)):
        return ONE_COLUMN
    if separator == "," and not above:
        return ","
    if separator == " " and _is_txt(path) and (not above or " " in above):
        return " "
    raise InputError(
        f"{path}, row {first + 1}",
        f"{shown(numbers[0])} can be one number or two. For one, write decimal points and no "
        "thousands separators. For two, separate them by a comma, and leave an empty row under "
        "any title.",
    )


def _is_txt(path: Path) -> bool:
    return path.suffix.lower() == ".txt"
