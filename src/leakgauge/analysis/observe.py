"""`observe`: what the inspector learnt from the readings that were really taken."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from leakgauge.analysis.actual import actual_secret, actual_variables
from leakgauge.analysis.request import Selection, StudyLike, opened
from leakgauge.caller import option
from leakgauge.engine.beliefs import Beliefs
from leakgauge.engine.channel_error import horizon, perturbed, sharpest
from leakgauge.engine.history import History, Plausibility, Readings
from leakgauge.engine.model import Model, Secret
from leakgauge.engine.tally import EXACT, MONTE_CARLO
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.layout import Layout
from leakgauge.files.record import Record, Source, TableRecord, Vector, read_record
from leakgauge.model.values import position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Array, finite_or_zero, is_text, label_of, quiet
from leakgauge.parallel.progress import tracked
from leakgauge.results.arrays import Distributions
from leakgauge.results.details import Observation
from leakgauge.results.result import defined
from leakgauge.results.rows import ObserveRow, Value

_MEASURES = ("learning", "class_learning", "entropy_drop", "span")
_RULED_OUT = (
    "A learning of -inf means that, in the inspector's model, the data rule out the actual value "
    "or, for class_learning, some value that the truth allows."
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
    **options: Unpack[Selection],
) -> Observation:
    """The inspector's posterior and learning after each measurement in `data`.

    `data` is a table, spectrum files, or columns by name. `actual` gives variables' actual values,
    without which `learning` is None. `header`, `skip`, `separator` and `decimal` say how a table is
    laid out, as in [data]. Options: protocol, secret, constants, unit, seed, jobs.
    """
    layout = Layout(header, skip, separator, decimal)
    with opened(study, options, Selection) as request:
        if len(request.protocols) > 1:
            raise InputError(
                "protocol",
                f"the data came from one protocol. Name it with {option('protocol')}: "
                f"{listed(request.protocols)}.",
            )
        (protocol,) = request.protocols
        revealed = request.study.protocols[protocol].revealed
        variables = request.worlds(protocol)[0].variables
        model = request.model(protocol, cover="anything")
        record = read_record(data, layout, [*revealed, *variables, "item"], _only_vector(model))
        if echoes := [name for name in revealed if name not in model.kinds and record.has(name)]:
            model = request.model(protocol, cover="anything", keep=echoes)
        model = request.for_inspections(protocol, model, record.size)
        readings = {
            name: _in_cells(variables.get(name), record.readings(name, kind.length, kind.text))
            for name, kind in model.kinds.items()
        }
        items = _items(record, taken="item" in (*revealed, *variables))
        known = actual_variables(request, protocol, record, list(items.values()), actual or {})
        values = [actual_secret(request, protocol, s, known, len(items)) for s in model.secrets]
        seed = request.settings.seed
        doubles = [perturbed(model, (*seed, 2, n)) for n in range(32) if model.simulated]
        doubles += [sharpest(model)] if model.simulated else []
        inspection = _Inspection(protocol, model, doubles, record, readings, request.nats, seed)
        inspection.follow(items, values)
        caption = f"Learning and entropy drop in {request.unit}, after each measurement."
        rows = tuple(row for found in inspection.rows.values() for row in found)
        return Observation(
            rows=rows, distributions=inspection.last, **request.result_fields(caption)
        )


def _only_vector(model: Model) -> Vector | None:
    match list(model.kinds.items()):
        case [(name, kind)] if kind.length is not None and not kind.text:
            return Vector(name, kind.length, kind.counts)
    return None


def _items(record: Record, taken: bool) -> dict[int | Value, Array]:
    """Each item's rows, in the order in which the items first appear."""
    if taken or not isinstance(record, TableRecord) or not record.has("item"):
        return {1: np.arange(record.size)}
    labels, first, index = np.unique(record.items(), return_index=True, return_inverse=True)
    whole = not is_text(labels) and not (labels % 1).any()
    names = [int(label) if whole else label for label in labels.tolist()]
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return {names[place]: groups[place] for place in np.argsort(first)}


def _in_cells(variable: VariableLaw | None, readings: Array) -> Array:
    """Move each reading of a variable with `cells` to the middle of its cell."""
    if variable is None:
        return readings
    places = position_of(variable.values, variable.points, readings)
    return np.where(places >= 0, variable.points[places], readings)


@dataclass
class _Inspection:
    """`doubles` are copies of the model whose simulated channels differ within their error."""

    protocol: str
    model: Model
    doubles: list[Model]
    record: Record
    readings: Readings
    nats: float
    seed: tuple[int, ...]
    rows: dict[str, list[ObserveRow]] = field(default_factory=dict)
    last: dict[str, Distributions] = field(default_factory=dict)

    @quiet
    def follow(self, items: Mapping[int | Value, Array], actual: list[Array | None]) -> None:
        plausibility, notices = Plausibility(self.model, self.seed), self.record.notices()
        histories = [History(model, self.readings) for model in (self.model, *self.doubles)]
        readings = 0
        for place, (item, rows) in enumerate(tracked(items.items(), len(items), "items")):
            warnings = tuple(notices)
            if (worst := plausibility.worst_row(self.readings, rows)) is not None:
                warnings += (
                    "These data are wildly unlikely under the study's truth, "
                    f"most of all at {self.record.place(worst)}. "
                    "The study is probably wrong, and these numbers with it.",
                )
            for blocks in zip(*(history.add_item(rows) for history in histories), strict=True):
                part = blocks[0][0]
                notes = self._warnings(part, place + 1, warnings)
                taken = readings + np.arange(part.start, part.stop) + 1
                for secret, values in zip(self.model.secrets, actual, strict=True):
                    beliefs = [Beliefs.of(scores, secret) for _, scores in blocks]
                    if not beliefs[0].possible.all():
                        raise self._ruled_out(int(rows[part][beliefs[0].possible.argmin()]))
                    value = None if values is None else int(values[place])
                    ends = part.stop == len(rows)
                    if ends:
                        self._keep_last(beliefs[0], value)
                    found = self._rows(beliefs, value, item, part, ends, notes, taken)
                    self.rows.setdefault(secret.name, []).extend(found)
            readings += len(rows)

    def _warnings(self, part: slice, items: int, more: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Those of each row in a block. They seldom change within one."""
        first, last = (self.model.warnings_at(n, items) + more for n in (part.start + 1, part.stop))
        counts = range(part.start + 1, part.stop + 1)
        return [first if first == last else self.model.warnings_at(n, items) + more for n in counts]

    def _keep_last(self, beliefs: Beliefs, value: int | None) -> None:
        secret: Secret = beliefs.secret
        posterior = np.exp(beliefs.posterior.logs[:, -1] - beliefs.posterior.log_total[-1])
        actual = None if value is None else secret.values[value]
        truth, prior = np.exp(secret.logs)
        self.last[secret.name] = Distributions(secret.values, truth, prior, posterior, actual)

    def _measures(self, beliefs: Beliefs, value: int | None) -> tuple[Array, Array]:
        """The `_MEASURES` [4, steps] and the modes."""
        drop, mode, span = beliefs.summary()
        learning = np.nan * drop
        if value is not None:
            learning = beliefs.learning(np.full(len(drop), value), np.arange(len(drop)))
        measures = np.array([learning, beliefs.class_learning(), drop]) / self.nats
        measures[np.abs(measures) < 1e-12] = 0
        return np.vstack([measures, span]), mode

    def _rows(
        self,
        beliefs: list[Beliefs],
        value: int | None,
        item: int | Value,
        part: slice,
        ends: bool,
        notes: list[tuple[str, ...]],
        taken: Array,
    ) -> Iterator[ObserveRow]:
        secret, (measures, mode) = beliefs[0].secret, self._measures(beliefs[0], value)
        method, errors = EXACT, [dict.fromkeys(_MEASURES, 0.0)] * len(mode)
        if self.doubles:
            changes = [self._measures(other, value)[0] - measures for other in beliefs[1:]]
            spread = finite_or_zero(np.sqrt(np.mean(np.square(changes), axis=0)))
            late = taken > horizon(self.model)  # then all of it may come from the channel's noise
            spread = np.hypot(spread, finite_or_zero(measures) * late)
            errors = [dict(zip(_MEASURES, step, strict=True)) for step in spread.T.tolist()]
            method = MONTE_CARLO
        columns = zip(*measures.tolist(), mode.tolist(), errors, strict=True)
        for n, (own, of_class, drop, width, best, stderr) in enumerate(columns, part.start + 1):
            posterior, warnings = None, notes[n - part.start - 1]
            if ends and n == part.stop:
                chances = np.asarray(self.last[secret.name].posterior).tolist()
                posterior = dict(zip(map(label_of, secret.values), chances, strict=True))
            yield ObserveRow(
                protocol=self.protocol,
                secret=secret.name,
                item=item,
                measurements=n,
                learning=defined(own),
                class_learning=of_class,
                entropy_drop=drop,
                map=secret.values[best],
                span=defined(width),
                posterior=posterior,
                method=method,
                stderr=stderr,
                warnings=(*warnings, _RULED_OUT) if -np.inf in (own, of_class) else warnings,
            )

    def _ruled_out(self, row: int) -> InputError:
        for name, kind in self.model.kinds.items():
            values = self.readings[name][row]
            if kind.counts and len(bad := np.flatnonzero((values < 0) | (values % 1 != 0))):
                label = f"{name}[{bad[0]}]" if kind.length else name
                fault = "negative" if values[bad[0]] < 0 else "fractional"
                return InputError(
                    self.record.place(row),
                    f"{label} is {shown(values[bad[0]])}, and a count cannot be {fault}. "
                    "Give whole counts, with no background subtracted.",
                )
        seen = ", ".join(f"{n} = {listed(x[row].tolist(), 4)}" for n, x in self.readings.items())
        return InputError(
            self.record.place(row),
            f"the inspector's model rules out {seen}, alone or after the rows before it, "
            "so there is no posterior. Correct the row (a computed value needs all its digits), "
            "or the study.",
        )
