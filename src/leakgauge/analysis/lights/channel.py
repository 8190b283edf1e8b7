"""The likelihoods by which a light is chosen and judged, as one line-up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from leakgauge import limits
from leakgauge.analysis.request import Request
from leakgauge.analysis.soundness import Soundness
from leakgauge.caller import option
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import Backend, Secret, backend_for
from leakgauge.measures.cases import Rows
from leakgauge.measures.least_light import Programme
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.lineup import Case, lined_up
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario, Schedule
from leakgauge.model.states import example_of
from leakgauge.model.syntax import Expression, formula, literal, reference
from leakgauge.model.variable_law import CASE, VariableLaw
from leakgauge.model.world import ancestors_in
from leakgauge.numerics import (
    Floats,
    Values,
    distinct,
    finite_or_zero,
    is_text,
    locate,
    logsumexp_by,
)

_NEGLIGIBLE = 1e-10
_ON_NODES = 100
"""Members. Each is compiled anew for every set of nodes."""
_AT_MOST = (
    "The values of {0} cannot be listed, so floor and rule_leak are the most that each light can "
    "leak: as if {0} were all that is measured. floor - gap counts only the corrective learning. "
    "A secret with 'cells' or few values has a narrow gap."
)
_NO_ROWS = (
    "Values of {} that the truth rules out have no chance of a pass, so the {:.3g}% of the prior "
    "that they hold is shared among the others."
)


@dataclass(frozen=True, eq=False)
class LightChannel:
    """Its cases are the genuine item, each member, and last an item as the prior has it."""

    soundness: Soundness
    assessed: Backend
    """That of the truth against the inspector, for the one secret."""
    nodes: Mapping[int, Secret] = field(default_factory=dict)
    """By case: a continuous secret as a list. A genuine item's needs a row for each value, and a
    member's saves an integral. The engine integrates the prior."""

    @staticmethod
    def of(request: Request, protocol: str, secret: str) -> "LightChannel":
        """The tolerance serves both nats and probabilities."""
        backend = request.backend(protocol, [secret], prefers_listing=True)
        effort = replace(request.effort, tolerance=min(request.tolerance, request.effort.tolerance))
        return LightChannel(Soundness(request, protocol, backend.scenario, effort), backend)

    @property
    def secret(self) -> Secret:
        return self.assessed.secrets[0]

    @property
    def _parts(self) -> list[Expression]:
        """A variable that only copies another, in both worlds, is that other."""
        worlds, found = self.soundness.scenario.worlds, []
        for part in self.soundness.scenario.secrets[self.secret.name]:
            while not self.secret.is_listed and (name := part.bare_name) in worlds[0].variables:
                true, believed = (world.variables[str(name)].expression for world in worlds)
                if not (true and true.bare_name and str(true) == str(believed)):
                    break
                part = true
            found.append(part)
        return found

    @cached_property
    def _variables(self) -> set[str]:
        """Those that make up the secret; none, if a part is a formula."""
        names = {str(part.bare_name) for part in self._parts}
        return names if names <= self.soundness.hoaxes.truth.variables.keys() else set()

    @cached_property
    def _behind(self) -> set[str]:
        worlds = self.soundness.scenario.worlds
        names = (name for part in self._parts for name in part.names)
        return ancestors_in(worlds, names) & worlds[TRUTH].variables.keys()

    def on_nodes(self, n: int) -> Iterator["LightChannel"]:
        """With ever more, if the secret is one continuous number that depends on nothing."""
        truth, (name, *others) = self.soundness.hoaxes.truth, sorted(self._behind) or [""]
        if (
            self.secret.is_listed
            or others
            or self._variables != {name}
            or truth.variables[name].size
        ):
            return
        soundness, worlds = self.soundness, {0: truth}
        for place, member in enumerate(soundness.hoaxes.members):
            law = member.laws.get(name, truth.variables[name])
            has_density = isinstance(law, ContinuousLaw) and law.has_density
            if has_density and law.names.isdisjoint(truth.variables) and len(worlds) <= _ON_NODES:
                worlds[1 + place] = soundness.cheat(place)
        scenarios = (replace(soundness.scenario, worlds=(x, x)) for x in worlds.values())
        following = (backend_for(each).following(Schedule(n)) for each in scenarios)
        for secrets in zip(*(backend.on_nodes(own) for backend, own in following), strict=False):
            yield replace(self, nodes=dict(zip(worlds, secrets, strict=True)))

    @cached_property
    def _priors(self) -> dict[str, VariableLaw]:
        """The laws of the last case. Where scopes differ, it is the truth again."""
        truth, belief = (world.variables for world in self.soundness.scenario.worlds)
        is_flat = self._behind == self._variables and not self._have_parents
        if not (is_flat or all(truth[name].scope == belief[name].scope for name in self._behind)):
            return {}
        return {name: replace(belief[name], scope=truth[name].scope) for name in self._behind}

    @property
    def _have_parents(self) -> bool:
        laws = (w.variables[n] for w in self.soundness.scenario.worlds for n in self._variables)
        return any(not law.names.isdisjoint(self._behind) for law in laws)

    @cached_property
    def _is_prior_a_case(self) -> bool:
        """Whether the last case is the prior over the secret, and the truth given the secret."""
        scenario, truth, own = self.soundness.scenario, self.soundness.hoaxes.truth, self._variables
        if own and not self._have_parents:
            return True
        if self.secret.is_listed or not self._priors:  # then as in `bounds`
            return False
        if all(law.agrees_with(truth.variables[name]) for name, law in self._priors.items()):
            return True
        cut = truth.with_variables({n: replace(truth.variables[n], given=0.0) for n in own})
        return bool(own) and cut.ancestors(scenario.revealed).isdisjoint(self._behind - own)

    @cached_property
    def scenario(self) -> Scenario:
        hoaxes, name = self.soundness.hoaxes, self.secret.name
        if not (self.secret.is_listed or self._is_prior_a_case):
            raise TooLargeError(
                f"secrets.{name}",
                "barrier needs a secret whose values can be listed, or that is made of whole "
                "variables which share no parent with the readings. Choose such a secret with "
                f"{option('secret')}, or give this one few values with a threshold or 'cells'.",
            )
        truth, cases = hoaxes.open_to_tampering, [Case(), *hoaxes.members, Case(self._priors)]
        for case, secret in self.nodes.items():
            law, (points,) = truth.variables[min(self._variables)], secret.parts
            chances = np.exp(secret.logs[TRUTH]).tolist()
            listed = VariableLaw(law.name, law.where, law.scope, points, points, chances)
            cases[case] = Case({**cases[case].laws, law.name: listed}, cases[case].constants)
        shares = np.hstack([0.4, np.full(len(cases) - 2, 0.3 / (len(cases) - 2)), 0.3])
        world, parts = lined_up(truth, cases, shares), [reference(CASE, "hoaxes")]
        for part in self._parts if self.secret.is_listed or self.nodes else ():
            other = example.flat[0].item() if is_text(example := example_of(truth, part)) else 0
            blank = literal(other, part.where)
            parts.append(formula("where(c == 0, s, x)", part.where, c=CASE, s=part, x=blank))
        scenario = self.soundness.scenario.between((world, world), "truth")
        return replace(scenario, secrets={name: parts}, prefers_listing=True)

    @cached_property
    def backend(self) -> Backend:
        try:
            return backend_for(self.scenario)
        except InputError as error:
            if not isinstance(error, TooLargeError):
                self.soundness.check_members()
            raise

    @property
    def is_at_most(self) -> bool:
        """Whether only a bound on a light's total can be had."""
        return not (self.secret.is_listed or self.nodes)

    @cached_property
    def _values(self) -> tuple[Values, Floats]:
        """The places of the genuine item's values that matter, and their chances."""
        cases, chances = self.backend.secrets[0].parts[0], self._within_case
        own = np.flatnonzero(cases == 0)
        order = own[np.argsort(chances[own], kind="stable")]
        kept = np.sort(order[chances[order].cumsum() > _NEGLIGIBLE])
        if len(kept) > limits.LIGHT_VALUES:
            raise TooLargeError(
                f"secrets.{self.secret.name}",
                f"has {len(kept):,} likely values, and barrier's limit is {limits.LIGHT_VALUES:,}. "
                "Give it fewer.",
            )
        return kept, chances[kept]

    @cached_property
    def _within_case(self) -> Floats:
        if not (secret := self.backend.secrets[0]).is_listed:
            raise TooLargeError(f"secrets.{secret.name}", "has too many values. Give it fewer.")
        cases, logs = secret.parts[0].astype(int), secret.logs[TRUTH]
        found = finite_or_zero(np.exp(logs - logsumexp_by(cases, logs, cases.max() + 1)[cases]))
        # With more variables behind the secret, the line-up may know its chances less well.
        return np.where(cases == 0, self._chances(TRUTH), found) if self.secret.is_listed else found

    @cached_property
    def _prior(self) -> Floats:
        return np.where(self._within_case > 0, self._chances(BELIEF), 0)

    def _chances(self, role: Role) -> Floats:
        """For each value of the line-up's secret that is a genuine item's; else 0."""
        (cases, *parts), own = self.backend.secrets[0].parts, self.secret
        codes = (
            locate(np.unique(a), np.append(a, b)) for a, b in zip(own.parts, parts, strict=True)
        )
        groups = distinct(codes, own.size + len(cases))[1]
        chances = np.bincount(groups[: own.size], np.exp(own.logs[role]), groups.max() + 1)
        return np.asarray(chances[groups[own.size :]] * (cases == 0))

    @cached_property
    def rows(self) -> Rows:
        """In the order of `Programme`."""
        cases, kept = self.backend.secrets[0].parts[0].astype(int), self._values[0]
        places = np.arange(len(cases))
        blocks: list[Any] = [sparse.csr_array((self._within_case, (cases, places)))]
        if not self._is_prior_a_case:
            blocks = [blocks[0][:-1], sparse.csr_array(self._prior[None] / self._prior.sum())]
        blocks.append(sparse.eye_array(len(cases), format="csr")[kept])
        return Rows((mixing := sparse.vstack(blocks, format="csr")).shape[0], mixing)

    def programme(self, detection: float, false_alarm: float) -> Programme:
        hoaxes = len(self.soundness.hoaxes.members)
        return Programme(detection, false_alarm, hoaxes, self._values[1])

    @property
    def numbers(self) -> Floats | None:
        """The values that have rows, if the secret is one number."""
        _, *parts = self.backend.secrets[0].parts
        return parts[0][self._values[0]] if len(parts) == 1 and not is_text(parts[0]) else None

    @property
    def warnings(self) -> list[str]:
        found = [*self.backend.warnings, *[_AT_MOST.format(self.secret.name)] * self.is_at_most]
        if not self._is_prior_a_case and (lost := 1 - self._prior.sum()) > 1e-9:
            found.append(_NO_ROWS.format(self.secret.name, 100 * lost))
        return found
