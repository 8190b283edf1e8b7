"""The flags that commands share, and how their text becomes arguments."""

import json
from fractions import Fraction
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from leakgauge import limits
from leakgauge.cli.printing import Printer
from leakgauge.errors import InputError, shown


def _flag(usage: str, kind: Any, help: str, default: object = None) -> Parameter:
    """`usage` is the flag as --help shows it, such as "--seed N"."""
    spelling, _, metavar = usage.partition(" ")
    name = spelling.removeprefix("--").partition("/")[0]
    annotation = Annotated[kind, Option(spelling, metavar=metavar or None, help=help)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_Texts = list[str] | None
CHOICE = (
    _flag("--protocol NAME", _Texts, "Only this protocol. Repeatable."),
    _flag("--secret NAME", _Texts, "Only this secret. Repeatable."),
)
MEASUREMENTS = _flag(
    "--measurements 1,10", _Texts, "Measurements of each item, in place of the study's."
)
ITEMS = _flag("--items 1,5", _Texts, "Items measured, in place of the study's.")
OVERRIDES = (
    _flag("--set NAME=VALUE", _Texts, "Change a constant. Repeatable."),
    _flag("--unit bits|nats", str | None, "Default: the study's unit."),
)
UNIT_WITHOUT_STUDY = _flag("--unit bits|nats", str, "The unit of the estimate.", "bits")
METHOD = _flag(
    "--method auto|exact|monte-carlo", str, "auto is exact wherever that is affordable.", "auto"
)
TOLERANCE = _flag(
    "--tolerance X", float, "The standard error wanted when sampling, in the unit.", 0.005
)
SEED = _flag("--seed N", int, "The same seed gives the same digits.", 0)
JOBS = _flag("--jobs N", int | None, "Threads. Default: one for each core.")
SCHEDULER = _flag(
    "--scheduler ADDRESS", str | None, "Run on this Dask cluster. It receives the study."
)
AVERAGING = (*OVERRIDES, METHOD, TOLERANCE, SEED, JOBS, SCHEDULER)
LAYOUT = (
    _flag("--header/--no-header", bool | None, "Whether the table's first row names its columns."),
    _flag("--skip N", int | None, "The number of rows above the table."),
    _flag("--separator SIGN", str | None, "Between cells: one character, tab, space or none."),
    _flag("--decimal .|,", str | None, "The decimal mark."),
)
FORMATS = (
    _flag("--json", bool, "Print JSON, with every field.", False),
    _flag("--csv", bool, "Print CSV, with every field.", False),
)
OUTPUT = (*FORMATS, _flag("--plot FILE", Path | None, "Also draw the result: .png, .svg or .pdf."))


def arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The library's options from the shared flags, and `show` from those of the output."""
    options = dict(given)
    if "set" in options:
        texts = assignments("--set", options.pop("set"))
        options["constants"] = {name: _constant(name, text) for name, text in texts.items()}
    if "scheduler" in options:
        options["executor"] = options.pop("scheduler")
    if "json" in options:
        as_json, as_csv = options.pop("json"), options.pop("csv")
        options["show"] = Printer(as_json, as_csv, options.pop("plot", None))
    for name in ("measurements", "items"):
        if name in options:
            options[name] = _counts(f"--{name}", options[name])
    return options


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


def _constant(name: str, text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("[") else float(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"--set {name}",
            f"is {shown(text)}. Write a number such as 0.5, or a list such as [1, 2].",
        ) from None
