"""Progress bars on standard error: on a terminal only, and for loops that have taken a second."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

_T = TypeVar("_T")
_PATIENCE = 1.0


@dataclass(eq=False)
class _Loop:
    label: str
    total: int
    done: float = 0
    remark: str = ""
    start: float = field(default_factory=time.monotonic)
    thread: int = field(default_factory=threading.get_ident)

    def time_left(self) -> str:
        """As if the steps to come were like those so far."""
        if not self.done:
            return ""
        seconds = round((time.monotonic() - self.start) * (self.total / self.done - 1))
        return f"about {seconds // 60}:{seconds % 60:02} left"


class _Bars:
    """One for each loop that is open, outermost first. They all belong to one thread."""

    def __init__(self) -> None:
        self._loops: list[_Loop] = []
        self._tasks: dict[_Loop, Any] = {}
        self._display: Any = None
        self._lock = threading.RLock()

    def open(self, loop: _Loop) -> bool:
        with self._lock:
            if is_shown := all(outer.thread == loop.thread for outer in self._loops):
                self._loops.append(loop)
            return is_shown

    def update(self) -> None:
        with self._lock:
            for loop in (x for x in self._loops if time.monotonic() - x.start > _PATIENCE):
                self._display = self._display or _started_display()
                if loop not in self._tasks:
                    self._tasks[loop] = self._display.add_task(
                        loop.label, total=loop.total, left=""
                    )
                state = {"description": loop.label + loop.remark, "completed": loop.done}
                self._display.update(self._tasks[loop], left=loop.time_left(), **state)

    def close(self, loop: _Loop) -> None:
        with self._lock:
            self._loops.remove(loop)
            if loop in self._tasks:
                self._display.remove_task(self._tasks.pop(loop))
            if self._display and not self._tasks:
                self._display.stop()
                self._display = None


def _started_display() -> Any:
    from rich.console import Console  # slow to import, and quick work never needs it
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
    display = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    display.start()
    return display


_bars = _Bars()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the work done and a remark."""
    on_terminal, loop = sys.stderr is not None and sys.stderr.isatty(), _Loop(label, total)
    if not (label and on_terminal and _bars.open(loop)):
        yield lambda done, remark: None
        return

    def show(done: float, remark: str) -> None:
        loop.done, loop.remark = done, remark
        _bars.update()

    try:
        yield show
    finally:
        _bars.close(loop)


def tracked(steps: Iterable[_T], total: int, label: str) -> Iterator[_T]:
    """For steps that are done by the time that they are given."""
    with progress(label * (total > 1), total) as show:
        for done, step in enumerate(steps, 1):
            show(done, "")
            yield step


def in_turn(tasks: Sequence[_T], label: str) -> Iterator[_T]:
    """For tasks that the caller then does."""
    with progress(label * (len(tasks) > 1), len(tasks)) as show:
        for done, task in enumerate(tasks):
            show(done, "")
            yield task
