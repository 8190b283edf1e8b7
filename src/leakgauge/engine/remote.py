"""Workers in other processes. What the tasks share is sent once, not with each task."""

from __future__ import annotations

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from leakgauge.caller import option
from leakgauge.engine.workers import keep_freed_memory, one_blas_thread
from leakgauge.errors import InputError, needs_extra

if TYPE_CHECKING:
    from leakgauge.engine.workers import Pending, Remote

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 30
_unpacked: dict[str, Any] = {}
"""In a worker: what the latest jobs share."""


def connect(executor: Executor | str) -> Remote:
    if isinstance(executor, str):
        return _Cluster(executor)
    if isinstance(executor, Executor):
        return _Pool(executor)
    raise InputError(
        "executor", "must be a concurrent.futures.Executor, or a Dask scheduler's address as text."
    )


@dataclass(frozen=True)
class _Unknown:
    """A worker's answer when it has not yet been sent what the task shares."""


def _run(key: str, packed: bytes | None, function: Callable[..., Any], task: Any) -> Any:
    if (shared := _unpacked.get(key)) is None:
        if packed is None:
            return _Unknown()
        for old in list(_unpacked)[:-3]:
            _unpacked.pop(old, None)
        shared = _unpacked[key] = pickle.loads(packed)
        keep_freed_memory()
    with one_blas_thread():
        return function(shared, task)


@dataclass
class _Call:
    future: Pending
    wait: Callable[[Pending], Any]

    def result(self) -> Any:
        return self.wait(self.future)

    def cancel(self) -> Any:
        return self.future.cancel()


class _Pool:
    """Any executor: a task names what it shares, and is sent again with it to a worker without."""

    def __init__(self, executor: Executor) -> None:
        self.executor, self.shared, self.key, self.packed = executor, None, "", b""
        self.window = 4 * getattr(executor, "_max_workers", 8)
        self.sent = 0

    def submit(self, function: Callable[..., Any], shared: Any, task: Any) -> Pending:
        if shared is not self.shared:
            try:
                self.packed = pickle.dumps(shared)
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise InputError(
                    "executor",
                    f"cannot send the study ({error}). Define its functions in a module.",
                ) from None
            self.shared, self.key, self.sent = shared, uuid.uuid4().hex, 0
        key, packed = self.key, self.packed
        self.sent += 1
        first = packed if self.sent <= self.window // 4 else None

        def wait(future: Pending) -> Any:
            try:
                result = future.result()
                if isinstance(result, _Unknown):
                    return self.executor.submit(_run, key, packed, function, task).result()
                return result
            except BrokenExecutor as error:
                raise InputError(
                    "executor", f"stopped working ({error}). Start a new one."
                ) from None

        return _Call(self.executor.submit(_run, key, first, function, task), wait)

    def close(self) -> None:
        """The executor is the caller's."""


class _Cluster:
    """Dask: the shared part is a task of its own, which the scheduler redoes if a worker dies."""

    def __init__(self, address: str) -> None:
        with needs_extra("cluster", option("executor", address)):
            from distributed import Client
        self.where = option("executor", address)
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

    @property
    def window(self) -> int:
        return 8 * max(2, sum(self.client.nthreads().values()))

    def submit(self, function: Callable[..., Any], shared: Any, task: Any) -> Pending:
        if shared is not self.shared:
            import cloudpickle

            with warnings.catch_warnings(action="ignore"):  # Dask finds a large model surprising
                self.packed = self.client.submit(bytes, cloudpickle.dumps(shared), pure=False)
            self.shared, self.key = shared, uuid.uuid4().hex
        future = self.client.submit(_run, self.key, self.packed, function, task, pure=False)
        return _Call(future, self._wait)

    def _wait(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            while True:
                try:
                    return future.result(timeout=_WORKER_SECONDS)
                except TimeoutError:
                    self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (KilledWorker, CancelledError, OSError, ImportError) as error:
            raise InputError(
                self.where,
                f"the cluster failed ({error!r}). Check that the scheduler and its workers run, "
                "with enough memory and this version of leakgauge.",
            ) from None

    def close(self) -> None:
        self.client.close(timeout=_CONNECT_SECONDS)
