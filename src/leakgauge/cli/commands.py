"""One function for each command."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import leakgauge as lg
from leakgauge.cli import flags as f
from leakgauge.cli.printing import Printer

StudyFile = Annotated[
    Path, Argument(metavar="STUDY", help="The study file (TOML).", show_default=False)
]
app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _command(*shared: Parameter) -> Callable[[Callable[..., None]], None]:
    """Add a command with these flags after its own. It receives them as `show` and `options`."""

    def add(command: Callable[..., None]) -> None:
        @wraps(command)
        def run(**given: Any) -> None:
            options = f.arguments({flag.name: given.pop(flag.name) for flag in shared})
            command(**given, **options)

        parameters = signature(command).parameters.values()
        own = [p for p in parameters if p.name not in ("show", "options")]
        vars(run)["__signature__"] = Signature([*own, *shared])  # Typer reads the flags from it
        app.command()(run)

    return add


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


@_command(*f.CHOICE, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT)
def assess(
    show: Printer,
    study: StudyFile,
    by_value: Annotated[
        bool, Option("--by-value", help="One row for each true value of the secret.")
    ] = False,
    refine: Annotated[
        bool, Option("--refine", help="Add grid_error: the change when each 'cells' is doubled.")
    ] = False,
    **options: Any,
) -> None:
    """What the inspector learns, split into its terms."""
    show(lg.assess(study, by_value=by_value, refine=refine, **options))


@_command(*f.CHOICE, *f.OVERRIDES, f.SEED, f.JOBS, f.SCHEDULER, *f.OUTPUT)
def simulate(
    show: Printer,
    study: StudyFile,
    cases: Annotated[int, Option(metavar="N", help="Inspections to draw.")] = 1000,
    measurements: Annotated[
        int | None,
        Option(metavar="N", help="Measurements of each item. Default: the protocol's most."),
    ] = None,
    items: Annotated[
        int, Option(metavar="N", help="Follow a class-scope secret over this many items.")
    ] = 1,
    by_case: Annotated[bool, Option("--by-case", help="One row for each case and step.")] = False,
    **options: Any,
) -> None:
    """Draw inspections, and follow each one step by step."""
    options |= {"measurements": measurements, "items": items}
    show(lg.simulate(study, cases=cases, by_case=by_case, **options))


@_command(*f.LAYOUT, *f.CHOICE, *f.OVERRIDES, f.SEED, f.JOBS, *f.OUTPUT)
def observe(
    show: Printer,
    study: StudyFile,
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA...",
            help="A table with a row for each measurement, or a file for each spectrum.",
        ),
    ],
    actual: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A variable's actual value. Repeatable."),
    ] = None,
    **options: Any,
) -> None:
    """Judge an inspection that has happened."""
    show(lg.observe(study, data, actual=f.assignments("--actual", actual), **options))


@_command(*f.CHOICE, f.MEASUREMENTS, *f.AVERAGING, *f.OUTPUT)
def compare(
    show: Printer,
    study: StudyFile,
    false_alarm: Annotated[
        float,
        Option(metavar="RATE", help="The share of genuine items that the best test may reject."),
    ] = 0.01,
    **options: Any,
) -> None:
    """Leak against the detection of each hoax."""
    show(lg.compare(study, false_alarm=false_alarm, **options))


@_command(*f.CHOICE, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT)
def bounds(
    show: Printer,
    study: StudyFile,
    doubt: Annotated[
        float, Option(metavar="D", help="The share of the prior that may be anything, 0 to 1.")
    ] = 0.1,
    **options: Any,
) -> None:
    """The least and most learnt when the prior is in doubt."""
    show(lg.bounds(study, doubt=doubt, **options))


@_command(*f.CHOICE, f.ITEMS, *f.AVERAGING, *f.OUTPUT)
def budget(
    show: Printer,
    study: StudyFile,
    limit: Annotated[float, Option(metavar="X", help="The most that may be learnt, in the unit.")],
    most: Annotated[
        int, Option("--max", metavar="N", help="The most measurements to try.")
    ] = 10_000,
    **options: Any,
) -> None:
    """When to stop measuring, to stay within a limit."""
    show(lg.budget(study, limit=limit, max=most, **options))


@_command(*f.CHOICE, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING, *f.OUTPUT)
def sweep(
    show: Printer,
    study: StudyFile,
    vary: Annotated[
        list[str],
        Option(
            metavar="NAME=VALUES", help="A constant's values: 1,2,5 or FROM:TO:COUNT. Repeatable."
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Keep finished points in this JSON file, and resume from it.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Assess over lists or ranges of constants."""
    values = {
        name: f.sweep_values(name, text) for name, text in f.assignments("--vary", vary).items()
    }
    try:
        result = lg.sweep(study, vary=values, output=output, **options)
    except lg.SweepInterrupted as stop:
        replace(show, plot=None)(stop.result)
        raise
    show(result)
    if all(row.error for row in result.rows):
        raise lg.InputError("--vary", f"every point failed. At the first, {result.rows[0].error}")


@_command(*f.LAYOUT, f.UNIT_WITHOUT_STUDY, f.SEED, f.JOBS, *f.OUTPUT)
def estimate(
    show: Printer,
    samples: Annotated[Path, Argument(metavar="SAMPLES", help="A table with one run in each row.")],
    secret: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The secret's column: a name, or a number from 1."),
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="Each column holds the readings of one class; no --secret.")
    ] = False,
    observed: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Columns with commas, or FIRST:LAST. Default: all others."),
    ] = None,
    bins: Annotated[
        int | None, Option(metavar="N", help="Cut a numeric secret into bins of equal counts.")
    ] = None,
    **options: Any,
) -> None:
    """Estimate a leak from samples, with a lower bound."""
    show(lg.estimate(samples, secret=secret, observed=observed, bins=bins, wide=wide, **options))


@_command(*f.CHOICE, f.MEASUREMENTS, f.ITEMS, *f.AVERAGING)
def report(
    study: StudyFile,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    doubt: Annotated[float, Option(metavar="D", help="As in 'bounds'.")] = 0.1,
    false_alarm: Annotated[float, Option(metavar="RATE", help="As in 'compare'.")] = 0.01,
    **options: Any,
) -> None:
    """Write one HTML page to hand over."""
    lg.report(study, output, doubt=doubt, false_alarm=false_alarm, **options)
    print(f"Wrote {output}. It holds your true distributions, so it is as sensitive as they are.")


@_command(*f.FORMATS)
def example(
    show: Printer,
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="The study to write into this folder.")
    ] = None,
) -> None:
    """List the bundled studies, or write one here."""
    show(lg.example(name))


@_command(f.SEED, *f.FORMATS)
def paper(
    show: Printer,
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Where to write the figures.")
    ] = Path("paper"),
    cases: Annotated[int, Option(metavar="N", help="Inspections to draw.")] = 10_000,
    **options: Any,
) -> None:
    """Draw the paper's four figures."""
    show(lg.paper(folder, cases=cases, **options))
