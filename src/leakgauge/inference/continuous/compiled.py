"""A scenario's two worlds, sorted and probed, and what they have in common."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.continuous.cases import Cases, Form
from leakgauge.inference.continuous.drawing import Drawer, variables_of
from leakgauge.inference.continuous.hidden import Hidden
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.model import Model
from leakgauge.inference.continuous.target import Target
from leakgauge.inference.continuous.validity import probes_of
from leakgauge.inference.continuous.visit import Visit
from leakgauge.inference.estimate import Refusal
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.heavy_tails import heavy_tails
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario
from leakgauge.model.states import drawn_measurement
from leakgauge.model.syntax import called
from leakgauge.model.variable_law import CASE
from leakgauge.model.world import World
from leakgauge.parallel.streams import probe

_BLURRED = (
    "a share {:.1g} of it lies on values that floating point cannot tell apart, which changes the "
    "numbers. Write {} as a formula of a variable on another scale, with any pole or peak at 0."
)
_NOISELESS = (
    "shows a continuous quantity with no noise, which can teach without limit. Add noise, as in "
    "normal(x, 0.1), or round it."
)


@dataclass(frozen=True, eq=False)
class Compiled:
    where: str
    models: Sequence[Model]
    drawers: Sequence[Drawer]
    hidden: Sequence[Hidden]
    probes: Sequence[Frame]
    """Each world's, far into its tails."""
    caveats: Sequence[str] = ()
    _levels: dict[object, Level] = field(default_factory=dict, init=False)

    @staticmethod
    def of(scenario: Scenario) -> "Compiled":
        worlds, revealed = scenario.worlds, scenario.informative
        needed = scenario.needed(worlds)
        _check_size(scenario)
        misjudged = {n for n in revealed if len({w.law_of(n).family.name for w in worlds}) > 1}
        models = [Model(w, revealed, needed, _example(w, needed), misjudged) for w in worlds]
        # A line-up's cases multiply the choices only where outcomes are drawn, so that can wait.
        for model in models if CASE not in worlds[TRUTH].variables else ():
            _ = Level.top(Hidden(model), 1, 1).choices  # which refuses too many
        names = ["truth", "hoax" if scenario.cover == "both" else "prior"]
        probes = [probes_of(model, name) for model, name in zip(models, names, strict=True)]
        hidden = list(map(Hidden.of, models, probes))
        form = Form.of(models, any(each.is_simulated for each in hidden))
        drawers = [Drawer(model, form, name) for model, name in zip(models, names, strict=True)]
        return Compiled(scenario.where, models, drawers, hidden, probes, [*heavy_tails(scenario)])

    def level(self, role: Role, cases: Cases, target: Target | None = None) -> Level:
        _, items, copies = cases.counts.shape
        if (key := (role, items, copies, target)) not in self._levels:
            self._levels[key] = Level.top(self.hidden[role], items, copies, target)
        return self._levels[key]

    def before_readings(self, role: Role, target: Target) -> Level:
        """The level whose integral is the secret's own density."""
        if (key := (role, target)) not in self._levels:
            model = self.models[role]
            model = replace(model, revealed=(), needed=model.world.ancestors(target.names))
            self._levels[key] = Level.top(Hidden(model), 1, 1, target)
        return self._levels[key]

    @cached_property
    def differing(self) -> set[str]:
        """The variables whose laws differ between the worlds."""
        true, other = (model.world.variables for model in self.models)
        return {n for n in true if n in self.models[0].needed and not true[n].agrees_with(other[n])}

    @cached_property
    def measures_alike(self) -> bool:
        """Whether both worlds make the same readings of the same lasting state."""
        true, other = (model.world for model in self.models)
        names = self.models[0].needed
        if any(str(law) != str(other.outputs[n]) for n, law in true.outputs.items() if n in names):
            return False
        scopes = ({true.variables[n].scope, other.variables[n].scope} for n in self.differing)
        return all(own in ({"class"}, {"item"}) for own in scopes)

    def agree_given(self, held: Collection[str], items: int) -> bool:
        """Whether the worlds give the same chances to outcomes, once these variables are known."""
        if not (self.measures_alike and self.differing <= set(held)):
            return False
        if not self.differing.isdisjoint(self.models[0].revealed) and items > 1:
            return False
        laws = [model.laws[name] for model in self.models for name in self.differing]
        known = {*held, *self.models[0].world.space.constants}
        return all(law.names <= known and (items == 1 or law.scope == "class") for law in laws)

    @cached_property
    def allows_truth(self) -> bool:
        """Whether the second world measures alike, and allows every true state that was probed."""
        frame, other = self.probes[TRUTH], self.models[BELIEF]
        values = {name: column[:, None, None] for name, column in frame.columns.items()}
        cases = Cases(values, np.ones((frame.size, 1, 1)))
        if not self.measures_alike or not self.differing.isdisjoint(other.formulas):
            return False
        shown = [name for name in other.world.variables if name in other.needed]
        level = Level.top(Hidden(replace(other, revealed=shown, needed=shown)), 1, 1)
        visit = Visit(level, cases, level.rows(len(cases)), np.zeros((len(cases), 1, 0)))
        return bool((visit.total() > -np.inf).all())

    def keeps_noise(self, role: Role) -> bool:
        """Whether in this world the true state gives readings just as it does in truth."""
        model = self.models[role]
        if model.hidden or model.chained:
            return False
        return role == TRUTH or (self.measures_alike and self.differing.isdisjoint(model.formulas))

    def blurs(self) -> Iterator[str]:
        """Warnings of densities that are too fine or too wide to follow. The worst are errors."""
        yield from self.caveats
        for model in self.models:
            for name in filter(model.has_density, variables_of(model)):
                law = model.laws[name]
                assert isinstance(law, ContinuousLaw)
                if (share := law.unresolved(model.example)) > 1e-7:
                    message = _BLURRED.format(share, name)
                    if share > 1e-4:
                        raise InputError(law.where, message)
                    yield f"{law.where}: {message}"

    @cached_property
    def refusal(self) -> Refusal | None:
        """Why outcomes cannot be scored, though they can be drawn."""
        for model, frame in zip(self.models, self.probes, strict=True):
            for name, law in ((name, model.world.law_of(name)) for name in model.revealed):
                if len({each.laws[name].scope for each in self.models if name in each.laws}) > 1:
                    reason = f"{name} is revealed, so its scope is seen. Remove its assumed_scope."
                    return Refusal(reason, law.where, is_of_size=False)
                plain = model.laws[name] if name in model.formulas else model.readings.get(name)
                if law.is_random or not plain:
                    continue
                if model.moves_smoothly(plain.expressions[0], frame, model.revealed):
                    return Refusal(_NOISELESS, plain.where, is_of_size=False)
        return None


def _check_size(scenario: Scenario) -> None:
    laws = [scenario.worlds[TRUTH].variables[name] for name in scenario.continuous]
    if (count := sum(law.size or 1 for law in laws)) > limits.UNKNOWNS:
        raise TooLargeError(
            max(laws, key=lambda law: law.size or 1).where.rpartition(".")[0],
            f"with this variable the model has {count:,} continuous unknowns, and the limit is "
            f"{limits.UNKNOWNS:,}. Use fewer, or give the entries of a long vector 'cells'.",
        )


def _example(world: World, needed: set[str]) -> Frame:
    for name, law in world.variables.items():
        if name in needed and isinstance(law, ContinuousLaw) and law.expression:
            parents = map(world.variables.get, sorted(world.ancestors(law.names)))
            dense = [p.name for p in parents if isinstance(p, ContinuousLaw) and p.has_density]
            if dense and called(law.expression.tree) == "weights":
                raise InputError(
                    law.where,
                    f"weights() must be normalised anew for every value of {dense[0]}, which is "
                    f"continuous. Use a named density, or give {dense[0]} 'cells'.",
                )
    return drawn_measurement(world, needed, 1, probe())
