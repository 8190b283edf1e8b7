"""A level's share of the joint density, at some points."""

import math
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.model import as_column, formula_values, log_chances
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.families import Arguments, Family
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.law import Law, unlabelled
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, Mask, Rng, Values, locate, logsumexp, same


class Reading(NamedTuple):
    """Arrays are [rows or 1, points or 1, entries or 1]."""

    family: Family
    x: Values
    args: Arguments
    is_misjudged: bool


class Visit:
    """The variables at scores [rows, points, unknowns], or else at the cases' own values.

    The terms are [rows, points, ...], and the frame has a state for each point of each row.
    """

    def __init__(self, level: Level, cases: Cases, rows: Rows, scores: Floats | None) -> None:
        self.level, self.cases, self.rows, model = level, cases, rows, level.model
        self.shape = shape = len(rows), 1 if scores is None else scores.shape[1]
        self.scores = np.zeros((*shape, level.unknowns)) if scores is None else scores
        self.is_as_made: Mask = np.broadcast_to(cases.has_witness, len(cases))[rows.at[:, 0]]
        self._taken: Floats = cases.counts[tuple(rows.at.T)][:, None]
        self.counts = np.ones((len(rows), 1)) if cases.are_sums else self._taken
        """How often each row's reading counts."""
        self.logs = np.zeros(shape)
        """Those of held densities; -inf where the state is invalid, or has another secret."""
        self.residuals: list[Floats] = []
        """The scores of held values, which tell of the unknowns above them."""
        self.chances: list[tuple[Floats, Floats | float]] = []
        """Other log terms, each with how often it counts."""
        self.readings: list[Reading] = []
        size, columns = math.prod(shape), dict[str, Values]()
        self.frame = Frame(model.world.space, columns, size)
        for name, x in rows.columns.items():
            columns[name] = np.broadcast_to(x, (*shape, *x.shape[2:])).reshape(size, *x.shape[2:])
        for name in model.chained * level.measures:
            columns[name] = self.flat(cases.get(name, rows.at))
        for name, law in level.laws.items():
            if name in model.formulas:
                values = self._formula(law)
            elif isinstance(law, ContinuousLaw):
                values = self._continuous(law, is_start=scores is None)
            else:
                values = self._discrete(law)
            columns[name] = as_column(values, size, law.size)

    def measured(self, rng: Rng | None = None, made: Mask | None = None) -> "Visit":
        """With the terms of the secret and of the readings. Without `rng`, simulated outputs are
        left out. At the first point of the rows that are `made`, they are the cases' own."""
        model, hidden = self.level.model, self.level.hidden
        if self.level.target:
            self._require(self.level.target.holds(self.frame, self.flat(self._secret)))
        if self.level.measures:
            direct = (name for name in model.readings if name not in model.behind_hidden)
            self.readings = [self._reading(name, model.readings[name]) for name in direct]
            if model.hidden and not hidden.is_simulated:
                self._add_hidden(self.frame)
            elif model.hidden and rng:
                self._add_hidden(self._simulated(rng, made))
        return self

    def total(self, points: slice = slice(None), is_guide: bool = False) -> Floats:
        """The log of its terms, without the unknowns' own density. As a guide to where that is
        high, it has a slope in the place of a flat density's cliffs."""
        total = self.logs[:, points]
        for logs, count in self.chances:
            total = total + _times(count, logs[:, points])
        for family, x, args, is_misjudged in self.readings:
            of = family.log_joint if is_misjudged else family.log_likelihood
            of = family.log_guide if is_guide and family.is_flat else of
            total = total + _times(self.counts, of(x, tuple(arg[:, points] for arg in args)))
        return np.fmax(total, -np.inf)

    def joint_total(self, scores: Floats) -> Floats:
        """With the unknowns' density, and the levels below at the scores [rows, all unknowns]."""
        total = self.total() - np.vecdot(self.scores, self.scores) / 2
        for child, own in self.level.parts(scores):
            points = np.repeat(own[:, None, : child.level.unknowns], self.shape[1], axis=1)
            below = Visit(child.level, self.cases, child.rows(self.rows.at, self.columns), points)
            logs = below.measured().joint_total(own)
            logs = logs.reshape(len(total), len(child.copies), -1, self.shape[1])
            total = total + logsumexp(logs, axis=2).sum(axis=1)
        return np.asarray(total)

    @property
    def columns(self) -> dict[str, Values]:
        return {name: self._shaped(column) for name, column in self.frame.columns.items()}

    def flat(self, x: Values) -> Values:
        """For each state, from one value for each row."""
        return np.repeat(x, self.shape[1], axis=0)

    def _shaped(self, x: Values) -> Values:
        return x.reshape(*self.shape, *x.shape[1:]) if len(x) > 1 else x[None]

    def _require(self, valid: Mask) -> None:
        if not valid.all():
            self.logs = np.where(self._shaped(valid), self.logs, -np.inf)

    def _given(self, name: str) -> Values:
        return self.cases.get(name, self.rows.at).reshape(len(self.rows), -1)

    @property
    def _secret(self) -> Floats:
        return self.cases.secret[np.minimum(self.rows.at[:, 0], len(self.cases.secret) - 1)]

    def _count(self, law: VariableLaw) -> Floats | float:
        return self.counts if law.scope == "measurement" else 1.0

    def _formula(self, law: VariableLaw) -> Values:
        values, valid = formula_values(law, self.frame)
        self._require(valid)
        if law.name in self.level.model.revealed:
            self._require(in_every_entry(same(self.flat(self._given(law.name)), values)))
        if held := self.level.held.get(law.name):
            own = np.broadcast_to(values, (len(values), law.size or 1))[:, held.entries]
            self._require(in_every_entry(same(self.flat(self._secret[:, held.columns]), own)))
        return values

    def _discrete(self, law: VariableLaw) -> Values:
        count: Floats | float = 1.0
        if law.name in self.level.model.revealed:
            places, count = locate(law.points, self._given(law.name)), self._count(law)
        else:
            places = self.level.places[law.name][self.rows.choice]
            if law.name in self.cases.values:
                self.is_as_made &= in_every_entry(same(self._given(law.name), law.points[places]))
        places = self.flat(places)
        logs = np.take_along_axis(log_chances(law, self.frame), places[..., None], axis=2)[..., 0]
        logs = np.where(places >= 0, logs, -np.inf).sum(axis=1)
        self.chances.append((logs.reshape(self.shape), count))
        return np.asarray(law.points[places])

    def _continuous(self, law: ContinuousLaw, is_start: bool) -> Floats:
        density, shape = law.density(self.frame), (self.frame.size, law.size or 1)
        self._require(density.is_valid)
        entries, places = self.level.free.get(law.name, (np.arange(0), slice(0)))
        if is_start and len(entries) and law.name in self.cases.values:
            scores = density.scores(self._given(law.name))[:, entries]
            self.is_as_made &= in_every_entry(np.isfinite(scores))
            self.scores[:, 0, places] = np.nan_to_num(scores, posinf=3, neginf=-3)
        scores = self.scores[..., places].reshape(shape[0], len(entries))
        values = scores if len(entries) == shape[1] else np.zeros(shape)
        if 0 < len(entries) < shape[1]:
            values[:, entries] = scores
        if len(entries):
            values = density.at(values)
            if (misfit := density.log_misfit(values)) is not None:
                self.logs = self.logs + misfit[:, entries].sum(axis=1).reshape(self.shape)
        if len(entries) == shape[1]:
            return values
        if law.name in self.level.held:
            known, columns = self.level.held[law.name]
            values[:, known] = self.flat(self._secret[:, columns])
        else:
            known, values[:] = np.arange(shape[1]), self.flat(self._given(law.name))
        logs = density.log(values)[:, known].sum(axis=1).reshape(self.shape)
        self.logs = self.logs + _times(self._count(law), logs)
        if not self.level.model.is_root(law.name):
            self.residuals.append(self._shaped(density.scores(values)[:, known]))
        return values

    def _reading(self, name: str, law: Law) -> Reading:
        model, (args, valid) = self.level.model, law.where_valid(self.frame)
        self._require(valid | self.flat(self.counts[:, 0] == 0))
        family, args = law.family, tuple(map(self._shaped, args))
        if self.cases.are_sums:
            family, args = family.summed(self._taken[..., None], args)
        x = unlabelled(self._given(name)[:, None], law.outcomes(model.example))
        return Reading(family, x, args, name in model.misjudged)

    def _simulated(self, rng: Rng, made: Mask | None) -> Frame:
        is_given = np.zeros(self.shape, bool)
        is_given[:, 0] = False if made is None else made
        names = self.level.model.hidden.keys() & self.cases.values.keys()
        given = {name: self.cases.get(name, self.rows.at[is_given[:, 0]]) for name in names}
        frame, valid = self.level.hidden.simulated(self.frame, rng, is_given.ravel(), given)
        self._require(valid)
        return frame

    def _add_hidden(self, frame: Frame) -> None:
        seen = {name: self.flat(self._given(name)) for name in self.level.model.behind_hidden}
        self.chances.append((self.level.hidden.logs(frame, seen).reshape(self.shape), self.counts))


def _times(count: Floats | float, logs: Floats) -> Floats:
    return np.where(count > 0, count * logs, 0.0)


def start_of(level: Level, cases: Cases, rows: Rows) -> tuple[Floats, Mask]:
    """The scores [rows, all unknowns] of the cases' states, and the rows that are in just those."""
    visit = Visit(level, cases, rows, None)
    found, is_as_made = [visit.scores[:, 0]], visit.is_as_made
    for child in (child for child in level.children if child.level.all_unknowns):
        scores, below = start_of(child.level, cases, child.rows(rows.at, visit.columns))
        by_choice = below.reshape(len(rows), len(child.copies), -1)
        is_as_made &= in_every_entry(np.asarray(by_choice.any(axis=2)))
        found.append(scores.reshape(len(rows), -1))
    return np.hstack(found), is_as_made
