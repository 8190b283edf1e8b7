"""A secret with few values, such as a label or a threshold, and their prior chances."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.even import even_scores
from leakgauge.inference.continuous.model import Model
from leakgauge.inference.continuous.nodes import Nodes
from leakgauge.inference.continuous.target import Target
from leakgauge.inference.listing import listing_of
from leakgauge.inference.scored import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario
from leakgauge.model.states import list_states
from leakgauge.model.syntax import Expression
from leakgauge.model.world import ancestors_in
from leakgauge.numerics import Floats, Ints, Values, finite_or_zero, logsumexp, logsumexp_by
from leakgauge.parallel.streams import generator

_COPIES = 8
_WIDTHS = np.array([1, 1, 3, 10])[:, None]
"""Those of the Normals from which scores are drawn, so that rare values are met."""


class _States(NamedTuple):
    frame: Frame
    logs: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedSecret(Secret):
    target: Target
    real_logs: tuple[Floats, ...]
    """The `logs`, where those were evened out."""
    points: Floats
    """Its values, as the target codes them."""
    examples: Sequence[Mapping[str, Values]]
    """For each world, a state with each value."""
    is_of_choices: bool
    """Whether the discrete variables alone decide it."""
    error: float
    """That of the mean of its `logs`."""

    @cached_property
    def initial_error(self) -> float:
        return self.error

    def places(self, frame: Frame) -> Ints:
        """Which value each state has. One too rare to be listed counts as the nearest."""
        gaps = self.target.coded(frame)[:, None] - self.points
        return np.asarray(np.abs(gaps).sum(axis=2).argmin(axis=1))


def listed_secret(
    scenario: Scenario, compiled: Compiled, name: str, parts: Sequence[Expression]
) -> ListedSecret:
    """Its chances are exact where at most one continuous variable is behind it."""
    names = ancestors_in(scenario.worlds, (each for part in parts for each in part.names))
    nodes = Nodes(compiled.models, names, parts)
    has_vectors = any(compiled.models[0].laws[each].size for each in names & {*scenario.continuous})
    if len(nodes.names) <= 1 and not has_vectors:
        with suppress(InputError):
            orders = (40, 61) if nodes.names else (1,)
            worlds = (world for order in orders for world in nodes.worlds(scenario.worlds, order))
            listed = [list_states([world], names) for world in worlds]
            sets = [_States(states.frame, states.logs[0]) for states in listed]
            if (found := _from_states(scenario, compiled, name, parts, sets)).error == 0:
                return found
    sets = [_drawn(model, names, copy) for copy in range(_COPIES) for model in compiled.models]
    return _from_states(scenario, compiled, name, parts, sets)


def _drawn(model: Model, needed: set[str], seed: int) -> _States:
    unknowns = scores_in(model, names := variables_of(model, needed))
    even = even_scores(generator(seed), len(_WIDTHS), 2**16 // max(unknowns, 4), unknowns)
    scores = np.concatenate(even * _WIDTHS[..., None])
    own = -np.vecdot(scores, scores) / 2
    logs = own - logsumexp(own / _WIDTHS**2 - unknowns * np.log(_WIDTHS))
    frame, valid = states_at(model, names, scores)
    return _States(frame.take(np.flatnonzero(valid)), logs[valid] - logsumexp(logs[valid]))


def _from_states(
    scenario: Scenario,
    compiled: Compiled,
    name: str,
    parts: Sequence[Expression],
    sets: Sequence[_States],
) -> ListedSecret:
    """The sets are of each world in turn, once or several times over."""
    values = [np.concatenate([f.spread(f.merged(part)) for f, _ in sets]) for part in parts]
    fields, index = listing_of(scenario, name, parts, values)
    size, names = len(fields["parts"][0]), {each for part in parts for each in part.names}
    is_of_choices = not any(model.densities_behind(names) for model in compiled.models)
    if size > limits.SECRET_VALUES and not is_of_choices:
        raise too_many_values(name)
    places = np.split(index, np.cumsum([frame.size for frame, _ in sets])[:-1])
    each = [logsumexp_by(own, states.logs, size) for own, states in zip(places, sets, strict=True)]
    copies, target = np.reshape(each, (-1, 2, size)), Target.of(parts, values)
    logs = tuple(logsumexp(copies) - math.log(len(copies)))
    points = [part.code(np.column_stack(fields["parts"][part.columns])) for part in target.parts]
    return ListedSecret(
        **fields,
        logs=logs,
        real_logs=logs,
        target=target,
        points=np.hstack(points),
        examples=[_examples(sets[role::2], np.concatenate(places[role::2]), size) for role in Role],
        is_of_choices=is_of_choices,
        error=_error(copies, *logs),
    )


def _error(copies: Floats, true: Floats, believed: Floats) -> float:
    """That of the divergence, from its change with each world's chances in each copy."""
    of_truth = np.exp(copies[:, TRUTH]) @ finite_or_zero(true - believed)
    of_belief = finite_or_zero(np.exp(copies[:, BELIEF] - believed)) @ np.exp(true)
    error = math.hypot(of_truth.std(), of_belief.std()) / math.sqrt(max(len(copies) - 1, 1))
    return error if error > 1e-9 else 0.0


def _examples(sets: Sequence[_States], places: Ints, size: int) -> dict[str, Values]:
    """The state with the most weight, for each value."""
    order = np.lexsort((np.concatenate([logs for _, logs in sets]), places))
    rows = order[np.maximum(places[order].searchsorted(np.arange(size), side="right") - 1, 0)]
    names = sets[0].frame.columns
    return {name: np.concatenate([f.columns[name] for f, _ in sets])[rows] for name in names}


def too_many_values(name: str) -> InputError:
    return InputError(
        f"secrets.{name}",
        f"is a function of continuous variables, with over {limits.SECRET_VALUES:,} values. "
        "Make it a variable with a density of its own, and write the others in terms of it; or, "
        "in [secrets], name a threshold on it or the variables that it is made of.",
    )
