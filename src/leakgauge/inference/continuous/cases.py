"""A block of outcomes, in the smallest form that loses nothing, with the states that made them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from leakgauge.inference.continuous.model import Model
from leakgauge.inference.scored import Readings
from leakgauge.model.families.continuous import Normal
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.numerics import Floats, Ints, Mask, Values, distinct, is_text


class Form(Enum):
    """How an item's measurements are kept."""

    SUM = auto()
    TWO_POINTS = auto()
    """Normal readings, as half of them one standard deviation either side of their mean."""
    TALLY = auto()
    LIST = auto()

    @staticmethod
    def of(models: Sequence[Model], is_simulated: bool) -> "Form":
        if is_simulated or any(model.redraws for model in models):
            return Form.LIST
        plain = not any(model.hidden or model.chained for model in models)
        scopes = {law.scope for model in models for law in model.laws.values()}
        if plain and "measurement" not in scopes and not models[0].misjudged:
            true, other = ([*map(partial(_common, m), m.readings.values())] for m in models)
            if true == other and None not in true:
                return Form.SUM
            random = (law for law in models[0].readings.values() if law.is_random)
            if all(isinstance(law.family, Normal) for law in random):
                return Form.TWO_POINTS
        kinds = models[0].kinds.values()
        is_narrow = sum(kind.length or 1 for kind in kinds) <= 4
        return Form.TALLY if is_narrow and not any(k.continuous for k in kinds) else Form.LIST


def _common(model: Model, law: Law) -> list[str] | None:
    """The arguments that must be fixed for the sum of the readings to be enough, if they are."""
    if law.family.common is None:
        return None
    named = dict(zip(law.family.parameters, law.expressions, strict=True))
    parts = [named[key] for key in law.family.common]
    constants = model.world.space.constants.keys()
    return [*map(str, parts)] if all(part.names <= constants for part in parts) else None


@dataclass(frozen=True, eq=False)
class Cases:
    """Arrays are [outcomes, items or 1, copies or 1, ...]. A copy stands for `counts` readings.

    The secret is that of item 0.
    """

    values: Mapping[str, Values]
    counts: Floats
    are_sums: bool = False
    has_witness: Mask | bool = True
    """Whether the hidden values are those that made the readings, and not only places to start."""
    secret: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    """[outcomes or 1, entries]: the value at which a secret is held."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def items(self) -> int:
        return int(self.counts.shape[1])

    def get(self, name: str, at: Ints) -> Values:
        """`at` is [rows, 3]: an outcome, an item and a copy."""
        values = self.values[name]
        return np.asarray(values[tuple(np.minimum(at, np.array(values.shape[:3]) - 1).T)])

    def first_item(self, model: Model) -> Frame:
        """The states that made the outcomes."""
        at = np.pad(np.arange(len(self))[:, None], ((0, 0), (0, 2)))
        names = filter(self.values.__contains__, model.world.variables)
        return Frame(model.world.space, {name: self.get(name, at) for name in names}, len(self))

    def take(self, outcomes: Ints | slice) -> "Cases":
        values = {name: x[outcomes] if len(x) > 1 else x for name, x in self.values.items()}
        secret = self.secret[outcomes] if len(self.secret) > 1 else self.secret
        return replace(self, values=values, counts=self.counts[outcomes], secret=secret)

    def starting_from(self, columns: Mapping[str, Values]) -> "Cases":
        """With other hidden values for the first item, [outcomes, ...]."""
        values = dict(self.values)
        for name, column in columns.items():
            before = values.get(name, column[:, None, None])
            spread = np.broadcast_to(before, (len(self), *before.shape[1:]))
            values[name] = spread.astype(np.result_type(before, column))
            values[name][:, 0, 0] = column
        return replace(self, values=values, has_witness=False)

    def means(self, model: Model) -> Readings:
        found, counts = {}, self.counts[:, 0, :, None]
        for name in model.revealed:
            x = self.values[name][:, 0]
            x = np.broadcast_to(x, (len(self), *x.shape[1:])).reshape(len(self), x.shape[1], -1)
            if self.are_sums and model.world.law_of(name).is_random:
                found[name] = x[:, 0] / counts[:, 0]
            elif is_text(x) or x.shape[1] == 1:
                found[name] = x[:, 0]
            else:
                means = (x * counts).sum(axis=1) / counts.sum(axis=1)
                found[name] = np.where((x == x[:, :1]).all(axis=1), x[:, 0], means)
        return found

    def compressed(self, model: Model, form: Form) -> "Cases":
        """From a list of readings, in which a count of 0 marks one that was not taken."""
        if form is Form.LIST or self.counts.shape[2] == 1:
            return self
        if form is Form.TALLY:
            return self._tallied(model)
        values = {name: x[:, :, :1] for name, x in self.values.items()}
        totals = self.counts.sum(axis=2, keepdims=True)
        for name in (name for name, law in model.readings.items() if law.is_random):
            x = self.values[name]
            counts, n = (np.expand_dims(c, tuple(range(3, x.ndim))) for c in (self.counts, totals))
            values[name] = (x * counts).sum(axis=2, keepdims=True)
            if form is Form.TWO_POINTS:
                mean = values[name] / n
                sd = np.sqrt(((x - mean) ** 2 * counts).sum(axis=2, keepdims=True) / n)
                values[name] = np.concatenate([mean - sd, mean + sd], axis=2)
        if form is Form.SUM:
            return replace(self, values=values, counts=totals, are_sums=True)
        return replace(self, values=values, counts=np.repeat(totals / 2, 2, axis=2))

    def _tallied(self, model: Model) -> "Cases":
        outcomes, items, _ = shape = self.counts.shape
        at = np.argwhere(self.counts > 0)
        seen = {name: self.get(name, at) for name in model.revealed}
        entries = (entry for x in seen.values() for entry in x.reshape(len(at), -1).T)
        owner = np.ravel_multi_index(tuple(at.T[:2]), shape[:2])
        first, group = distinct([owner, *entries], len(at))
        starts = np.searchsorted(owner[first], np.arange(outcomes * items + 1))
        places = starts[:-1, None] + np.arange(np.diff(starts).max())
        is_used = places < starts[1:, None]
        places = np.where(is_used, places, places[:, :1]).reshape(outcomes, items, -1)
        counts = np.bincount(group)[places] * is_used.reshape(places.shape)
        values = {name: x for name, x in self.values.items() if x.shape[2] == 1}
        values |= {name: x[first[places]] for name, x in seen.items()}
        return replace(self, values=values, counts=counts.astype(float))
