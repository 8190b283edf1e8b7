"""Draw states from their scores, and outcomes from states."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.special import ndtr

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.continuous.cases import Cases, Form
from leakgauge.inference.continuous.model import Model, as_column, formula_values, log_chances
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.law import Law, labelled
from leakgauge.model.parts import SCOPES
from leakgauge.model.scenario import Schedule
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, Mask, Rng, Values

_TILTED, _REACH = 1 / 8, 7.0
"""In such a share of the draws, one score is spread evenly out to so far."""


class States(NamedTuple):
    frame: Frame
    is_valid: Mask

    def repeated(self, times: int) -> "States":
        rows = np.arange(self.frame.size).repeat(times)
        return States(self.frame.take(rows), self.is_valid[rows])


def variables_of(model: Model, names: Collection[str] | None = None) -> list[str]:
    """Those behind these names, in order."""
    wanted = model.needed if names is None else model.world.ancestors(names)
    return [name for name in model.world.variables if name in wanted]


def scores_in(model: Model, names: Iterable[str]) -> int:
    return sum(model.laws[name].size or 1 for name in names if name not in model.formulas)


def states_at(
    model: Model, names: Iterable[str], scores: Floats, before: States | None = None
) -> States:
    """`scores` has a column for each random entry. A discrete one has its rarest values lowest."""
    frame, valid = before or (Frame(model.world.space, {}, len(scores)), np.ones(len(scores), bool))
    start = 0
    for law in map(model.laws.__getitem__, names):
        own = scores[:, start : (start := start + scores_in(model, [law.name]))]
        if law.name in model.formulas:
            values, holds = formula_values(law, frame)
        elif isinstance(law, ContinuousLaw):
            values, holds = (density := law.density(frame)).at(own), density.is_valid
        else:
            values, holds = _discrete_at(law, frame, own)
        frame = frame.including(law.name, as_column(values, frame.size, law.size))
        valid = valid & holds
    return States(frame, valid)


def _discrete_at(law: VariableLaw, frame: Frame, scores: Floats) -> tuple[Values, Mask]:
    chances = np.exp(log_chances(law, frame))
    order = np.argsort(chances, axis=2, kind="stable")
    edges = np.cumsum(np.take_along_axis(chances, order, axis=2), axis=2)
    if edges.size == len(law.points):
        ranks = edges.ravel()[:-1].searchsorted(ndtr(scores), side="right")
    else:
        ranks = (edges[..., :-1] <= ndtr(scores)[..., None]).sum(axis=2)
    places = np.take_along_axis(order, ranks[..., None], axis=2)[..., 0]
    return law.points[places], in_every_entry(edges[..., -1] > 0.5)


def _outputs(model: Model) -> dict[str, Law]:
    return {name: law for name, law in model.world.outputs.items() if name in model.needed}


def measured(model: Model, states: States, rng: Rng, n: int = 1, form: Form = Form.SUM) -> States:
    """With the random outputs and the readings. For n above 1, a random one is a sum; and as
    `TWO_POINTS`, each state comes twice."""
    if has_two_points := form is Form.TWO_POINTS and n > 1:
        states = states.repeated(2)
    frame, valid = states
    for name, law in _outputs(model).items():
        if not (law.is_random or name in model.readings):
            continue
        args, holds = law.where_valid(frame)
        args, valid = tuple(np.broadcast_arrays(*map(frame.spread, args))), valid & holds
        if has_two_points and law.is_random:
            mean, sd = (arg[::2] for arg in args)
            mean = rng.normal(mean, sd / n**0.5)
            sd = sd * np.sqrt(rng.chisquare(n - 1, sd.shape) / n)
            values = np.stack([mean - sd, mean + sd], axis=1).reshape(frame.size, -1)
        else:
            family, args = law.family.summed(n, args) if n > 1 else (law.family, args)
            if family.non_negative and args[0].max() > limits.COUNT / 2:
                raise TooLargeError(
                    law.where,
                    f"sums to over {limits.COUNT / 2:.2g} in {n:,} measurements. Use fewer.",
                )
            values = labelled(family.draw(rng, args), law.outcomes(model.example))
        frame = frame.including(name, as_column(values, frame.size, law.length(model.example)))
    return States(frame, valid)


def complain(model: Model, state: Frame, world: str) -> NoReturn:
    """Raise the error of one invalid state."""
    try:
        for name in variables_of(model):
            law = model.laws[name]
            law.check(state) if isinstance(law, ContinuousLaw) else law.branches(state)
        for output in _outputs(model).values():
            output.arguments(state)
    except InputError as error:
        advice = (
            f" The {world} gives that a probability above 1e-12. Narrow the range of the "
            "variable, or keep the value valid with exp(), max() or clip()."
        )
        raise InputError(error.where, error.message + advice) from None
    at = state.describe(variables_of(model))
    raise InputError("variables", f"the {world} has no valid state{at}. Narrow the ranges.")


class Drawn(NamedTuple):
    cases: Cases
    weights: Floats
    controls: Floats
    """[outcomes, ...]: functions of the scores whose means are 0."""


@dataclass(frozen=True, eq=False)
class Drawer:
    model: Model
    form: Form
    world: str

    def _names(self, scope: str) -> list[str]:
        return [name for name in variables_of(self.model) if self.model.laws[name].scope == scope]

    def numbers(self, schedule: Schedule) -> float:
        """In one outcome."""
        is_short = self.form in (Form.SUM, Form.TWO_POINTS)
        return float(schedule.items * (2 if is_short else schedule.measurements) * self.model.width)

    def drawn(
        self,
        schedule: Schedule,
        count: int,
        rng: Rng,
        is_tilted: bool = False,
        is_whole: bool = False,
    ) -> Drawn:
        """Tilted draws reach rare states, and have weights. Whole ones list every reading."""
        model, (n, items) = self.model, schedule
        is_short = self.form in (Form.SUM, Form.TWO_POINTS) and n > 1 and not is_whole
        copies = dict(zip(SCOPES, (1, items, items if is_short else items * n), strict=True))
        shapes = ((count, copies[scope], scores_in(model, self._names(scope))) for scope in SCOPES)
        scores, is_far = (
            list(map(rng.standard_normal, shapes)),
            rng.random(count) < _TILTED * is_tilted,
        )
        weights = _tilt(rng, scores, is_far) if is_tilted else np.ones(count)
        states, values = None, dict[str, Values]()
        for depth, (scope, own) in enumerate(zip(SCOPES, scores, strict=True)):
            rows = count * copies[scope]
            before = states and states.repeated(rows // states.frame.size)
            states = states_at(model, self._names(scope), own.reshape(rows, -1), before)
            if scope == "measurement":
                states = measured(model, states, rng, n if is_short else 1, self.form)
            for name, x in states.frame.columns.items():
                values.setdefault(name, x.reshape(count, items if depth else 1, -1, *x.shape[1:]))
        assert states is not None
        shape = count, items, states.frame.size // (count * items)
        are_sums = is_short and self.form is Form.SUM
        cases = Cases(values, np.full(shape, n / shape[2]), are_sums)
        if not (valid := states.is_valid.reshape(count, -1).all(axis=1)).all():
            if not is_far[~valid].all():
                complain(model, states.frame.take(np.array([states.is_valid.argmin()])), self.world)
            cases = cases.take(np.where(valid, np.arange(count), valid.argmax()))
        cases = cases if is_short or is_whole else cases.compressed(model, self.form)
        return Drawn(cases, weights * valid, _controls(scores))


def _tilt(rng: Rng, scores: list[Floats], is_tilted: Mask) -> Floats:
    """Move one score of the first item in those draws. Gives the weights."""
    first, rows = np.hstack([own[:, 0] for own in scores]), np.flatnonzero(is_tilted)
    if not first.shape[1]:
        return np.ones(len(first))
    columns = rng.integers(first.shape[1], size=len(rows))
    first[rows, columns] = rng.uniform(-_REACH, _REACH, len(rows))
    edges = np.cumsum([own.shape[2] for own in scores])[:-1]
    for own, part in zip(scores, np.split(first, edges, axis=1), strict=True):
        own[:, 0] = part
    ratios = (np.abs(first) < _REACH) * np.exp(first**2 / 2) * np.sqrt(2 * np.pi) / (2 * _REACH)
    return np.asarray(1 / (1 - _TILTED + _TILTED * ratios.mean(axis=1)))


def _controls(scores: list[Floats]) -> Floats:
    """Hermite polynomials of the first item's scores, and of the pooled ones of other copies."""
    copies = [own[:, :1] for own in scores[:2]] + [scores[1][:, 1:], scores[2]]
    copies = [own for own in copies if own.size]
    if not copies:
        return np.zeros((len(scores[0]), 0))
    if sum(own.shape[2] for own in copies) > 24:
        copies = [own.reshape(len(own), -1, 1) if own.shape[2] > 8 else own for own in copies]
    means = np.hstack([own.sum(axis=1) / own.shape[1] ** 0.5 for own in copies])[:, :32]
    squares = np.hstack([(own**2 - 1).mean(axis=1) for own in copies])[:, :32]
    i, j = np.triu_indices(means.shape[1] * (means.shape[1] <= 8), 1)
    return np.hstack([means, squares, means[:, i] * means[:, j]])
