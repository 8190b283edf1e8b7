"""Workers in other processes. What the tasks share is sent once, not with each task."""

import logging
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from leakgauge.caller import in_terminal, option, speaking_in_flags
from leakgauge.errors import InputError, needs_extra, shown
from leakgauge.numerics import quiet
from leakgauge.process import (
    SharedSetting,
    keep_freed_memory_in_worker,
    one_blas_thread,
    own_warning_filters,
)

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 30
_unpacked: dict[str, Any] = {}
"""In a worker: what the latest jobs share."""
_in_flags = SharedSetting(speaking_in_flags)


class _Call(NamedTuple):
    """Like a future, with our own way to wait for its result."""

    result: Callable[[], Any]
    cancel: Callable[[], Any]


Pending = Future[Any] | _Call
_UNSENT = NotImplemented
"""A worker's answer when it lacks what the task shares. It is still itself after pickling."""


def _waited(future: Pending, wait: Callable[[Pending], Any]) -> _Call:
    return _Call(partial(wait, future), future.cancel)


def _packed(dumps: Callable[[Any], bytes], shared: Any) -> bytes:
    try:
        return dumps((shared, in_terminal()))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            "executor", f"cannot send the study ({error}). Define its functions in a module."
        ) from None


@quiet
def _run(key: str, packed: bytes | None, function: Callable[..., Any], task: Any) -> Any:
    if (unpacked := _unpacked.get(key)) is None:
        if packed is None:
            return _UNSENT
        for old in list(_unpacked)[:-3]:
            _unpacked.pop(old, None)
        try:
            unpacked = _unpacked[key] = pickle.loads(packed)
        except (AttributeError, ImportError) as error:
            raise InputError(
                "executor",
                f"a worker cannot load the study ({error}). Define its functions in a module that "
                "the workers can import, and give them this version of leakgauge.",
            ) from None
        keep_freed_memory_in_worker()
    shared, from_terminal = unpacked
    with one_blas_thread, own_warning_filters, _in_flags if from_terminal else nullcontext():
        return function(shared, task)


class Borrowed(Executor):
    """The caller's executor, whose failures are input errors."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        try:
            return _waited(self.executor.submit(function, *args, **named), self._wait)
        except Exception as error:  # each kind of executor has its own, and no task has run yet
            raise self._failure(error) from None

    def _wait(self, future: Pending) -> Any:
        try:
            return future.result()
        except Exception as error:
            from_dask = type(error).__module__.startswith("distributed.")  # a killed worker
            if from_dask or isinstance(error, BrokenExecutor | CancelledError | OSError):
                raise self._failure(error) from None
            raise

    @staticmethod
    def _failure(error: Exception) -> InputError:
        reason = shown(" ".join(f"{type(error).__name__} {error}".split()), 160)
        return InputError(
            "executor",
            f"is closed, or its workers cannot run ({reason}). Start a new one, and keep it open "
            'until the call returns. A script starts processes under if __name__ == "__main__".',
        )


class _Pool:
    """Any executor: a task names what it shares, and is sent again with it to a worker without."""

    def __init__(self, executor: Executor) -> None:
        self.executor, self.shared, self.key, self.packed = Borrowed(executor), None, "", b""
        self.threads: int = getattr(executor, "_max_workers", 8)
        self.sent = 0

    def begin(self) -> int:
        return self.threads

    def submit(self, function: Callable[..., Any], shared: Any, task: Any) -> Pending:
        if shared is not self.shared:
            self.packed = _packed(pickle.dumps, shared)
            self.shared, self.key, self.sent = shared, uuid.uuid4().hex, 0
        key, packed = self.key, self.packed
        self.sent += 1
        first = packed if self.sent <= self.threads else None

        def wait(future: Pending) -> Any:
            result = future.result()
            if result is _UNSENT:
                return self.executor.submit(_run, key, packed, function, task).result()
            return result

        return _waited(self.executor.submit(_run, key, first, function, task), wait)

    def close(self) -> None:
        """The executor is the caller's."""


class _Cluster:
    """Dask: the shared part is a task of its own, which the scheduler redoes if a worker dies."""

    def __init__(self, address: str) -> None:
        self.where = option("executor", address)
        with needs_extra("cluster", self.where):
            from distributed import Client
        self.shared = None
        self.key = ""
        self.packed = None
        log = logging.getLogger("distributed")
        level = log.level
        log.setLevel(logging.CRITICAL)  # it would print the traceback of a refused connection
        try:
            self.client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TimeoutError) as error:
            raise InputError(
                self.where,
                f"no Dask scheduler answers there ({error}). Start one with 'dask scheduler', and "
                "give the address that it prints.",
            ) from None
        finally:
            log.setLevel(level)
        try:
            self.client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self.close()
            raise InputError(self.where, f"has no workers. Run 'dask worker {address}'.") from None

    def begin(self) -> int:
        """Until it has two for each thread, Dask would give all tasks to the worker that holds
        what they share. So those are dealt out."""
        with self._failing(Exception):
            threads: dict[str, int] = self.client.nthreads()
        places = sorted((k, worker) for worker, count in threads.items() for k in range(count))
        self.dealt = deque(2 * [worker for _, worker in places])
        return max(len(places), 2)

    def submit(self, function: Callable[..., Any], shared: Any, task: Any) -> Pending:
        import cloudpickle

        with self._failing(Exception):  # Dask has many, and no task has run yet
            if shared is not self.shared:
                packed = _packed(cloudpickle.dumps, shared)
                self.packed = self.client.submit(bytes, packed, pure=False)
                self.shared, self.key = shared, uuid.uuid4().hex
            wish = (
                {"workers": self.dealt.popleft(), "allow_other_workers": True} if self.dealt else {}
            )
            call = _run, self.key, self.packed, function, task
            future = self.client.submit(*call, pure=False, **wish)
        return _waited(future, self._wait)

    def _wait(self, future: Any) -> Any:
        from distributed import KilledWorker

        with self._failing(KilledWorker, CancelledError, OSError, ImportError):
            while True:
                try:
                    return future.result(timeout=_WORKER_SECONDS)
                except TimeoutError:
                    self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)

    @contextmanager
    def _failing(self, *kinds: type[Exception]) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except kinds as error:
            raise InputError(
                self.where,
                f"the cluster failed ({error!r}). Check that the scheduler and its workers run, "
                "with enough memory and this version of leakgauge.",
            ) from None

    def close(self) -> None:
        self.client.close(timeout=_CONNECT_SECONDS)


Remote = _Pool | _Cluster
"""Each has `submit` and `close`. `begin` comes before a run of tasks, and gives the threads."""


def connect(executor: Executor | str) -> Remote:
    if isinstance(executor, str):
        return _Cluster(executor)
    if isinstance(executor, Executor):
        return _Pool(executor)
    raise InputError(
        "executor",
        "must be a concurrent.futures.Executor, such as a Dask client's get_executor(), "
        "or a Dask scheduler's address as text.",
    )
