"""A progress bar on standard error: on a terminal only, and once the work has taken a second."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_showing = threading.Lock()


def tracked(steps: Iterable[_T], total: int, label: str) -> Iterator[_T]:
    """Only the outermost loop has a bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (label and total > 1 and on_terminal and _showing.acquire(blocking=False)):
        yield from steps
        return
    start, bar = time.monotonic(), None
    try:
        for done, step in enumerate(steps, 1):
            if bar is None and time.monotonic() - start > 1:
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                task = bar.add_task(label, total=total, completed=done)
                bar.start()
            if bar is not None:
                bar.update(task, completed=done)
            yield step
    finally:
        if bar is not None:
            bar.stop()
        _showing.release()
