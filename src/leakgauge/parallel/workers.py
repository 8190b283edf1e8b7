"""Spread blocks of work over threads, an executor or a Dask cluster.

Results come back in the order of the tasks and each task has its own random stream, so the digits
never depend on who did the work.
"""

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from leakgauge.numerics import quiet
from leakgauge.parallel.progress import tracked
from leakgauge.parallel.remote import Borrowed, Pending, Remote, connect
from leakgauge.process import keep_freed_memory, one_blas_thread, own_warning_filters

_Shared = TypeVar("_Shared")
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_HELD_BY_THREADS = 2**26
_BATCH_SECONDS = 0.25


class Workers:
    """Use it in a `with` block. There, and in each task, arithmetic is `quiet`."""

    def __init__(self, jobs: int | None = None, executor: Executor | str | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.jobs = jobs or cores or 1
        self._executor = executor
        self._remote: Remote | None = None
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        keep_freed_memory()
        if isinstance(self._executor, ThreadPoolExecutor):
            self._executor = Borrowed(self._executor)
            self._threads: Executor = self._executor
        else:
            if self._executor is not None:
                self._remote = connect(self._executor)
                self._exit.callback(self._remote.close)
            self._threads = ThreadPoolExecutor(self.jobs)
        self._exit.enter_context(np.errstate(all="ignore"))
        self._exit.enter_context(one_blas_thread)
        self._exit.enter_context(own_warning_filters)
        if self._threads is not self._executor:
            self._exit.callback(self._threads.shutdown, wait=False, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def map(
        self,
        function: Callable[[_Shared, _Task], _Result],
        shared: _Shared,
        tasks: Iterable[_Task],
        label: str = "",
        held: float = 1,
    ) -> Iterator[_Result]:
        """function(shared, task) for each task. A task holds about `held` numbers at a time."""
        if self._remote is None:
            return self.here(partial(function, shared), tasks, label, held)
        listed, submit = (
            list(tasks),
            partial(self._remote.submit, partial(_timed, function), shared),
        )
        return tracked(_in_batches(submit, listed, self._remote.begin()), len(listed), label)

    @property
    def is_remote(self) -> bool:
        return self._remote is not None

    def can_send(self, shared: object) -> bool:
        try:
            if self.is_remote and not isinstance(self._executor, str):
                pickle.dumps(shared)
        except (pickle.PicklingError, AttributeError, TypeError):
            return False
        return True

    def here(
        self,
        function: Callable[[_Task], _Result],
        tasks: Iterable[_Task],
        label: str = "",
        held: float = 1,
    ) -> Iterator[_Result]:
        """The same, always in this process, where nothing has to be sent."""
        listed = list(tasks)
        window = int(min(4 * self.jobs, _HELD_BY_THREADS / held))
        alone = self.jobs == 1 and self._threads is not self._executor
        if alone or min(len(listed), window) <= 1:
            return tracked(map(function, listed), len(listed), label)
        results = _in_order(
            lambda task: self._threads.submit(quiet(function), task), listed, window
        )
        return tracked(results, len(listed), label)


def _timed(
    function: Callable[[_Shared, _Task], _Result], shared: _Shared, tasks: list[_Task]
) -> tuple[list[_Result], float]:
    start = time.perf_counter()
    return [function(shared, task) for task in tasks], time.perf_counter() - start


def _in_batches(
    submit: Callable[[list[_Task]], Pending], tasks: list[_Task], threads: int
) -> Iterator[Any]:
    """Sending costs milliseconds, so quick tasks travel together. Batches shrink towards the end,
    so that the workers finish at the same time."""
    done, seconds = 0, 0.0

    def batches() -> Iterator[list[_Task]]:
        start = 0
        while start < len(tasks):
            size = min(_BATCH_SECONDS * done / (seconds + 1e-6), (len(tasks) - start) / threads / 3)
            yield tasks[start : (start := start + max(int(size), 1))]

    with closing(_in_order(submit, batches(), 4 * threads)) as answers:
        for results, taken in answers:
            done, seconds = done + len(results), seconds + taken
            yield from results


def _in_order(
    submit: Callable[[_Task], Pending], tasks: Iterable[_Task], window: int
) -> Generator[Any, None, None]:
    pending: deque[Pending] = deque()
    try:
        for task in tasks:
            if len(pending) >= window:
                yield pending.popleft().result()
            pending.append(submit(task))
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
