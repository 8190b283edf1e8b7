"""A progress bar on standard error: on a terminal only, and once the work has taken a second."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

_T = TypeVar("_T")
_showing = threading.Lock()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the work done and a remark. Only the outermost loop has a bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (label and on_terminal and _showing.acquire(blocking=False)):
        yield lambda done, remark: None
        return
    start, shown = time.monotonic(), list[Any]()

    def show(done: float, remark: str) -> None:
        if not shown and time.monotonic() - start > 1:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            shown.append((bar, bar.add_task(label, total=total, completed=int(done))))
            stack.enter_context(bar)
        for bar, task in shown:
            bar.update(task, completed=done, description=label + remark)

    with ExitStack() as stack:
        stack.callback(_showing.release)
        yield show


def tracked(steps: Iterable[_T], total: int, label: str) -> Iterator[_T]:
    with progress(label * (total > 1), total) as show:
        for done, step in enumerate(steps, 1):
            show(done, "")
            yield step
