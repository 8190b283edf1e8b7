"""A secret with few values, such as a label or a threshold, and their chances before any reading."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.model import Model
from leakgauge.inference.continuous.nodes import Nodes
from leakgauge.inference.continuous.proposal import even_scores
from leakgauge.inference.continuous.target import Part, Target
from leakgauge.inference.listing import listing_of
from leakgauge.inference.scored import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import Scenario
from leakgauge.model.states import list_states
from leakgauge.model.syntax import Expression
from leakgauge.model.world import ancestors_in
from leakgauge.numerics import Floats, Ints, Values, is_text, locate, logsumexp, logsumexp_by
from leakgauge.parallel.streams import generator

_COPIES = 8
_WIDTHS = np.array([1, 1, 3, 10])
"""Those of the Normals from which scores are drawn, so that rare values are met."""
_Weighted = tuple[Frame, Floats]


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
    names = ancestors_in(scenario.worlds, (each for part in parts for each in part.names))
    nodes = Nodes(compiled.models, names, parts)
    sizes = [compiled.models[0].laws[each].size for each in names if each in scenario.continuous]
    if len(nodes.names) <= 1 and not any(sizes):
        with suppress(InputError):
            rules = [
                nodes.worlds(scenario.worlds, order) for order in (40, 61)[: 1 + len(nodes.names)]
            ]
            listed = [[list_states([world], names) for world in worlds] for worlds in rules]
            copies = [[(states.frame, states.logs[0]) for states in pair] for pair in listed]
            if (found := _from_states(scenario, compiled, name, parts, copies)).error == 0:
                return found
    drawn = [list(_drawn(model, names)) for model in compiled.models]
    return _from_states(scenario, compiled, name, parts, list(zip(*drawn, strict=True)))


def _drawn(model: Model, needed: set[str]) -> Iterator[_Weighted]:
    """Independent sets of weighted states."""
    names = variables_of(model, needed)
    unknowns = scores_in(model, names)
    count = 2**16 // max(unknowns, 4)
    for copy in range(_COPIES):
        scores = (
            even_scores(generator(copy), len(_WIDTHS), count, unknowns) * _WIDTHS[:, None, None]
        )
        scores = scores.reshape(len(_WIDTHS) * count, unknowns)
        squares = (scores * scores).sum(axis=1) / 2
        logs = -squares - logsumexp(
            -squares / _WIDTHS[:, None] ** 2 - unknowns * np.log(_WIDTHS)[:, None]
        )
        frame, valid = states_at(model, names, scores)
        kept = np.flatnonzero(valid)
        yield frame.take(kept), logs[kept] - logsumexp(logs[kept])


def _from_states(
    scenario: Scenario,
    compiled: Compiled,
    name: str,
    parts: Sequence[Expression],
    copies: Sequence[Sequence[_Weighted]],
) -> ListedSecret:
    frames = [frame for pair in copies for frame, _ in pair]
    values = [np.concatenate([_defined(frame, part) for frame in frames]) for part in parts]
    is_dense = any(
        model.densities_behind(part.names) for model in compiled.models for part in parts
    )
    fields, index = listing_of(scenario, name, parts, values)
    if (size := len(fields["parts"][0])) > limits.SECRET_VALUES and is_dense:
        raise too_many_values(name)
    places = np.split(index, np.cumsum([frame.size for frame in frames])[:-1])
    weights = [logs for pair in copies for _, logs in pair]
    each = np.reshape(
        [logsumexp_by(*own, size) for own in zip(places, weights, strict=True)], (-1, 2, size)
    )
    logs = logsumexp(each) - math.log(len(copies))
    moves = (
        (np.exp(each - logs) - 1)[:, 1] @ np.exp(logs[0]),
        np.exp(each[:, 0]) @ np.nan_to_num(logs[0] - logs[1], posinf=0, neginf=0),
    )
    error = float(
        np.hypot(*np.nan_to_num(np.std(moves, axis=1))) / math.sqrt(max(len(copies) - 1, 1))
    )
    target = target_of(parts, values)
    points = np.column_stack(
        [x if not is_text(x) else 0 * np.arange(size) for x in fields["parts"]]
    ).astype(float)
    for part in (part for part in target.parts if part.labels is not None):
        assert part.labels is not None
        points[:, part.columns] = locate(
            part.labels, np.column_stack(fields["parts"][part.columns])
        )
    examples = [
        _examples(frames[role::2], places[role::2], weights[role::2], size) for role in range(2)
    ]
    return ListedSecret(
        **fields,
        logs=tuple(logs),
        real_logs=tuple(logs),
        target=target,
        points=points,
        examples=examples,
        is_of_choices=not is_dense,
        error=error * (error > 1e-9),
    )


def _defined(frame: Frame, part: Expression) -> Values:
    return frame.spread(frame.merged(part))


def _examples(
    frames: Sequence[Frame], places: Sequence[Values], weights: Sequence[Floats], size: int
) -> dict[str, Values]:
    order, rows = np.argsort(np.concatenate(weights)), np.zeros(size, int)
    rows[np.concatenate(places)[order]] = order  # the last to be written has the most weight
    return {
        name: np.concatenate([f.columns[name] for f in frames])[rows] for name in frames[0].columns
    }


def target_of(parts: Sequence[Expression], values: Sequence[Values]) -> Target:
    found, start = [], 0
    for part, x in zip(parts, values, strict=True):
        columns = slice(start, start := start + x[0].size)
        found.append(Part(part, columns, labels=np.unique(x) if is_text(x) else None))
    return Target(found)


def too_many_values(name: str) -> InputError:
    return InputError(
        f"secrets.{name}",
        f"is a function of continuous variables with more than {limits.SECRET_VALUES:,} values. "
        "Make it a variable with a density of its own, and write the others in terms of it; or "
        "protect a threshold on it, or the variables that it is made of.",
    )
