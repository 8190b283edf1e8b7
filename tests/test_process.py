"""The caller's warning filters and Matplotlib style are neither changed nor depended on."""

import gc
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import matplotlib.style
import numpy as np
import pytest
from studies import FORMAT1, study_of

import leakgauge as lg
from leakgauge.model.syntax import parse

STYLE = ["dark_background", {"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}]


@pytest.fixture
def busy_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def estimate_of_rare_secrets():
    secrets = np.arange(120) // 2
    lg.estimate({"s": secrets, "x": np.sin(secrets)}, secret="s", jobs=5)


def parse_in_threads():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(parse, ["s == '\\d' or 1or s"] * 2000, ["x"] * 2000))


def sweep_of_a_function_that_catches_warnings():
    def rate(a):
        with warnings.catch_warnings(action="ignore"):
            time.sleep(0.002 * np.max(a))
        return a

    study = study_of("poisson(rate(a) * s)", constants={"a": 1}, functions={"rate": rate})
    lg.sweep(study, vary={"a": range(1, 9)}, jobs=4)


@pytest.mark.usefixtures("busy_threads")
@pytest.mark.parametrize(
    "work", [estimate_of_rare_secrets, parse_in_threads, sweep_of_a_function_that_catches_warnings]
)
def test_threads_leave_the_warning_filters_as_they_were(work):
    assert lg.estimate  # importing scikit-learn adds filters of its own
    with warnings.catch_warnings(record=True, action="always") as shown:
        before = list(warnings.filters)
        work()
        assert warnings.filters == before
    assert shown == []


@pytest.mark.usefixtures("busy_threads")
def test_parsing_survives_a_change_of_thread_during_garbage_collection():
    def parsed(depth):
        return parsed(depth - 1) if depth else parse("+".join(["f(s)"] * 40), "x").names

    gc.callbacks.append(lambda *_: time.sleep(1e-4))
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(parsed, [0, 1, 2, 3] * 100)) == {frozenset("s")}
    finally:
        gc.callbacks.pop()


def settings():
    return dict(dict.items(matplotlib.rcParams))  # reading the backend by its key would choose one


def test_the_report_is_the_same_in_any_style_and_from_several_threads():
    def page(_=None):
        return lg.report(study_of("poisson(1 + s)"))

    plain = page()
    with matplotlib.style.context(STYLE), ThreadPoolExecutor(2) as pool:
        before = settings()
        assert set(pool.map(page, range(2))) == {plain}
        assert settings() == before


@pytest.mark.long
def test_the_papers_figures_are_the_same_in_any_style(tmp_path):
    lg.paper(tmp_path / "plain", cases=20)
    with matplotlib.style.context(STYLE):
        lg.paper(tmp_path / "styled", cases=20)
    for file in (f"figure{n}.png" for n in (1, 2, 3, 4)):
        assert (tmp_path / "styled" / file).read_bytes() == (tmp_path / "plain" / file).read_bytes()


def test_a_plot_takes_the_callers_style_but_needs_no_latex(tmp_path):
    with matplotlib.style.context(STYLE):
        figure = lg.assess(FORMAT1 / "counts.toml").plot(tmp_path / "p.png")
        assert matplotlib.rcParams["text.usetex"]
    assert figure.get_facecolor() == (0, 0, 0, 1)
    assert not figure.axes[0].xaxis.label.get_usetex()
