"""The flags that commands share, and how their text becomes arguments."""

import json
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from leakgauge import limits
from leakgauge.errors import InputError, shown
from leakgauge.files.layout import KEYS

StudyFile = Annotated[
    Path, Argument(metavar="STUDY", help="The study file (TOML).", show_default=False)
]
Protocols = Annotated[
    list[str] | None, Option("--protocol", metavar="NAME", help="Only this protocol. Repeatable.")
]
Secrets = Annotated[
    list[str] | None, Option("--secret", metavar="NAME", help="Only this secret. Repeatable.")
]
Measurements = Annotated[
    list[str] | None,
    Option(metavar="1,10", help="Measurements of each item, in place of the study's."),
]
Items = Annotated[
    list[str] | None, Option(metavar="1,5", help="Items measured, in place of the study's.")
]
Constants = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a constant. Repeatable.")
]
Unit = Annotated[str | None, Option(metavar="bits|nats", help="Default: the study's unit.")]
Method = Annotated[
    str, Option(metavar="auto|exact|monte-carlo", help="auto is exact wherever that is affordable.")
]
Tolerance = Annotated[
    float, Option(metavar="X", help="The standard error wanted when sampling, in the unit.")
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same digits.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads. Default: one for each core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster. It receives the study.")
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the table's first row names its columns."),
]
Skip = Annotated[int | None, Option(metavar="N", help="The number of rows above the table.")]
Separator = Annotated[
    str | None, Option(metavar="SIGN", help="Between cells: one character, tab, space or none.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with every field.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV, with every field.")]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Also draw the result: .png, .svg or .pdf.")
]


def _counts(flag: str, texts: list[str] | None) -> list[int] | None:
    if not texts:
        return None
    text = ",".join(texts)
    try:
        if all(float(part).is_integer() for part in text.split(",")):
            return [int(float(part)) for part in text.split(",")]
    except ValueError:
        pass
    raise InputError(flag, f"is {shown(text)}. Write whole numbers with commas, such as 1,10,100.")


def sizes(**texts: list[str] | None) -> dict[str, Any]:
    return {name: _counts(f"--{name}", text) for name, text in texts.items()}


def sweep_values(name: str, text: str) -> list[float]:
    """A list, or FROM:TO:COUNT with its ends included, computed in decimal."""
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        low, high, count = (Fraction(repr(float(part))) for part in text.split(":"))
        if count.denominator == 1 and 2 <= count <= limits.SWEEP_POINTS:
            return [float(low + (high - low) * step / (count - 1)) for step in range(int(count))]
    except ValueError:
        pass
    raise InputError(
        f"--vary {name}",
        f"is {shown(text)}. Write numbers such as 1,2,5, or FROM:TO:COUNT with a COUNT from 2 to "
        f"{limits.SWEEP_POINTS:,}.",
    )


def assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(flag, f"is {shown(text)}. Write NAME=VALUE.")
        if name in found:
            raise InputError(flag, f"gives {shown(name)} twice. Give it once.")
        found[name] = value
    return found


def constant(name: str, text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("[") else float(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"--set {name}",
            f"is {shown(text)}. Write a number such as 0.5, or a list such as [1, 2].",
        ) from None


def layout(given: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's parameters that say how a table is laid out."""
    return {name: given[name] for name in KEYS}


def shared(given: dict[str, Any]) -> dict[str, Any]:
    """The library's options, from those of a command's parameters that have the shared names."""
    same = ("protocol", "secret", "unit", "method", "tolerance", "seed", "jobs")
    options = {name: given[name] for name in same if name in given}
    options["constants"] = {
        n: constant(n, v) for n, v in assignments("--set", given["constants"]).items()
    }
    if "scheduler" in given:
        options["executor"] = given["scheduler"]
    return options
