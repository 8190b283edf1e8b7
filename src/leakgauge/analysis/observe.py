"""`observe`: what the inspector learnt from the readings that were really taken."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from leakgauge import inference, limits
from leakgauge.analysis.actual import actual_secret, actual_variables
from leakgauge.analysis.distributions import distributions_of
from leakgauge.analysis.observed import ByStage, Items, Observed, by_row, read_items
from leakgauge.analysis.request import Request, Selection, StudyLike, opened
from leakgauge.analysis.terms import NO_MODE, inner_bias
from leakgauge.caller import checked_whole, option
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.layout import Layout
from leakgauge.files.record import Record, Source
from leakgauge.inference import EXACT, MONTE_CARLO, Backend, ContinuousSecret, Secret
from leakgauge.measures.density_conclusion import Belief, rounded
from leakgauge.measures.inspection import concluded
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.numerics import (
    Floats,
    Values,
    finite_or_zero,
    joined_labels,
    label_of,
)
from leakgauge.parallel.progress import in_turn
from leakgauge.results.arrays import AnyDistributions
from leakgauge.results.columns import objects, repeated, rows_from
from leakgauge.results.details import Observation
from leakgauge.results.result import defined
from leakgauge.results.rows import POSTERIORS, ObserveRow, Value

_CHANNEL_COPIES = 32
_RERUNS, _STUDENT = 5, 1.31
"""A spread of so few is widened, so that 1.96 errors still make a 95% interval."""
_MEASURES = ("learning", "class_learning", "entropy_drop", "span")
_RULED_OUT = (
    "A learning of -inf means that, in the inspector's model, the data rule out the actual value "
    "or, for class_learning, some value that the truth allows."
)
_CUT_OFF = (
    "Chances were found down to about exp(-{:.0f}). A value that makes the data rarer counts as "
    "ruled out, and the learning about one that makes them nearly so rare is rough."
)
_NO_SUMS = (
    "class_learning and entropy_drop are not known for this secret: its entries share a variable, "
    "so they do not add up, and their joint values are too many to list."
)


def observe(
    study: StudyLike,
    data: Source,
    *,
    actual: Mapping[str, Any] | None = None,
    header: bool | None = None,
    skip: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    measurements: int | None = None,
    **options: Unpack[Selection],
) -> Observation:
    """The inspector's posterior and learning after each measurement in `data`.

    `data` is a table, spectrum files, or columns by name. `actual` gives variables' actual values,
    without which `learning` is None. `header`, `skip`, `separator` and `decimal` say how a table is
    laid out, as in [data]. `measurements` are those behind each verdict, if the data do not show.
    """
    layout = Layout(header, skip, separator, decimal)
    if measurements is not None:
        checked_whole("measurements", measurements, 1, limits.MEASUREMENTS)
    with opened(study, options, Selection, measurements=measurements) as request:
        if len(request.protocols) > 1:
            raise InputError(
                "protocol",
                f"the data came from one protocol. Name it with {option('protocol')}: "
                f"{listed(request.protocols)}.",
            )
        (protocol,) = request.protocols
        request.check_one_secret(protocol, request.secrets)
        backend, scenario = _compiled(request, protocol), request.scenario(protocol)
        record, items = read_items(data, layout, scenario, backend.kinds)
        read = _with_stages if scenario.is_staged else _alike
        backend, observed = read(request, protocol, backend, record, items)
        if measurements not in (None, observed.schedule.measurements):
            raise InputError(
                "measurements",
                f"is {measurements:,}, and the data have {observed.schedule.measurements:,}. "
                "Leave it out.",
            )
        known = actual_variables(request, protocol, record, list(items.values()), actual or {})
        backend = backend.stepwise([observed.schedule], {**observed.readings, **known})
        backend = inference.fitted_for_inspections(backend, request.effort, len(observed.rows))
        values = [actual_secret(request, protocol, s, known, len(items)) for s in backend.secrets]
        inspection = _Inspection(request, backend, record, observed, values)
        rows, distributions = inspection.results()
        caption = f"Learning and entropy drop in {request.unit}, after each measurement."
        omitted = frozenset(POSTERIORS[1:]).difference(map(_posterior_field, backend.secrets))
        return Observation(
            rows=cast(tuple[ObserveRow, ...], rows),
            distributions=distributions,
            omitted=omitted,
            **request.result_fields(caption),
        )


def _compiled(request: Request, protocol: str, **more: Any) -> Backend:
    """How the settings were picked makes no difference to a posterior."""
    return request.for_inspections(
        protocol, request.secrets, cover="anything", chooser=None, **more
    )


def _alike(
    request: Request, protocol: str, backend: Backend, record: Record, items: Items
) -> tuple[Backend, Observed]:
    revealed = backend.scenario.revealed
    if echoes := [name for name in revealed if name not in backend.kinds and record.has(name)]:
        backend = _compiled(request, protocol, keep=echoes)
    return backend, by_row(record, items, backend.scenario.worlds[TRUTH], backend.kinds)


def _with_stages(
    request: Request, protocol: str, backend: Backend, record: Record, items: Items
) -> tuple[Backend, Observed]:
    scenario, kinds = backend.scenario, backend.kinds
    found = ByStage.of(record, items, scenario, kinds)
    rounds = found.rounds(request.counts(protocol, "measurements"))
    if lacking := [name for name in kinds if name not in found.readings[0]]:
        schedule, chooser = Schedule(max(rounds), len(items)), request.backend(protocol)
        doubts = chooser.warnings_at(schedule)
        chooser = chooser.stepwise([schedule], found.all_readings)
        chooser = inference.fitted_for_inspections(chooser, request.effort, sum(rounds))
        found = found.including(chooser.replayed(found.readings, rounds))
        note = (
            f"The data have no column {listed(lacking)}, so the inspector is taken to have looked "
            "one step ahead, and picked by that. If they picked otherwise, add the column."
        )
        warnings = dict.fromkeys([*backend.warnings, note, *doubts])
        backend = replace(backend, warnings=tuple(warnings))
    stage_of = scenario.worlds[TRUTH].stage_of
    verdicts = (name for name in scenario.revealed if stage_of(name).scope == "verdict")
    found.check_verdicts(
        [name for name in verdicts if name not in kinds and record.has(name)], kinds
    )
    return backend, found.observed(rounds)


def _by_label(values: Sequence[Value], chances: Sequence[float]) -> dict[str, float]:
    """A value that is repeated, to fill a pattern's row, counts the first time."""
    found: dict[str, float] = {}
    for value, chance in zip(values, chances, strict=True):
        found.setdefault(label_of(value), chance)
    return found


def _off_nodes(
    secret: Secret, posterior: Floats | Belief, actual: Values | None = None
) -> tuple[Secret, Floats | Belief, Values | None]:
    """In terms of the continuous secret, if this one only stands for it."""
    if not isinstance(own := secret.stands_for, ContinuousSecret) or isinstance(posterior, Belief):
        return secret, posterior, actual
    points = own.points(secret.parts)
    at = None if actual is None else points[int(actual)]
    return own, Belief.on_nodes(secret, points, posterior), at


def _posterior_field(secret: Secret) -> str:
    if isinstance(secret := secret.stands_for or secret, ContinuousSecret):
        return "posterior_draws" if len(secret.entries) > 1 else "posterior_density"
    return "posterior_by_entry" if secret.is_pattern else "posterior"


def _shown(secret: Secret, posterior: Floats | Belief) -> object:
    """What goes into that field."""
    if isinstance(posterior, Belief):
        assert isinstance(secret, ContinuousSecret)
        names = ("values", "density") if posterior.curve else secret.entries
        columns = posterior.curve or secret.decoded(posterior.draws)
        return {name: tuple(x.tolist()) for name, x in zip(names, columns, strict=True)}
    if pattern := secret.pattern:
        return tuple(map(_by_label, pattern.values.tolist(), posterior.tolist()))
    return _by_label(secret.values, posterior.tolist())


def _modes(secret: Secret, found: Values, spans: Floats) -> Iterable[Value | None]:
    if isinstance(secret, ContinuousSecret):
        return map(defined, found.tolist())
    if secret.stands_for:
        values = secret.numbers
        return [None] * len(found) if values is None else rounded(values[found], spans).tolist()
    if pattern := secret.pattern:
        return map(joined_labels, pattern.at(found).tolist())
    return map(secret.values.__getitem__, found.tolist())


class _Followed(NamedTuple):
    """Over the rows of each item in turn."""

    measures: Floats
    """[secrets, `_MEASURES`, rows]"""
    modes: list[list[Values]]
    """Each secret's, block by block."""
    posteriors: list[list[Floats | Belief]]
    """Each secret's, after each item."""
    bias: Floats
    """In nats."""

    def with_modes(self) -> Floats:
        """The measures, and then each mode; of a pattern, its first entry."""
        modes = [np.concatenate(own).reshape(len(self.bias), -1)[:, 0] for own in self.modes]
        return np.hstack([self.measures, np.array(modes)[:, None]])


@dataclass
class _Inspection:
    request: Request
    backend: Backend
    record: Record
    observed: Observed
    actual: list[Values | None]
    """For each secret, which of its values each item has."""

    def results(self) -> tuple[Sequence[ObserveRow], dict[str, AnyDistributions]]:
        found, notes = self._followed(self.backend), objects(self._warnings())
        for row in np.flatnonzero(found.bias):
            notes[row] = (*notes[row], *inner_bias(found.bias[row]))
        errors, columns, last = self._errors(found), dict[str, Values](), {}
        for place, secret in enumerate(self.backend.secrets):
            added = self._columns(place, found, notes, None if errors is None else errors[place])
            columns = {n: np.append(columns[n], x) for n, x in added.items()} if place else added
            actual = None if (own := self.actual[place]) is None else own[-1]
            posterior = found.posteriors[place][-1]
            last[secret.name] = distributions_of(
                self.request, *_off_nodes(secret, posterior, actual)
            )
        return rows_from(ObserveRow, columns), last

    def _followed(self, backend: Backend) -> _Followed:
        items, secrets = list(self.observed.steps.values()), len(backend.secrets)
        order, ends, start = np.concatenate(items), np.cumsum([len(rows) for rows in items]), 0
        measures = np.full((secrets, len(_MEASURES), len(order)), np.nan)
        found = _Followed(
            measures, [[] for _ in measures], [[] for _ in measures], np.zeros(len(order))
        )
        blocks = backend.follow(self.observed.readings, items)
        for item, end in enumerate(in_turn(ends.tolist(), "items")):
            while start < end:
                scored = next(blocks)
                part, start = slice(start, start + scored.count), start + scored.count
                for place, actual in enumerate(self.actual):
                    conclusion = concluded(scored, place)
                    if not conclusion.possible.all():
                        raise self._ruled_out(int(order[part][conclusion.possible.argmin()]))
                    learning, of_class, drop, span = measures[place, :, part]
                    drop[:], modes, span[:] = conclusion.summary()
                    found.modes[place].append(modes)
                    of_class[:] = conclusion.class_learning()
                    if actual is not None:
                        values = actual[np.full(scored.count, item)]
                        learning[:] = conclusion.learning(values, np.arange(scored.count))
                    if start == end:
                        found.posteriors[place].append(conclusion.last_posterior())
                found.bias[part] = scored.bias
        in_unit = measures[:, :-1]  # all but the span
        in_unit /= self.request.nats
        in_unit[np.abs(in_unit) < 1e-12] = 0
        return found

    def _errors(self, found: _Followed) -> Floats | None:
        """Past the horizon, all of a measure may come from a simulated channel's noise."""
        seed, measures = self.request.effort.seed, found.measures
        if self.backend.draws_inside:
            return self._inner_errors(found)
        if not self.backend.is_estimated:
            return None
        is_late = np.arange(len(self.observed.rows)) >= self.backend.horizon
        spread = inference.inspection_errors(
            self.backend, lambda copy: self._followed(copy).measures, seed, _CHANNEL_COPIES, True
        )
        return np.asarray(np.hypot(spread, finite_or_zero(measures) * is_late))

    def _inner_errors(self, found: _Followed) -> Floats:
        """Those of the `_MEASURES`, and then of the modes."""
        copies = inference.reruns(self.backend, self.request.effort.seed, _RERUNS)
        runs = [run.with_modes() for run in (found, *map(self._followed, copies))]
        units = np.full(runs[0].shape, 1 / self.request.nats)
        units[:, -2:] = found.measures[:, -1:]  # a span and a mode are off by a share of the span
        spread = _STUDENT * np.std(runs, axis=0, ddof=1)
        spread[:, -1] = np.hypot(spread[:, -1], units[:, -1] / 200)  # a mode is rounded
        return finite_or_zero(np.hypot(spread, found.bias * units))

    def _warnings(self) -> Iterator[tuple[str, ...]]:
        notices, seed = tuple(self.record.notices()), self.request.effort.seed
        for count, rows in enumerate(self.observed.steps.values(), 1):
            more = notices
            if (worst := self.backend.implausible(self.observed.readings, rows, seed)) is not None:
                more += (
                    "These data are wildly unlikely under the study's truth, "
                    f"most of all at {self._place(worst)}. "
                    "The study is probably wrong, and these numbers with it.",
                )
            for warnings, repeats in self._between(1, len(rows), count):
                yield from [warnings + more] * repeats

    def _between(self, low: int, high: int, items: int) -> list[tuple[tuple[str, ...], int]]:
        """Runs of measurements with the same warnings. They are long, so halving finds them."""
        schedules = (Schedule(n * self.observed.rounds, items) for n in (low, high))
        first, last = map(self.backend.warnings_at, schedules)
        if first == last:
            return [(first, high - low + 1)]
        middle = (low + high) // 2
        return self._between(low, middle, items) + self._between(middle + 1, high, items)

    def _columns(
        self, place: int, found: _Followed, notes: Values, errors: Floats | None
    ) -> dict[str, Values]:
        secret, (protocol,), size = self.backend.secrets[place], self.request.protocols, len(notes)
        method, stderrs = EXACT, repeated(dict.fromkeys(_MEASURES, 0.0), size)
        if errors is not None:
            names = (*_MEASURES, "map") if isinstance(secret, ContinuousSecret) else _MEASURES
            each = errors[: len(names)].T.tolist()
            method, stderrs = MONTE_CARLO, objects(dict(zip(names, x, strict=True)) for x in each)
        measures, steps = found.measures[place], self.observed.steps
        modes = objects(_modes(secret, np.concatenate(found.modes[place]), measures[-1]))
        lengths, posteriors = [len(rows) for rows in steps.values()], np.full(size, None)
        posteriors[np.cumsum(lengths) - 1] = objects(
            _shown(*_off_nodes(secret, chances)[:2]) for chances in found.posteriors[place]
        )
        counts = np.concatenate([np.arange(1, length + 1) for length in lengths])
        return dict.fromkeys(POSTERIORS, repeated(None, size)) | {
            "protocol": repeated(protocol, size),
            "secret": repeated(secret.name, size),
            "item": objects(steps).repeat(lengths),
            "measurements": counts * self.observed.rounds,
            **dict(zip(_MEASURES, measures, strict=True)),
            "map": modes,
            _posterior_field(secret): posteriors,
            "method": repeated(method, size),
            "stderr": stderrs,
            "warnings": self._with_reasons(notes, measures, modes),
        }

    def _with_reasons(self, notes: Values, measures: Floats, modes: Values) -> Values:
        """The notes, and why a row has infinite or undefined fields."""
        depth, (own, of_class, drop, _) = self.backend.depths[BELIEF], measures
        cut_off = (_CUT_OFF.format(depth),) * (depth < np.inf)
        is_rough = depth < limits.DEPTH  # then finite values can be off as well
        reasons = [
            (is_rough, cut_off),
            (np.isneginf(own) | np.isneginf(of_class), (_RULED_OUT, *cut_off * (not is_rough))),
            (np.equal(modes, np.array(None)), (NO_MODE,)),
            (np.isnan(drop), (_NO_SUMS,)),
        ]
        notes = notes.copy()
        for applies, more in reasons:
            np.add(notes, objects([more]), out=notes, where=applies)
        return notes

    def _place(self, step: int) -> str:
        return self.record.place(int(self.observed.rows[step]))

    def _ruled_out(self, row: int) -> InputError:
        readings = self.observed.readings
        for name, kind in self.backend.kinds.items():
            values = readings[name][row]
            if kind.counts and len(bad := np.flatnonzero((values < 0) | (values % 1 != 0))):
                label = f"{name}[{bad[0] % kind.length}]" if kind.length else name
                fault = "negative" if values[bad[0]] < 0 else "fractional"
                return InputError(
                    self._place(row),
                    f"{label} is {shown(values[bad[0]])}, and a count cannot be {fault}. "
                    "Give whole counts, with no background subtracted.",
                )
        seen = ", ".join(f"{n} = {listed(x[row].tolist(), 4)}" for n, x in readings.items())
        if (depth := self.backend.depths[BELIEF]) < np.inf:
            seen += f" (or gives it a chance below about exp(-{depth:.0f}))"
        return InputError(
            self._place(row),
            f"the inspector's model rules out {seen}, alone or after the rows before it, "
            "so there is no posterior. Correct the row (a computed value needs all its digits), "
            "or the study.",
        )
