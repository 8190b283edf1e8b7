"""Settings of the allocator and of BLAS, for every process that computes."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from leakgauge.process import SharedSetting


def keep_freed_memory() -> None:
    """Until it has freed a larger one, glibc maps each large array anew, at half our speed."""
    np.empty(30 * 2**20, np.uint8)


_controller = cache(ThreadpoolController)
one_blas_thread = SharedSetting(lambda: _controller().limit(limits=1, user_api="blas"))
"""Threaded BLAS would fight our own threads, and its sums depend on how many there are."""
