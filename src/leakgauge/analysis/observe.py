"""`observe`: what the inspector learnt from the readings that were really taken."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from leakgauge.analysis.actual import actual_secret, actual_variables
from leakgauge.analysis.request import Selection, StudyLike, opened
from leakgauge.engine.beliefs import Beliefs
from leakgauge.engine.history import Plausibility, Readings, running_logs
from leakgauge.engine.method import fixed_channel
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import BELIEF, Model, Secret
from leakgauge.engine.progress import tracked
from leakgauge.engine.score import Scores, class_logs
from leakgauge.engine.tally import EXACT, MONTE_CARLO
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.record import Record, Source, read_record
from leakgauge.numerics import Array, is_text, label_of, quiet
from leakgauge.results.details import Distributions, Observation
from leakgauge.results.result import defined
from leakgauge.results.rows import ObserveRow, Value

_NO_ERROR = dict.fromkeys(("learning", "class_learning", "entropy_drop", "span"), 0.0)
_RULED_OUT = (
    "A learning of -inf means that, in the inspector's model, the data rule out the actual value "
    "or, for class_learning, some value that the truth allows."
)


def observe(
    study: StudyLike,
    data: Source,
    *,
    actual: Mapping[str, Any] | None = None,
    **options: Unpack[Selection],
) -> Observation:
    """The inspector's posterior and learning after each measurement in `data`.

    `data` is a table, spectrum files, or columns by name. `actual` gives variables' actual values,
    without which `learning` is None. Options: protocol, secret, constants, unit, seed, jobs.
    """
    with opened(study, options, Selection) as request:
        if len(request.protocols) > 1:
            raise InputError(
                "protocol",
                "the data came from one protocol. Name it with --protocol: "
                f"{listed(request.protocols)}.",
            )
        (protocol,) = request.protocols
        revealed = request.study.protocols[protocol].revealed
        variables = request.worlds(protocol)[0].variables
        record = read_record(data, [*revealed, *variables, "item"])
        model = request.model(
            protocol, cover="anything", keep=[n for n in revealed if record.has(n)]
        )
        model = fixed_channel(model, request.settings)
        readings = {
            n: record.readings(n, kind.length, kind.text) for n, kind in model.kinds.items()
        }
        items = _items(record, taken="item" in (*revealed, *variables))
        known = actual_variables(request, protocol, record, list(items.values()), actual or {})
        values = [actual_secret(request, protocol, s, known, len(items)) for s in model.secrets]
        inspection = _Inspection(
            protocol, model, record, readings, request.nats, request.settings.seed
        )
        inspection.follow(items, values)
        caption = f"Learning and entropy drop in {request.unit}, after each measurement."
        rows = tuple(row for found in inspection.rows.values() for row in found)
        return Observation(
            rows=rows, distributions=inspection.last, **request.result_fields(caption)
        )


def _items(record: Record, taken: bool) -> dict[int | Value, Array]:
    """Each item's rows, in the order in which the items first appear."""
    if taken or not record.has("item"):
        return {1: np.arange(record.size)}
    labels, first, index = np.unique(record.values("item"), return_index=True, return_inverse=True)
    whole = not is_text(labels) and not (labels % 1).any()
    names = [int(label) if whole else label for label in labels.tolist()]
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return {names[place]: groups[place] for place in np.argsort(first)}


@dataclass
class _Inspection:
    protocol: str
    model: Model
    record: Record
    readings: Readings
    nats: float
    seed: tuple[int, ...]
    rows: dict[str, list[ObserveRow]] = field(default_factory=dict)
    last: dict[str, Distributions] = field(default_factory=dict)

    @quiet
    def follow(self, items: Mapping[int | Value, Array], actual: list[Array | None]) -> None:
        model, plausibility = self.model, Plausibility(self.model, self.seed)
        earlier = np.zeros((model.worlds[BELIEF].classes, 1))
        notices = self.record.notices()
        for place, (item, rows) in enumerate(tracked(items.items(), len(items), "items")):
            warnings = (*model.warnings, *notices)
            if (worst := plausibility.worst_row(self.readings, rows)) is not None:
                warnings += (
                    "These data are wildly unlikely under the study's truth, "
                    f"most of all at {self.record.place(worst)}. "
                    "The study is probably wrong, and these numbers with it.",
                )
            for part, logs in running_logs(model, self.readings, rows, model.worlds[BELIEF].side):
                scores = Scores.from_logs(model, logs, earlier if model.has_classes else None)
                for secret, values in zip(model.secrets, actual, strict=True):
                    beliefs = Beliefs.of(scores, secret)
                    if not beliefs.possible.all():
                        raise self._ruled_out(int(rows[part][beliefs.possible.argmin()]))
                    value = None if values is None else int(values[place])
                    ends = part.stop == len(rows)
                    if ends:
                        self._keep_last(beliefs, value)
                    found = self._rows(beliefs, value, item, part, ends, warnings)
                    self.rows.setdefault(secret.name, []).extend(found)
            earlier = earlier + class_logs(model, Logs(logs[:, -1:]), BELIEF)

    def _keep_last(self, beliefs: Beliefs, value: int | None) -> None:
        secret: Secret = beliefs.secret
        posterior = np.exp(beliefs.posterior.logs[:, -1] - beliefs.posterior.log_total[-1])
        actual = None if value is None else secret.values[value]
        truth, prior = np.exp(secret.logs)
        self.last[secret.name] = Distributions(secret.values, truth, prior, posterior, actual)

    def _rows(
        self,
        beliefs: Beliefs,
        value: int | None,
        item: int | Value,
        part: slice,
        ends: bool,
        warnings: tuple[str, ...],
    ) -> Iterator[ObserveRow]:
        secret, steps = beliefs.secret, np.arange(part.stop - part.start)
        drop, mode, span = beliefs.summary()
        learning = (
            np.nan * drop if value is None else beliefs.learning(np.full(len(steps), value), steps)
        )
        measures = np.array([learning, beliefs.class_learning(), drop]) / self.nats
        measures[np.abs(measures) < 1e-12] = 0
        method = MONTE_CARLO if self.model.simulated else EXACT
        columns = zip(*measures.tolist(), mode.tolist(), span.tolist(), strict=True)
        for n, (own, of_class, entropy_drop, best, width) in enumerate(columns, part.start + 1):
            posterior = None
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
                entropy_drop=entropy_drop,
                map=secret.values[best],
                span=defined(width),
                posterior=posterior,
                method=method,
                stderr=_NO_ERROR,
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
            "so there is "
            "no posterior. Correct the row, or the study.",
        )
