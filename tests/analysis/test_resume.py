"""A sweep resumes from its own rows, and never from another study's."""

import json
import os
import subprocess
import sys
from types import ModuleType

import pytest
from scipy import stats
from stored_sweeps import CORRECTED, SOUND, UNSOUND, VARY, counted
from studies import FORMAT1, ROOT

import leakgauge as lg

IMPORTS = """
import dataclasses, enum, functools, operator, types
import numpy as np, pandas as pd
from scipy import interpolate, special, stats
"""
# Each makes a function f, or a truth, that depends on the number put in place of K.
SOURCES = {
    "rv_discrete": "truth = stats.rv_discrete(values=([0, 1, 2], [K / 10, 0.5, 0.5 - K / 10]))",
    "frozen rv_discrete": "truth = stats.rv_discrete(values=([0, 1], [K / 10, 1 - K / 10]))()",
    "rv_histogram": "truth = stats.rv_histogram(([1, K], [-1, 0.5, 3]), density=False)()",
    "subclass": "class D(stats.rv_continuous):\n def _cdf(self, x): return ((x + 1) / 4) ** K\n"
    "truth = D(a=-1, b=3, name='norm')()",
    "support": "truth = type(stats.poisson)(a=K - 2, name='poisson')(2)",
    "new style": "truth = stats.Normal(mu=K, sigma=1)",
    "made in new style": "truth = stats.make_distribution(stats.gamma)(a=K) - 1",
    "mixture": "truth = stats.Mixture([stats.Normal(), stats.Normal(mu=2, sigma=1)], "
    "weights=[0.5 + K * 1e-10, 0.5 - K * 1e-10])",
    "global": "G = K\nf = lambda s: G * s",
    "global of a helper": "G = K\ndef g(s): return G * s\nf = lambda s: g(s)",
    "renamed function": "g = [np.exp, np.sqrt][K - 2]\nf = lambda s: g(s)",
    "closure": "f = (lambda g: lambda s: g * s)(K)",
    "keyword default": "def f(s, *, g=K): return g * s",
    "nested code": "def f(s): return sum(K * s for _ in range(2))",
    "recursion": "def f(s, n=2): return f(s, n - 1) if n else K * s",
    "attribute": "def f(s): return f.g * s\nf.g = K",
    "partial": "f = functools.partial(lambda s, g: g * s, g=K)",
    "method": "class C:\n def m(self, s): return self.g * s\nc = C(); c.g = K; f = c.m",
    "class": "class B:\n @property\n def g(self): return K\n"
    "class C(B):\n def __call__(self, s): return self.g * s\nf = C()",
    "dataclass": "@dataclasses.dataclass(slots=True)\nclass C:\n g: float\n"
    "c = C(K); f = lambda s: c.g * s",
    "left out of a pickle": "class C:\n def __getstate__(self): return {}\n"
    "c = C(); c.g = K; f = lambda s: c.g * s",
    "class with no module": "del __name__\nclass C:\n g = K\nf = lambda s: C.g * s",
    "named tuple": "import typing\nclass C(typing.NamedTuple):\n g: float\n"
    "c = C(K); f = lambda s: c.g * s",
    "enum": "class E(enum.Enum):\n G = K\nf = lambda s: E.G.value * s",
    "module": "m = types.ModuleType('m'); m.G = K\nf = lambda s: m.G * s",
    "module by text": "m = types.ModuleType('m'); m.G = K\nf = lambda s: getattr(m, 'G') * s",
    "set": "G = {'a', 'b', 'c', str(K)}\nf = lambda s: s + ('2' in G)",
    "long array": "t = np.ones(5000); t[2500] = K\n"
    "f = functools.partial(lambda s, t: t.max() * s, t=t)",
    "table": "t = pd.DataFrame({'g': [1, K]}, index=['a', 'b'])\nf = lambda s: t.g['b'] * s",
    "interp1d": "f = interpolate.interp1d([0, 2], [1, K])",
    "spline": "f = interpolate.CubicSpline([0, 1, 2], [1, K, 1])",
    "b-spline": "f = interpolate.make_interp_spline([0, 1, 2], [1, K, 1], k=1)",
    "smoothing spline": "f = interpolate.UnivariateSpline([0, 1, 2, 3], [1, K, 4, 5], s=0)",
    "polynomial": "f = np.polynomial.Polynomial([1, 1 + K * 1e-12])",
    "vectorize": "f = np.vectorize(lambda s: K * s, otypes=[float])",
    "cache": "g = functools.cache(lambda: K)\nf = lambda s: g() * special.expit(s)",
    "method of a distribution": "f = stats.norm(K, 1).cdf",
}
OPAQUE = {
    "loadtxt": "f = lambda s: s * np.loadtxt(['2'])",
    "environ": "import os\nf = lambda s: s * float(os.environ.get('NO_SUCH_GAIN', 2))",
    "globals": "G = 2\nf = lambda s: s * globals()['G']",
    "lock": "import threading\nlock = threading.Lock()\nf = lambda s: s * (1 + lock.locked())",
    "code cannot be read": "g = np.frompyfunc(abs, 1, 1)\nf = lambda s: g(s).astype(float)",
}
PYTHON_311 = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="its bytecode is stored")


def made(source, number=2):
    names = {"__name__": "__main__"}
    exec(IMPORTS + source.replace("K", str(number)), names)
    return counted(names.get("truth", "uniform()"), names.get("f"))


def marked(text, file):
    """A copy whose first total shows that it was not computed again."""
    stored = json.loads(text)
    stored["results"][0]["total"] = 99.0
    file.write_text(json.dumps(stored))
    return file


def refusal(study, file):
    before = file.read_bytes()
    with pytest.raises(lg.InputError) as caught:
        lg.sweep(study, vary=VARY, output=file)
    assert file.read_bytes() == before
    return caught.value.message


@pytest.mark.parametrize("name", SOURCES)
def test_only_the_same_study_resumes(name, tmp_path):
    if "stats.Normal" in SOURCES[name] or "make_distribution" in SOURCES[name]:
        pytest.importorskip("scipy", minversion="1.15")
    file, study = tmp_path / "points.json", made(SOURCES[name])
    assert lg.sweep(study, vary=VARY, output=file).rows[0].error is None
    marked(file.read_text(), file)
    stats.norm.rvs()  # moves the generator that SciPy's distributions hold
    for same in (study, made(SOURCES[name])):
        assert lg.sweep(same, vary=VARY, output=file).rows[0].total == 99
    assert "another study" in refusal(made(SOURCES[name], 3), file)


def test_a_module_that_a_function_imports_is_part_of_the_study(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lab", lab := ModuleType("lab"))
    lab.gain, lab.unused, file = 2, 0, tmp_path / "points.json"
    study = made("def f(s):\n from lab import gain\n return gain * s")
    lg.sweep(study, vary=VARY, output=file)
    lab.unused = 1
    assert lg.sweep(study, vary=VARY, output=marked(file.read_text(), file)).rows[0].total == 99
    lab.gain = 3
    assert "another study" in refusal(study, file)


def test_another_process_finds_the_same_fingerprints():
    program = (
        "from test_resume import *; from leakgauge.analysis.fingerprint import fingerprint\n"
        "print([fingerprint(made(s)) for n, s in SOURCES.items() "
        "if hasattr(stats, 'Normal') or n not in ('new style', 'made in new style', 'mixture')])"
    )
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": paths},
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("reason", OPAQUE)
def test_what_cannot_be_fingerprinted_is_stored_and_never_resumed(reason, tmp_path):
    file, study = tmp_path / "points.json", made(OPAQUE[reason])
    assert "resumed" not in str(lg.sweep(study, vary=VARY))
    assert reason in lg.sweep(study, vary=VARY, output=file).rows[0].warnings[-1]
    assert len(json.loads(file.read_text())["results"]) == 2
    assert reason in refusal(study, file)


def released(name, tmp_path):
    return marked((FORMAT1 / "sweeps" / f"{name}.json").read_text(), tmp_path / "points.json")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=PYTHON_311) if n == "closure" else n for n in SOUND]
)
def test_an_earlier_file_with_a_sound_fingerprint_resumes(name, tmp_path):
    file = released(name, tmp_path)
    before = json.loads(file.read_text())["results"]
    for _ in range(2):
        result = lg.sweep(SOUND[name], vary=VARY, output=file)
        for old, new in zip(before, json.loads(result.to_json())["results"], strict=True):
            assert old.items() <= new.items()


@pytest.mark.parametrize("name", UNSOUND)
def test_an_earlier_file_that_may_be_of_another_study_is_refused(name, tmp_path):
    assert "did not record all" in refusal(UNSOUND[name], released(name, tmp_path))


@pytest.mark.parametrize("name", CORRECTED)
def test_earlier_rows_of_a_kind_that_could_be_wrong_say_so(name, tmp_path):
    (study, options), file = CORRECTED[name], released(name, tmp_path)
    for _ in range(2):
        row = lg.sweep(study, vary=VARY, output=file, **options).rows[0]
        assert (row.total, sum("earlier leakgauge" in w for w in row.warnings)) == (99, 1)


def test_a_point_that_failed_in_an_earlier_file_is_tried_again(tmp_path):
    file = released("ufunc", tmp_path)
    file.write_text(file.read_text().replace('"error": null', '"error": "a rate of -5e-17"', 1))
    found = lg.sweep(SOUND["ufunc"], vary=VARY, output=file).rows[0]
    assert found == lg.sweep(SOUND["ufunc"], vary=VARY).rows[0]
