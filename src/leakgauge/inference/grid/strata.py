"""The strata in which a world's variants are drawn."""

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.screen import Screen
from leakgauge.inference.strata import Strata
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, finite_or_zero


def strata_of(compiled: Compiled, role: Role, screen: Screen | None, is_steered: bool) -> Strata:
    population = compiled.populations[role]
    order = np.arange(population.variants)
    if screen:  # it works best on a block of like spectra
        rank = np.argsort(screen.neighbourly_order())
        order = np.argsort(rank[population.kernel_of_variant], kind="stable")
    return Strata(np.exp(population.log_variants), _proposal(compiled, role), order, is_steered)


def _proposal(compiled: Compiled, role: Role) -> Floats:
    """Mostly the world's own chances; the rest goes evenly to all, and to the most surprising."""
    population, belief = compiled.populations[role], compiled.populations[BELIEF]
    chances, surprise = np.exp(population.log_variants), 1 - population.log_variants
    if role == TRUTH:
        for secret in compiled.secrets:
            doubt = -finite_or_zero(secret.logs[BELIEF])[secret.of_state[TRUTH]]
            np.maximum.at(surprise, population.variant_of_state, doubt)
    if compiled.shares_likelihood:
        doubt = -finite_or_zero(belief.log_kernels)[population.kernel_of_variant]
        surprise = np.maximum(surprise, doubt)
    even = 1 / 32 if compiled.shares_likelihood else 1 / 8
    surprising = chances * surprise / (8 * chances @ surprise)
    return np.asarray((7 / 8 - even) * chances + surprising + even / len(chances))
