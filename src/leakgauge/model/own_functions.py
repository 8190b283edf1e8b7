"""The user's Python functions, which must give each state one value of its own."""

import ast
import gc
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from leakgauge.errors import InputError
from leakgauge.model.only_entrywise import by_entry
from leakgauge.numerics import Ints, Values, is_text

_NOISE = (
    'Noise belongs in an output, such as flip = "bernoulli(0.1)", whose name you can then pass to '
    "the function."
)
_REPEATS = 128
_FEW = 64
_PROBE_NUMBERS = 2**18
_PROBE_SECONDS = 0.5
_OBJECTS_SEARCHED = 500


class OwnFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self.draws_numbers = False
        self._probed: dict[str, int] = {}
        """For each call in the study, the most states on which it was searched for noise."""

    @property
    def warnings(self) -> list[str]:
        return [
            f"{self.name}() draws random numbers. They never changed its result in trials, so they "
            f"count for nothing here. {_NOISE}"
        ] * self.draws_numbers

    def __call__(self, call: ast.Call, values: list[Values]) -> Values:
        """`values` are the call's arguments, with the named ones last."""
        states = max(map(len, values), default=1)

        def on(rows: Ints) -> Values:
            given = [value[rows % len(value)] for value in values]  # copies: it may write to them
            try:
                result = np.atleast_1d(self._called(call, *given))
                return result if is_text(result) else result.astype(float)
            except Exception as error:
                raise InputError(
                    "", f"raised {error!r}. It must take and return arrays."
                ) from error

        rows = np.arange(states)
        result = on(rows)
        if result.ndim > 2 or len(result) != states:
            raise _not_by_state(on, rows)
        for some in (rows[-1:], _spread(states))[: 1 + (states > _FEW)]:
            if not _agree(result[some], on(some)):
                raise _not_by_state(on, rows)
        if states >= 2 * self._probed.get(key := ast.unparse(call), 0):
            self._probed[key] = states
            self._probe(on, result, values)
        return result

    def acts_by_entry(self, call: ast.Call, values: list[Values]) -> bool:
        """Whether it surely makes each entry from that entry of its arguments alone."""
        if (found := by_entry(partial(self._called, call), values)) is None:
            return False
        try:
            result = self(call, values)  # it may have told the trial from a real call
        except InputError:  # such as vector * scalar, which only broadcasts entry by entry
            return True
        return _agree(result.reshape(len(result), -1), found)

    def _called(self, call: ast.Call, *given: Any) -> Any:
        keywords = (keyword.arg or "" for keyword in call.keywords)
        named = dict(zip(keywords, given[len(call.args) :], strict=True))
        return self.function(*given[: len(call.args)], **named)

    def _probe(self, on: Callable[[Ints], Values], result: Values, values: list[Values]) -> None:
        """Many calls find noise that is drawn once in each, and long calls find rare noise."""
        states, deadline = len(result), time.monotonic() + _PROBE_SECONDS
        most = _PROBE_NUMBERS // max(x[0].size for x in (result, *values))
        trials = [np.arange(states), *[_spread(states)] * _REPEATS]
        if any(len(value) > 1 for value in values):  # with one state, it may expect just one
            lengths = (most // 512, most // 16, most)
            trials[2:2] = [np.arange(length) % states for length in lengths if length > _FEW]
        generators, moves = _generators(self.function), list[bool]()
        earlier = {states: result}
        for rows in trials:
            watched = generators if len(moves) < 3 else []
            before = [state() for state in watched]
            found = on(rows)
            if (first := earlier.get(len(rows))) is None:
                first = earlier[len(rows)] = on(rows)
            if not (_agree(result[rows], found) and _repeats(first, found)):
                raise _not_by_state(on, rows)
            moves.append(repr(before) != repr([state() for state in watched]))
            if time.monotonic() > deadline:
                break
        self.draws_numbers |= all(moves[:3])


def _spread(states: int) -> Ints:
    return np.linspace(0, states - 1, min(states, _FEW)).astype(int)


def _not_by_state(on: Callable[[Ints], Values], rows: Ints) -> InputError:
    first, deadline = on(rows), time.monotonic() + _PROBE_SECONDS
    for _ in range(_REPEATS):
        if not _repeats(first, on(rows)):
            return InputError("", f"gives different results for the same arguments. {_NOISE}")
        if time.monotonic() > deadline:
            break
    return InputError(
        "",
        "must treat each state on its own, and return one entry or row for each. States run along "
        f"axis 0, so reduce a vector with axis=1. It must not draw at random. {_NOISE}",
    )


def _repeats(a: Values, b: Values) -> bool:
    """For the very same call. A large offset or a tiny scale must not hide noise."""
    if is_text(a) or a.shape != b.shape or len(a) == 1 or np.array_equal(a, b):
        return _agree(a, b)
    spread = np.ptp(finite) if len(finite := a[np.isfinite(a)]) else 0.0
    return np.allclose(a, b, rtol=1e-14, atol=1e-6 * spread, equal_nan=True)


def _agree(a: Values, b: Values) -> bool:
    if np.array_equal(a, b):
        return True
    comparable = a.shape == b.shape and not (is_text(a) or is_text(b))
    return comparable and np.allclose(a, b, rtol=1e-6, atol=1e-12, equal_nan=True)


def _generators(function: Callable[..., Any]) -> list[Callable[[], object]]:
    """Ways to read the state of the global random generators, and of those near the function."""
    found: list[Callable[[], object]] = [np.random.get_state, random.getstate]
    nearby: list[Any] = [function]
    seen = {id(function)}
    for owner in nearby:
        if isinstance(owner, np.random.Generator):
            found.append(partial(getattr, owner.bit_generator, "state"))
        elif isinstance(owner, np.random.RandomState):
            found.append(owner.get_state)
        elif type(owner) is random.Random:
            found.append(owner.getstate)
        for part in _parts(owner):
            if id(part) not in seen and len(seen) < _OBJECTS_SEARCHED:
                seen.add(id(part))
                nearby.append(part)
    return found


def _parts(owner: object) -> Iterator[Any]:
    if isinstance(owner, FunctionType):
        yield from (owner.__globals__.get(name) for name in owner.__code__.co_names)
        yield from (owner.__closure__, owner.__defaults__, owner.__kwdefaults__)
    elif not isinstance(owner, type | ModuleType):
        yield from gc.get_referents(owner)[:_OBJECTS_SEARCHED]
