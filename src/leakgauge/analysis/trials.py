"""The leak and the rule's rates at each setting that `design` tries, each computed once."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from leakgauge.analysis.objective import Objective
from leakgauge.analysis.settings import Point, names_used
from leakgauge.analysis.soundness import Soundness
from leakgauge.caller import option
from leakgauge.errors import InputError, shown
from leakgauge.inference import Estimate
from leakgauge.model.scenario import Schedule
from leakgauge.model.world import ancestors_in
from leakgauge.numerics import Floats
from leakgauge.parallel.streams import Stream
from leakgauge.parallel.workers import Workers

_GROUPS = 16
"""A search sees the least detection in each of so many runs of members, and not in each member."""
_WORTH_SENDING = 0.2
"""In seconds."""
_T = TypeVar("_T")


class Task(NamedTuple):
    kind: Literal["leak", "rates"]
    protocol: str
    n: int
    point: Point


@dataclass(frozen=True)
class Judge:
    """Computes a task. A search has fixed draws, from another stream than the result's."""

    objective: Objective
    draws: int
    """For the rates, where they are sampled."""
    warns: bool = True

    def _at(self, point: Point) -> Objective:
        request = self.objective.request
        study = request.study.with_constants(dict(point))
        return replace(self.objective, request=replace(request, study=study))

    def with_effort(self, **changes: Any) -> "Judge":
        request = self.objective.request
        request = replace(request, effort=replace(request.effort, **changes))
        return replace(self, objective=replace(self.objective, request=request))

    def soundness(self, protocol: str, point: Point) -> Soundness:
        objective = self._at(point)
        request = objective.request
        effort = replace(request.effort, tolerance=request.tolerance, draws=self.draws)
        return Soundness(request, protocol, request.scenario(protocol, objective.secrets), effort)

    def __call__(self, task: Task) -> Estimate:
        """The leak and the total; or the rejections of a genuine item and of each member."""
        try:
            if task.kind == "rates":
                soundness = self.soundness(task.protocol, task.point)
                return soundness.rejections(task.n, soundness.effort)
            objective = self._at(task.point)
            found = objective.after(backend := objective.backend(task.protocol), task.n)
            notes = backend.warnings_at(Schedule(task.n)) if self.warns else ()
            return replace(found, warnings=(*notes, *found.warnings))
        except InputError as error:
            if not task.point:
                raise
            settings = ", ".join(f"{name} = {shown(value)}" for name, value in task.point)
            advice = f"Or give {option('vary')} only values at which the study can be computed."
            raise type(error)(f"at {settings}", f"{error} {advice}") from None

    def used(self, protocol: str) -> dict[str, set[str]]:
        """The names on which each kind of task depends."""
        request, soundness = self.objective.request, self.soundness(protocol, ())
        assert soundness.rule
        of_leak = names_used(request, protocol)
        others = soundness.rule.accept.names | soundness.hoaxes.names
        return {"leak": of_leak, "rates": of_leak | ancestors_in(request.worlds(protocol), others)}


def _numbers(judge: Judge, task: Task) -> Floats:
    """[2, numbers]: the means and their errors. An undefined leak counts as the worst."""
    found = judge(task)
    both = np.array([found.mean, found.stderr])
    if task.kind == "leak":
        return np.nan_to_num(both[:, :1], nan=1e100, posinf=1e100, neginf=-1e100)
    runs = np.array_split(np.arange(1, len(found.mean)), min(_GROUPS, len(found.mean) - 1))
    return both[:, [0, *(run[(both[0] - 2 * both[1])[run].argmin()] for run in runs)]]


def _alone(judge: Judge, task: Task) -> Floats:
    with Workers(1) as workers:
        return _numbers(judge.with_effort(workers=workers), task)


def _nothing() -> None:
    """Unlike a lambda, it can be sent to a worker."""


def _errand(trials: "Trials", errand: Callable[["Trials"], _T]) -> tuple[_T, dict[Task, Floats]]:
    """With the trials that it added."""
    with Workers(1) as workers:
        own = trials.apart(workers)
        return errand(own), {task: x for task, x in own.known.items() if task not in trials.known}


@dataclass
class Trials:
    judge: Judge
    on_each: Callable[[], None] = _nothing
    known: dict[Task, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        effort = self.judge.objective.request.effort
        self.used = {name: self.judge.used(name) for name in self.judge.objective.request.protocols}
        quiet = replace(self.judge, warns=False)
        self._shared = quiet.with_effort(seed=(*effort.seed, Stream.SEARCH), workers=Workers(1))
        self._workers, self._seconds = effort.workers, {"leak": 0.0, "rates": 0.0}

    @property
    def is_remote(self) -> bool:
        return self._workers.is_remote

    def apart(self, workers: Workers) -> Self:
        """A copy for other workers, which tells nobody of its progress."""
        own = copy(self)
        own.judge, own.on_each, own.known = self._shared, _nothing, dict(self.known)
        own._workers = workers
        return own

    def side_by_side(self, errands: Sequence[Callable[["Trials"], _T]]) -> Iterator[_T]:
        """On a cluster, each goes to a worker whole: its trials are too short to travel singly."""
        if not self.is_remote or len(errands) < 2:
            yield from (errand(self) for errand in errands)
            return
        for result, added in self._workers.map(_errand, self.apart(Workers(1)), errands):
            self.known |= added
            self.on_each()
            yield result

    def of(self, tasks: Sequence[Task]) -> list[Floats]:
        tasks = [
            task._replace(point=tuple(x for x in task.point if x[0] in used[task.kind]))
            for task in tasks
            for used in [self.used[task.protocol]]
        ]
        new = [task for task in dict.fromkeys(tasks) if task not in self.known]
        found: Iterator[Floats] = map(self._single, new)
        if len(new) > 1 and (self.is_remote or self._is_sampled):
            found = self._workers.map(_alone, self._shared, new)
        for task, numbers in zip(new, found, strict=True):
            self.known[task] = numbers
            self.on_each()
        return [self.known[task] for task in tasks]

    def _single(self, task: Task) -> Floats:
        """Only a long trial repays sending its blocks away. The digits are the same."""
        start = time.perf_counter()
        if self.is_remote and self._seconds[task.kind] < _WORTH_SENDING:
            found = _alone(self._shared, task)
        else:
            found = _numbers(self._shared.with_effort(workers=self._workers), task)
        self._seconds[task.kind] = time.perf_counter() - start
        return found

    @property
    def _is_sampled(self) -> bool:
        """Small exact sums are mostly Python, which threads only slow down."""
        return bool(self.known) and bool(next(reversed(self.known.values()))[1].any())

    def as_json(self) -> str:
        """Two members of an object."""
        lines = (json.dumps([*task, numbers.tolist()]) for task, numbers in self.known.items())
        return f'"draws": {self.judge.draws}, "trials": [\n' + ",\n".join(lines) + "\n]"


def stored_trials(draws: int, stored: Mapping[str, Any]) -> Iterator[tuple[Task, Floats]]:
    """But for sampled rates from another number of draws."""
    for kind, protocol, n, point, given in stored["trials"]:
        numbers = np.array(given, float)
        if numbers.shape[:-1] != (2,) or not math.isfinite(numbers.sum()):
            raise ValueError
        if (numbers.shape[1] > 1) != (kind == "rates") or not numbers.size:
            raise ValueError
        if kind == "leak" or stored["draws"] == draws or not numbers[1].any():
            yield Task(kind, protocol, n, tuple(map(tuple, point))), numbers
