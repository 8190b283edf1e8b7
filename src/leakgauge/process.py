"""Settings of the whole process, which our threads share and must leave as they found them."""

import ctypes
import os
import platform
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

EXPRESSION_FILE = "<leakgauge expression>"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""As in malloc.h."""
_HARMLESS = (
    "The number of unique classes",  # scikit-learn takes many rare secrets for a mistake
    "Sending large graph",  # Dask finds a large model surprising
    "Glyph|constrained_layout|Matplotlib currently does not",  # a plot is still worth having
)


class SharedSetting:
    """A context that the first thread enters and the last one leaves.

    If each saved and restored for itself, one would restore what another had set.
    """

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._lock = setting, threading.Lock()
        self._users, self._undo = 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@contextmanager
def _own_filters() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "|".join(_HARMLESS), UserWarning)
        warnings.filterwarnings("ignore", module=EXPRESSION_FILE)
        yield


own_warning_filters = SharedSetting(_own_filters)
"""In place of `catch_warnings`, and around libraries that call it: it is not safe in threads."""


def keep_freed_memory() -> None:
    """Until it has freed a larger one, glibc maps each large array anew, at half our speed."""
    np.empty(30 * 2**20, np.uint8)


@cache
def keep_freed_memory_in_worker() -> None:
    """Dask starts its workers with a variable that stops glibc from adapting. These are the values
    that it would reach, with which an arena keeps at most 64 MB of freed memory at its top."""
    keep_freed_memory()
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for parameter, size in ((_MMAP_THRESHOLD, 32 * 2**20), (_TRIM_THRESHOLD, 64 * 2**20)):
            ctypes.CDLL(None).mallopt(parameter, size)


_controller = cache(ThreadpoolController)
one_blas_thread = SharedSetting(lambda: _controller().limit(limits=1, user_api="blas"))
"""Threaded BLAS would fight our own threads, and its sums depend on how many there are."""
