"""One function for each command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import leakgauge as lg
from leakgauge.cli import flags as f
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


@app.command()
def assess(
    study: f.StudyFile,
    by_value: Annotated[
        bool, Option("--by-value", help="One row for each true value of the secret.")
    ] = False,
    refine: Annotated[
        bool, Option("--refine", help="Add grid_error: the change when each 'cells' is doubled.")
    ] = False,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    measurements: f.Measurements = None,
    items: f.Items = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """What the inspector learns, split into its terms."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    options |= f.sizes(measurements=measurements, items=items)
    show(lg.assess(study, by_value=by_value, refine=refine, **options))


@app.command()
def simulate(
    study: f.StudyFile,
    cases: Annotated[int, Option(metavar="N", help="Inspections to draw.")] = 1000,
    measurements: Annotated[
        int | None,
        Option(metavar="N", help="Measurements of each item. Default: the protocol's most."),
    ] = None,
    items: Annotated[
        int, Option(metavar="N", help="Follow a class-scope secret over this many items.")
    ] = 1,
    by_case: Annotated[bool, Option("--by-case", help="One row for each case and step.")] = False,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """Draw inspections, and follow each one step by step."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    show(
        lg.simulate(
            study, cases=cases, measurements=measurements, items=items, by_case=by_case, **options
        )
    )


@app.command()
def observe(
    study: f.StudyFile,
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
    header: f.Header = None,
    skip: f.Skip = None,
    separator: f.Separator = None,
    decimal: f.Decimal = None,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """Judge an inspection that has happened."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    options |= f.layout(locals())
    show(lg.observe(study, data, actual=f.assignments("--actual", actual), **options))


@app.command()
def compare(
    study: f.StudyFile,
    false_alarm: Annotated[
        float,
        Option(metavar="RATE", help="The share of genuine items that the best test may reject."),
    ] = 0.01,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    measurements: f.Measurements = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """Leak against the detection of each hoax."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    show(
        lg.compare(study, false_alarm=false_alarm, **f.sizes(measurements=measurements), **options)
    )


@app.command()
def bounds(
    study: f.StudyFile,
    doubt: Annotated[
        float, Option(metavar="D", help="The share of the prior that may be anything, 0 to 1.")
    ] = 0.1,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    measurements: f.Measurements = None,
    items: f.Items = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """The least and most learnt when the prior is in doubt."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    show(
        lg.bounds(study, doubt=doubt, **f.sizes(measurements=measurements, items=items), **options)
    )


@app.command()
def budget(
    study: f.StudyFile,
    limit: Annotated[float, Option(metavar="X", help="The most that may be learnt, in the unit.")],
    most: Annotated[
        int, Option("--max", metavar="N", help="The most measurements to try.")
    ] = 10_000,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    items: f.Items = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """When to stop measuring, to stay within a limit."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    show(lg.budget(study, limit=limit, max=most, **f.sizes(items=items), **options))


@app.command()
def sweep(
    study: f.StudyFile,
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
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    measurements: f.Measurements = None,
    items: f.Items = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """Assess over lists or ranges of constants."""
    options, show = f.shared(locals()), Printer(as_json, as_csv, plot)
    options |= f.sizes(measurements=measurements, items=items)
    values = {
        name: f.sweep_values(name, text) for name, text in f.assignments("--vary", vary).items()
    }
    try:
        result = lg.sweep(study, vary=values, output=output, **options)
    except lg.SweepInterrupted as stop:
        Printer(as_json, as_csv, None)(stop.result)
        raise
    show(result)
    if all(row.error for row in result.rows):
        raise lg.InputError("--vary", f"every point failed. At the first, {result.rows[0].error}")


@app.command()
def estimate(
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
    header: f.Header = None,
    skip: f.Skip = None,
    separator: f.Separator = None,
    decimal: f.Decimal = None,
    unit: Annotated[str, Option(metavar="bits|nats", help="The unit of the estimate.")] = "bits",
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
    plot: f.Plot = None,
) -> None:
    """Estimate a leak from samples, with a lower bound."""
    options, show = f.layout(locals()), Printer(as_json, as_csv, plot)
    options |= {"unit": unit, "seed": seed, "jobs": jobs}
    show(lg.estimate(samples, secret=secret, observed=observed, bins=bins, wide=wide, **options))


@app.command()
def report(
    study: f.StudyFile,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    doubt: Annotated[float, Option(metavar="D", help="As in 'bounds'.")] = 0.1,
    false_alarm: Annotated[float, Option(metavar="RATE", help="As in 'compare'.")] = 0.01,
    protocol: f.Protocols = None,
    secret: f.Secrets = None,
    measurements: f.Measurements = None,
    items: f.Items = None,
    constants: f.Constants = None,
    unit: f.Unit = None,
    method: f.Method = "auto",
    tolerance: f.Tolerance = 0.005,
    seed: f.Seed = 0,
    jobs: f.Jobs = None,
    scheduler: f.Scheduler = None,
) -> None:
    """Write one HTML page to hand over."""
    options = f.shared(locals()) | f.sizes(measurements=measurements, items=items)
    lg.report(study, output, doubt=doubt, false_alarm=false_alarm, **options)
    print(f"Wrote {output}. It holds your true distributions, so it is as sensitive as they are.")


@app.command()
def example(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="The study to write into this folder.")
    ] = None,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
) -> None:
    """List the bundled studies, or write one here."""
    Printer(as_json, as_csv, None)(lg.example(name))


@app.command()
def paper(
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Where to write the figures.")
    ] = Path("paper"),
    cases: Annotated[int, Option(metavar="N", help="Inspections to draw.")] = 10_000,
    seed: f.Seed = 0,
    as_json: f.Json = False,
    as_csv: f.Csv = False,
) -> None:
    """Draw the paper's four figures."""
    Printer(as_json, as_csv, None)(lg.paper(folder, cases=cases, seed=seed))
