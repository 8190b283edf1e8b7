"""The flags that commands share, and how the text of any flag becomes an argument."""

import json
from contextlib import suppress
from fractions import Fraction
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from leakgauge import limits
from leakgauge.cli.printing import Printer
from leakgauge.errors import InputError, shown

REQUIRED = Parameter.empty


def flag(usage: str, kind: Any, help: str, default: object = None) -> Parameter:
    """`usage` is the flag as --help shows it, such as "--seed N"."""
    spellings, _, metavar = usage.partition(" ")
    name = spellings.partition("--")[2].partition("/")[0].replace("-", "_")
    annotation = Annotated[kind, Option(*spellings.split(","), metavar=metavar or None, help=help)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def argument(usage: str, kind: Any, help: str, default: object = REQUIRED) -> Parameter:
    name, annotation = usage.strip("[.]").lower(), Argument(metavar=usage, help=help)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, annotation]
    )


Texts = list[str] | None
STUDY = (
    argument("STUDY", Path, "The study file (TOML)."),
    flag("--protocol NAME", Texts, "Only this protocol. Repeatable."),
    flag("--secret NAME", Texts, "Only this secret. Repeatable."),
)
DATA = argument(
    "DATA...", list[Path], "A table with a row for each measurement, or a file for each spectrum."
)
MEASUREMENTS = flag(
    "--measurements 1,10", Texts, "Measurements of each item, in place of the study's."
)
ITEMS = flag("--items 1,5", Texts, "Items measured, in place of the study's.")
LOOKAHEAD = flag(
    "--lookahead", bool, "An inspector with 'choices' plans all steps, not only the next.", False
)
DETECTION = flag(
    "--detection 0.9,0.99",
    list[str],
    "The least chance of catching every member of every hoax. Several give a frontier.",
    REQUIRED,
)
FALSE_ALARM = flag(
    "--false-alarm RATE", float, "The share of genuine items that may be rejected.", 0.01
)
RESUME = flag(
    "-o,--output FILE", Path | None, "Keep finished points in this JSON file, and resume from it."
)
OVERRIDES = (
    flag("--set NAME=VALUE", Texts, "Change a constant. Repeatable."),
    flag("--unit bits|nats", str | None, "Default: the study's unit."),
)
UNIT_WITHOUT_STUDY = flag("--unit bits|nats", str, "The unit of the estimate.", "bits")
METHOD = flag(
    "--method auto|exact|monte-carlo", str, "auto is exact wherever that is affordable.", "auto"
)
TOLERANCE = flag(
    "--tolerance X", float, "The standard error wanted when sampling, in the unit.", 0.005
)
SEED = flag("--seed N", int, "The same seed gives the same digits.", 0)
JOBS = flag("--jobs N", int | None, "Threads. Default: one for each core.")
SCHEDULER = flag(
    "--scheduler ADDRESS", str | None, "Run on this Dask cluster. It receives the study."
)
AVERAGING = (*OVERRIDES, METHOD, TOLERANCE, SEED, JOBS, SCHEDULER)
LAYOUT = (
    flag("--header/--no-header", bool | None, "Whether the table's first row names its columns."),
    flag("--skip N", int | None, "The number of rows above the table."),
    flag("--separator SIGN", str | None, "Between cells: one character, tab, space or none."),
    flag("--decimal .|,", str | None, "The decimal mark."),
)
FORMATS = (
    flag("--json", bool, "Print JSON, with every field.", False),
    flag("--csv", bool, "Print CSV, with every field.", False),
)
OUTPUT = (*FORMATS, flag("--plot FILE", Path | None, "Also draw the result: .png, .svg or .pdf."))


def arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The library's arguments from the flags, and `show` from those of the output."""
    options = dict(given)
    if "set" in options:
        texts = _assignments("--set", options.pop("set"))
        options["constants"] = {name: _constant(name, text) for name, text in texts.items()}
    if "actual" in options:
        options["actual"] = _assignments("--actual", options["actual"])
    if "vary" in options:
        texts = _assignments("--vary", options["vary"])
        options["vary"] = {name: _setting(name, text) for name, text in texts.items()}
    if isinstance(options.get("detection"), list):
        options["detection"] = _numbers(
            "--detection", ",".join(options["detection"]), such_as="0.9,0.95"
        )
    if "scheduler" in options:
        options["executor"] = options.pop("scheduler")
    if "json" in options:
        as_json, as_csv = options.pop("json"), options.pop("csv")
        options["show"] = Printer(as_json, as_csv, options.pop("plot", None))
    for name in ("measurements", "items"):
        if isinstance(options.get(name), list):
            options[name] = _counts(f"--{name}", options[name])
    return options


def _counts(flag: str, texts: list[str]) -> list[int]:
    text = ",".join(texts)
    try:
        if all(float(part).is_integer() for part in text.split(",")):
            return [int(float(part)) for part in text.split(",")]
    except ValueError:
        pass
    raise InputError(flag, f"is {shown(text)}. Write whole numbers with commas, such as 1,10,100.")


def _setting(name: str, text: str) -> list[float] | dict[str, float]:
    with suppress(ValueError):
        low, high = map(float, text.split(":"))
        return {"from": low, "to": high}
    return _numbers(f"--vary {name}", text, " For a continuous range in 'design', write FROM:TO.")


def _numbers(flag: str, text: str, advice: str = "", such_as: str = "1,2,5") -> list[float]:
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
        flag,
        f"is {shown(text)}. Write numbers such as {such_as}, or FROM:TO:COUNT with a COUNT "
        f"from 2 to {limits.SWEEP_POINTS:,}.{advice}",
    )


def _assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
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
