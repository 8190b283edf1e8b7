"""What drawing costs, known before anything is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.listed import ListedSecret
from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.estimate import Refusal
from leakgauge.model.parts import SCOPES
from leakgauge.model.scenario import Role


class Workload(NamedTuple):
    """For one outcome: the terms in drawing and scoring it, and the numbers held."""

    terms: float
    held: float


def workload_of(trial: Trial, drawn: Sequence[Role]) -> Workload:
    plates, is_split = trial.compiled.plates, len(trial.views) > 1 or trial.by_entry
    drawing = sum(4 * len(p.types) * len(p.shown) * trial.repeats(n) for n, p in enumerate(plates))
    terms, held = 64.0 + drawing, 64.0 + 2 * sum(len(plate.types) for plate in plates)
    for role in trial.roles:
        histories = float(np.exp(trial.log_histories(role)))
        terms, held = terms + histories * trial.schedule.items, held + histories
        for place, plate in enumerate(plates):
            side, count, readings = plate.sides[role], len(plate.types), trial.repeats(place)
            scores, codes = count * trial.width(place, role), trial.codes(place, role)
            has_table = drawn and trial.span(place, trial.views[0].usual[place], drawn)
            if has_table and (readings == 1 or side.is_settled):
                terms += scores * readings * (1 + len(codes)) / 8
                held += scores * sum(code.size for code in codes) * _by_value(trial, place)
            else:
                scores *= side.states / side.log_item.shape[3]
                terms, held = terms + scores * readings * len(trial.views), held + scores
            split = is_split * count * histories * max([1, *(code.size for code in codes)])
            terms, held = terms + split, held + split
        for secret in (x for x in trial.secrets if isinstance(x, ListedSecret)):
            widths = (trial.width(place, role) for place, x in enumerate(secret.codings) if x)
            terms += secret.sums.work * max(widths, default=1)
            held += len(secret.sums.ends) * histories
    return Workload(terms, held)


def _by_value(trial: Trial, plate: int) -> bool:
    """Whether a secret needs each component's posterior, and not only its drawn value's."""
    coded = (secret for secret in trial.secrets if secret.codings[plate])
    return any(isinstance(secret, ListedSecret) or secret.has_entropy for secret in coded)


def crossing(trial: Trial, layout: Layout) -> Refusal | None:
    """The refusal of a shared variable that is redrawn too often while the entries are kept."""
    if trial.widest <= limits.NUMBERS_PER_DRAW:
        return None
    role = max(trial.roles, key=trial.log_histories)
    world, (n, items) = layout.scenario.worlds[role], trial.schedule
    scopes = {x: SCOPES.index(v.scope) for x, v in world.variables.items() if x in layout.needed}
    scopes |= {name: len(SCOPES) - 1 for name in world.outputs if name in layout.shared}
    shared = max(layout.shared & scopes.keys(), key=lambda x: (scopes[x], x), default=None)
    kept = min(layout.local & scopes.keys(), key=lambda x: (scopes[x], x), default=None)
    if shared is None or kept is None or scopes[shared] <= scopes[kept] or n * items == 1:
        return Refusal(
            f"one outcome is scored against {trial.widest:.2g} states of the entries, and the "
            f"limit is {limits.NUMBERS_PER_DRAW:.2g}. Use fewer entries or values."
        )
    unit = SCOPES[scopes[shared]]
    fewer = "measurements" if n > 1 and unit == "measurement" else "items"
    return Refusal(
        f"the entries share {shared}, which is redrawn for each {unit}, while {kept} is kept. So "
        f"every sequence of its values must be listed, and over {n * items:,} readings they are "
        f"too many. Use fewer {fewer}, or give {shared} {SCOPES[scopes[kept]]} scope or a 'size'."
    )
