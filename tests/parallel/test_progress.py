"""Long loops show how far they are, and the time left, on a terminal alone."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from studies import study_of

import leakgauge as lg
from leakgauge.parallel import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def frames(monkeypatch):
    """Each state of the bars, as if every loop were long."""
    seen, update = [], progress._bars.update

    def noted():
        update()
        seen.append([(x.description, x.completed, x.total) for x in progress._bars._display.tasks])

    monkeypatch.setattr(progress, "_PATIENCE", -1)
    monkeypatch.setattr(progress._bars, "update", noted)
    return seen


def test_an_inner_loop_has_a_bar_below_the_outer(monkeypatch, frames):
    monkeypatch.setattr(sys, "stderr", Terminal())
    study = study_of("poisson(s + v)", constants={"v": [5.0] * 2000})
    lg.assess(study, measurements=[1, 2], jobs=1, tolerance=0.05)
    assert any(bars[0] == ("rows", 1, 2) and bars[-1][0] == "sampling" for bars in frames)
    assert progress._bars._display is None


def test_the_time_left_follows_from_the_steps_so_far(monkeypatch):
    loop = progress._Loop("rows", total=5, done=2, start=100.0)
    monkeypatch.setattr(progress.time, "monotonic", lambda: 150.0)
    assert loop.time_left() == "about 1:15 left"


def test_other_threads_add_no_bars_and_an_error_leaves_none(monkeypatch, frames):
    monkeypatch.setattr(sys, "stderr", Terminal())

    def fail():
        for _ in progress.in_turn("ab", "outer"):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: [*progress.in_turn("ab", "inner")]).result()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert frames == [[("outer", 0, 2)]]
    assert progress._bars._display is None


def test_nothing_is_shown_in_a_pipe(frames):
    assert [*progress.in_turn("ab", "outer")] == ["a", "b"]
    assert not frames
