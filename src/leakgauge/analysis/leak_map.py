"""Where the leak is: in which entries of a secret, and through which bins of an output."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from leakgauge.analysis.request import Request
from leakgauge.analysis.terms import infinity_warnings, rows_of, terms_of
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, TooLargeError, listed
from leakgauge.inference import EXACT, Backend
from leakgauge.measures.learning import Term
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.model.states import length_of
from leakgauge.model.syntax import reference
from leakgauge.parallel.progress import in_turn
from leakgauge.results.arrays import Shape
from leakgauge.results.details import LeakMap
from leakgauge.results.result import defined
from leakgauge.results.rows import BinRow, EntryRow

_MISLED = (
    "The inspector is misled, so one of these totals is below the natural learning, which an "
    "inspector who mends their model would get."
)


def by_entry(request: Request) -> LeakMap[EntryRow]:
    rows, shapes = list[EntryRow](), dict[tuple[str, str], Shape]()
    for protocol in in_turn(request.protocols, "protocols"):
        truth = request.worlds(protocol)[TRUTH]
        for secret in request.secrets:
            parts = request.parts(secret)
            if len(parts) == 1 and length_of(truth, parts[0]) is None:
                continue
            backend = request.backend(protocol, [secret], by_entry=True)
            names = backend.scenario.secret_names
            shapes[protocol, secret] = request.shape(protocol, names, len(backend.secrets))
            for schedule in request.schedules(protocol):
                estimate = terms_of(backend, schedule, request.effort)
                found = rows_of(backend, estimate, protocol, schedule, request.nats)
                rows += [EntryRow.of(row, entry) for entry, row in enumerate(found)]
    if not rows:
        raise InputError(
            argument("by_entry"),
            f"needs a secret with several entries, and {listed(request.secrets)} has none. Give a "
            f"variable a 'size', or use {option('by_value', True)}.",
        )
    caption = f"Learning in {request.unit} about each entry alone, from all of the data."
    omitted = frozenset({"utility", "grid_error"})
    return LeakMap(
        rows=tuple(rows), shapes=shapes, omitted=omitted, **request.result_fields(caption)
    )


def by_bin(request: Request) -> LeakMap[BinRow]:
    rows, shapes, refusals = list[BinRow](), dict[tuple[str, str], Shape](), list[TooLargeError]()
    for protocol in in_turn(request.protocols, "protocols"):
        scenario = request.scenario(protocol)
        truth = scenario.worlds[TRUTH]
        for output in (name for name in scenario.informative if name in truth.outputs):
            if (bins := length_of(truth, reference(output, scenario.where))) is None:
                continue
            shapes[protocol, output] = request.shape(protocol, truth.ancestors([output]), bins)
            for secret in request.secrets:
                try:
                    backend = request.backend(protocol, [secret], by_bin=output)
                except TooLargeError as error:
                    refusals.append(_left_out(error, secret, protocol))
                    continue
                for schedule in request.schedules(protocol):
                    rows += _bin_rows(request, backend, protocol, output, schedule)
    if not rows:
        raise next(iter(refusals), None) or InputError(
            argument("by_bin"),
            "needs a revealed output that is a vector, such as a spectrum or an image. Add one.",
        )
    caption = (
        f"Total learning in {request.unit} with everything shown, with one bin alone shown, and "
        "with it alone hidden."
    )
    if any(row.method != EXACT for row in rows):
        caption += " The bins share their draws, so their differences are surer than the errors."
    notes = tuple(dict.fromkeys(map(str, refusals)))
    rows = [replace(row, warnings=row.warnings + notes) for row in rows] if notes else rows
    return LeakMap(rows=tuple(rows), shapes=shapes, **request.result_fields(caption))


def _left_out(error: TooLargeError, secret: str, protocol: str) -> TooLargeError:
    reason = f" under {protocol}: {error}"
    if error.where == f"secrets.{secret}":
        reason = ", since it ties many entries together."
    advice = "To judge a mask, assess a copy of the protocol that has it."
    return TooLargeError("", f"The secret {secret} cannot be taken bin by bin{reason} {advice}")


def _bin_rows(
    request: Request, backend: Backend, protocol: str, output: str, schedule: Schedule
) -> Iterator[BinRow]:
    estimate = terms_of(backend, schedule, request.effort)
    terms, errors = (
        x.reshape(-1, len(Term)) / request.nats for x in (estimate.mean, estimate.stderr)
    )
    is_misled = terms[:, Term.NATURAL] - terms[:, Term.TOTAL] > 1e-10 + 3 * errors.max(axis=1)
    totals, stderrs = terms[:, Term.TOTAL].tolist(), errors[:, Term.TOTAL].tolist()
    common = (
        *backend.warnings_at(schedule),
        *estimate.warnings,
        *_echoes(backend.scenario, output),
    )
    for place in range(bins := len(terms) // 2):
        at = {"total": 0, "shown_alone": 1 + place, "hidden_alone": 1 + bins + place}
        infinite = (warning for row in at.values() for warning in infinity_warnings(totals[row]))
        misled = [_MISLED] * any(is_misled[row] for row in at.values())
        yield BinRow(
            protocol=protocol,
            secret=backend.secrets[0].name,
            **schedule._asdict(),
            output=output,
            bin=place,
            total=defined(totals[0]),
            shown_alone=defined(totals[at["shown_alone"]]),
            hidden_alone=defined(totals[at["hidden_alone"]]),
            method=estimate.method,
            stderr={field: stderrs[row] for field, row in at.items()},
            warnings=tuple(dict.fromkeys([*common, *infinite, *misled])),
        )


def _echoes(scenario: Scenario, output: str) -> Iterable[str]:
    return (
        f"{name} is computed from {output}, and is left out. If it is still shown, it may give a "
        "hidden bin away."
        for name in scenario.revealed
        if name not in scenario.informative and output in scenario.worlds[TRUTH].ancestors([name])
    )
