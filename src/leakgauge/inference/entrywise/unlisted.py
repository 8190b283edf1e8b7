"""A secret that is the components' own values together, and has too many to list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.errors import shown
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.held import Held
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.listed import Codings, codings_of
from leakgauge.inference.entrywise.plate import Coding
from leakgauge.inference.entrywise.prior import Mixture, Prior, cross_entropy
from leakgauge.inference.entrywise.scalars import Slot
from leakgauge.inference.entrywise.side import Code
from leakgauge.inference.pattern import Pattern, stacked
from leakgauge.inference.scored import Secret
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Ints, finite_or_zero, logsumexp


class Run(NamedTuple):
    """The entries of a secret that one slot of a plate holds."""

    plate: int
    slot: Slot
    coding: Coding
    entries: Ints


def marginals(so_far: Filter, plate: int, code: Code) -> Floats:
    """log P(a component's value | readings) [values, outcomes, components]"""
    held, joint = so_far.held[plate], so_far.joint()
    assert isinstance(held, Held)
    logs = held.by_value(code)
    logs = logs - finite_or_zero(logsumexp(logs))
    if logs.shape[3] > 1:
        weights = joint - finite_or_zero(logsumexp(joint, axis=1))[:, None]
        logs = logsumexp(logs + weights[:, None], axis=3)[..., None]
    return np.broadcast_to(logs[..., 0], (code.size, len(joint), len(held.side.types)))


@dataclass(frozen=True, eq=False, kw_only=True)
class UnlistedSecret(Secret):
    compiled: Compiled
    codings: Codings
    runs: Sequence[Run]
    is_product = True

    @staticmethod
    def of(layout: Layout, compiled: Compiled, name: str) -> "UnlistedSecret":
        probes = layout.footprints[name].probes or []
        starts = np.cumsum([0, *(layout.length(probe) or 1 for probe in probes)])
        runs = [
            Run(place, slot, plate.coding([slot]), starts[probes.index(slot.name)] + entries)
            for place, plate in enumerate(compiled.plates)
            for slot in plate.slots(probes)
            for entries in [plate.places[slot.name][slot.number]]
        ]
        return UnlistedSecret(
            name=name,
            parts=(),
            grid=np.empty(0),
            logs=(),
            is_pattern=True,
            compiled=compiled,
            codings=codings_of(compiled, probes),
            runs=runs,
        )

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.hstack([run.entries for run in self.runs]))

    def by_entry(self, so_far: Filter, role: Role) -> Floats:
        """Each entry's log posterior [values, outcomes, entries]."""
        found = [marginals(so_far, run.plate, run.coding.codes[role]) for run in self.runs]
        width = max(map(len, found))
        padded = [
            np.pad(x, ((0, width - len(x)), (0, 0), (0, 0)), constant_values=-np.inf) for x in found
        ]
        return np.concatenate(padded, axis=2)[..., self._order]

    @cached_property
    def pattern(self) -> Pattern:
        values = [run.coding.values[0][self.compiled.plates[run.plate].types] for run in self.runs]
        logs = (self.by_entry(self.compiled.priors[role], role)[:, 0].T for role in Role)
        return Pattern(stacked(values)[self._order], tuple(logs))

    @cached_property
    def log_size(self) -> float:
        plates = zip(self.compiled.plates, self.codings, strict=True)
        return float(sum(len(p.types) * np.log(x.codes[TRUTH].size) for p, x in plates if x))

    def actual(self, cells: Sequence[Ints]) -> Ints:
        """The place of each entry's value [cases, entries], in these true states of each plate."""
        found = [run.coding.codes[TRUTH].of_states.take(cells[run.plate]) for run in self.runs]
        return np.hstack(found)[:, self._order]

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.compiled, self.codings)

    def codes_at(self, places: Ints) -> list[Ints | None]:
        """Each plate's, from the entries' places; -1 where no state has those values together."""
        found: list[Ints | None] = []
        for place, (plate, coding) in enumerate(
            zip(self.compiled.plates, self.codings, strict=True)
        ):
            own = (run for run in self.runs if run.plate == place)
            values = [run.coding.values[0][plate.types, places[:, run.entries]] for run in own]
            found.append(coding.find(plate.types, values) if coding else None)
        return found

    def components(self, so_far: Filter, role: Role) -> list[Floats] | None:
        """Each plate's `marginals`, if the components are independent."""
        found = []
        for held, coding in zip(so_far.held, self.codings, strict=True):
            if coding is not None:
                assert isinstance(held, Held)
                logs = held.by_value(coding.codes[role])
                logs = logs - finite_or_zero(logsumexp(logs))
                if not np.allclose(logs, logs[..., :1], rtol=0, atol=1e-13):
                    return None
                shape = (len(logs), logs.shape[1], len(held.side.types))
                found.append(np.broadcast_to(logs[..., 0], shape))
        return found

    @cached_property
    def has_entropy(self) -> bool:
        """Whether its parts stay independent for the inspector, so that their entropies add up."""
        sides = zip(self.compiled.sides(BELIEF), self.codings, strict=True)
        return all(side.log_item.shape[3] == 1 for side, coding in sides if coding)

    @cached_property
    def _independent(self) -> tuple[list[Floats], list[Floats]] | None:
        """The components' own truths and priors, if those say all."""
        true, believed = (self.components(self.compiled.priors[role], role) for role in Role)
        return None if true is None or believed is None else (true, believed)

    @cached_property
    def _prior(self) -> Prior:
        if self._independent is None:
            return self.mixture.prior()
        true, believed = self._independent
        pairs = (true, true), (true, believed), (believed, believed)
        entropy, surprise, own = (float(cross_entropy(*pair)[0]) for pair in pairs)
        return Prior(entropy, surprise, 0.0, own)

    @cached_property
    def initial_inaccuracy(self) -> float:
        gap = self._prior.surprise - self._prior.true_entropy
        return gap if gap > 1e-13 * self._prior.surprise else 0.0

    @cached_property
    def initial_error(self) -> float:
        return self._prior.error if self._prior.error > 1e-13 * self._prior.surprise else 0.0

    @cached_property
    def prior_surprise(self) -> float:
        return self._prior.surprise

    @cached_property
    def prior_entropy(self) -> float:
        return self._prior.entropy

    @cached_property
    def true_entropy(self) -> float:
        return self._prior.true_entropy

    @cached_property
    def at_stake(self) -> float:
        """Its own component; but anything, if that can tell of what all of them share."""
        if not self.has_entropy:
            return math.inf
        slots = max(len(coding.slots) for coding in self.codings if coding)
        return float(-slots * finite_or_zero(self.pattern.logs[BELIEF]).min())

    @cached_property
    def ruled_out(self) -> tuple[str, float] | None:
        log_p, log_q = self.pattern.logs
        if len(found := np.argwhere(np.isneginf(log_q) & (log_p > -np.inf))):
            entry, place = found[0]
            text = f"{shown(self.pattern.values[entry, place].item())} in entry {entry}"
            return text, float(np.exp(log_p[entry, place]))
        if self._independent is None:
            is_ruled_out = self.mixture.has_ruled_out()
        else:
            pairs = zip(*self._independent, strict=True)
            is_ruled_out = any((np.isneginf(q) & (p > -np.inf)).any() for p, q in pairs)
        return ("some combinations of its entries", math.nan) if is_ruled_out else None
