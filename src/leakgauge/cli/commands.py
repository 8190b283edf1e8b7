"""Each command: the library's function of that name, with a flag for each of its arguments."""

from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer

import leakgauge as lg
from leakgauge.cli import flags as f
from leakgauge.cli.flags import Texts, argument, flag
from leakgauge.cli.printing import Printer

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"leakgauge {lg.__version__}")
        raise Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """How much does an inspector learn about my secret from this measurement protocol?

    To start: 'leakgauge example counts', then 'leakgauge assess counts.toml'.
    """


def _command(
    name: str,
    summary: str,
    *own: Parameter,
    shared: list[Parameter],
    instead: Callable[..., None] | None = None,
) -> None:
    def call(show: Printer, **arguments: Any) -> None:
        show(getattr(lg, name)(**arguments))

    def run(**given: Any) -> None:
        (instead or call)(**f.arguments(given))

    vars(run)["__signature__"] = Signature([*own, *shared])  # Typer reads the flags from it
    app.command(name, help=summary)(run)


def _sweep(show: Printer, **arguments: Any) -> None:
    try:
        result = lg.sweep(**arguments)
    except lg.SweepInterrupted as stop:
        replace(show, plot=None)(stop.result)
        raise
    show(result)
    if all(row.error for row in result.rows):
        raise lg.InputError("--vary", f"every point failed. At the first, {result.rows[0].error}")


def _report(output: Path, **arguments: Any) -> None:
    lg.report(output=output, **arguments)
    print(f"Wrote {output}. It holds your true distributions, so it is as sensitive as they are.")


_command(
    "check",
    "Validate a study, say it in words, and forecast the work.",
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.OVERRIDES, f.METHOD, f.TOLERANCE, *f.FORMATS],
)
_command(
    "assess",
    "What the inspector learns, split into its terms.",
    flag("--by-value", bool, "One row for each true value of the secret.", False),
    flag("--by-entry", bool, "One row for each entry of a vector secret.", False),
    flag("--by-bin", bool, "For each bin of a vector output: it alone shown, or hidden.", False),
    flag("--refine", bool, "Add grid_error: the change when each 'cells' is doubled.", False),
    f.LOOKAHEAD,
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "guess",
    "How well the inspector can guess the secret, before and after.",
    flag("--within D", float | None, "A guess that is at most D from the truth counts as right."),
    flag("--gain TABLE", str | None, "The study's table of gains: actions by the secret's values."),
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "simulate",
    "Draw inspections, and follow each one step by step.",
    flag("--cases N", int, "Inspections to draw.", 1000),
    flag(
        "--measurements N", int | None, "Measurements of each item. Default: the protocol's most."
    ),
    flag("--items N", int, "Follow a class-scope secret over this many items.", 1),
    flag("--by-case", bool, "One row for each case and step.", False),
    shared=[*f.STUDY, *f.OVERRIDES, f.SEED, f.JOBS, f.SCHEDULER, *f.OUTPUT],
)
_command(
    "observe",
    "Judge an inspection that has happened.",
    flag("--actual NAME=VALUE", Texts, "A variable's actual value. Repeatable."),
    flag(
        "--measurements N", int | None, "Those behind each verdict, if the file does not show them."
    ),
    shared=[*f.LAYOUT, *f.STUDY, f.DATA, *f.OVERRIDES, f.SEED, f.JOBS, *f.OUTPUT],
)
_command(
    "compare",
    "Leak against the detection of each hoax.",
    flag("--hoax NAME", Texts, "Only this hoax. Repeatable."),
    flag("--dominance", bool, "Instead: which protocols never leak more than others.", False),
    f.FALSE_ALARM,
    f.LOOKAHEAD,
    shared=[*f.STUDY, f.MEASUREMENTS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "design",
    "Find the constants that catch every hoax and leak least.",
    flag(
        "--vary NAME=VALUES",
        list[str],
        "A constant's values: 1,2,5, FROM:TO:COUNT, or FROM:TO for a range. Repeatable.",
        f.REQUIRED,
    ),
    f.DETECTION,
    f.FALSE_ALARM,
    f.RESUME,
    shared=[*f.STUDY, f.MEASUREMENTS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "barrier",
    "The least that any pass-or-fail light can leak.",
    f.DETECTION,
    f.FALSE_ALARM,
    flag("-o,--output FILE", Path | None, "Save the light in this JSON file, for 'apply'."),
    shared=[*f.STUDY, f.MEASUREMENTS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "apply",
    "Put a light that 'barrier' saved to real readings.",
    f.STUDY[0],
    argument("LIGHT", Path, "The saved light (JSON)."),
    f.DATA,
    shared=[*f.LAYOUT, f.OVERRIDES[0], *f.FORMATS],
)
_command(
    "bounds",
    "The least and most learnt when the prior is in doubt.",
    flag("--doubt D", float, "The share of the prior that may be anything, 0 to 1.", 0.1),
    flag("--delta X", float, "The slack in epsilon, as in (epsilon, delta) privacy.", 0.0),
    flag("--neighbours D", float | None, "Epsilon compares values at most D apart. Default: all."),
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "budget",
    "When to stop measuring, to stay within a limit.",
    flag("--limit X", float, "The most that may be learnt, in the unit.", f.REQUIRED),
    flag("--max N", int, "The most measurements to try.", 10_000),
    shared=[*f.STUDY, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "policy",
    "How the inspector picks settings, beside the best fixed one.",
    f.LOOKAHEAD,
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
)
_command(
    "sweep",
    "Assess over lists or ranges of constants.",
    flag(
        "--vary NAME=VALUES",
        list[str],
        "A constant's values: 1,2,5 or FROM:TO:COUNT. Repeatable.",
        f.REQUIRED,
    ),
    f.RESUME,
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT],
    instead=_sweep,
)
_command(
    "estimate",
    "Estimate a leak from samples, with a lower bound.",
    argument("SAMPLES", Path, "A table with one run in each row."),
    flag("--secret COLUMNS", Texts, "The secret's columns, with commas: names, or numbers from 1."),
    flag("--wide", bool, "Each column holds the readings of one class; no --secret.", False),
    flag("--observed COLUMNS", Texts, "Columns with commas, or FIRST:LAST. Default: all others."),
    flag("--bins N", int | None, "Cut a numeric secret into bins of equal counts."),
    shared=[*f.LAYOUT, f.UNIT_WITHOUT_STUDY, f.SEED, f.JOBS, *f.OUTPUT],
)
_command(
    "report",
    "Write one HTML page to hand over.",
    flag("-o,--output FILE", Path, "The page to write.", Path("report.html")),
    flag("--doubt D", float, "As in 'bounds'.", 0.1),
    flag("--detection X", float, "To qualify, a rule must catch every hoax this often.", 0.95),
    flag("--limit X", float | None, "To qualify, a protocol may leak at most this much."),
    flag(
        "--within D", float | None, "As in 'guess'. Default: a round share of the prior's spread."
    ),
    f.FALSE_ALARM,
    shared=[*f.STUDY, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING],
    instead=_report,
)
_command(
    "example",
    "List the bundled studies, or write one here.",
    argument("[NAME]", str | None, "The study to write into this folder.", None),
    shared=[*f.FORMATS],
)
_command(
    "paper",
    "Draw the paper's four figures.",
    argument("[FOLDER]", Path, "Where to write the figures.", Path("paper")),
    flag("--cases N", int, "Inspections to draw.", 10_000),
    shared=[f.SEED, *f.FORMATS],
)
