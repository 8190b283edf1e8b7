"""Backends that give a secret's channel a row for every value, whatever its chance in truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import Backend, ContinuousSecret, Refusal, Secret, backend_for
from leakgauge.model.scenario import BELIEF, TRUTH, Cover, Scenario
from leakgauge.model.states import root_log_weights
from leakgauge.numerics import Floats


class Evened(NamedTuple):
    """A backend that draws evenly as many of a secret's values as it can, and their real logs."""

    backend: Backend
    log_p: Floats
    log_q: Floats
    warnings: list[str]


def _evened(given: Scenario, cover: Cover) -> Evened:
    scenario, ((name, parts),) = (
        replace(given, cover=cover, prefers_listing=True),
        given.secrets.items(),
    )
    worlds, revealed, warnings = scenario.worlds, scenario.revealed, []
    own = [str(part.bare_name) for part in parts if part.bare_name in worlds[TRUTH].variables]
    used = worlds[BELIEF].ancestors(revealed) & set(worlds[BELIEF].variables)
    if others := sorted(used - set(own) - set(revealed)):
        warnings.append(
            f"The doubt covers the prior over {name} only. The inspector's beliefs about "
            f"{', '.join(others)}, given {name}, are taken as stated; "
            "the ceiling holds whatever they are."
        )
    roots = all(w.variables[n].names.isdisjoint(w.variables) for w in worlds for n in own)
    if roots and len(set(own)) == len(parts):
        true, believed = (
            w.with_variables({n: replace(w.variables[n], given="uniform()") for n in own})
            for w in worlds
        )
        try:  # only the first item's secret is the channel's input, so only it is drawn evenly
            backend = backend_for(replace(scenario, worlds=(true, believed), later_items=worlds))
        except InputError as error:
            warnings.append(f"Values that the truth rules out have no row in the channel: {error}")
        else:
            columns, values = iter(_listed(backend).parts), {}
            for each, size in ((each, true.variables[each].size) for each in own):
                values[each] = np.transpose([*islice(columns, size)]) if size else next(columns)
            log_p, log_q = (root_log_weights(world, values) for world in worlds)
            return Evened(backend, log_p, log_q, warnings)
    log_p, log_q = _listed(backend := backend_for(scenario)).logs
    return Evened(backend.evened(0), log_p, log_q, warnings)


def _listed(backend: Backend) -> Secret:
    if not (secret := backend.secrets[0]).is_listed:
        raise TooLargeError("", f"the values of {secret.name} are too many to list.")
    return secret


@dataclass
class Channels:
    """The channel of one secret of a backend, and those of its independent parts."""

    scenario: Scenario
    backend: Backend
    place: int
    cover: Cover = "anything"

    @cached_property
    def parts(self) -> list[tuple[int, Evened]]:
        """Each with its count. The whole is one part, if it has no others."""
        if isinstance(secret := self.backend.secrets[self.place], ContinuousSecret):
            raise TooLargeError("", f"{secret.name} is continuous. Give it 'cells' for these.")
        if isinstance(found := self.backend.parts(self.place), Refusal) or not found:
            return [(1, _evened(self.scenario, self.cover))]
        return [(count, _evened(scenario, self.cover)) for count, scenario in found]

    @cached_property
    def whole(self) -> Evened:
        is_one = [count for count, _ in self.parts] == [1]
        return self.parts[0][1] if is_one else _evened(self.scenario, self.cover)
