"""`Study.save` writes a file that gives the same results, and harms no other."""

import hashlib
import math
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from studies import EXAMPLES, FORMAT1, assessed, study_of

import leakgauge as lg
from leakgauge.analysis.fingerprint import fingerprint
from leakgauge.files import saving

AWKWARD = [
    "=1+1",
    "007",
    "1,000",
    " a ",
    "",
    "any",
    "file",
    "e\u0301",
    'q"\\\n',
    "inf",
    "a.b",
    "1_0",
]
NUMBERS = st.floats(-1e99, 1e99)
LABELS = st.sampled_from(AWKWARD) | st.text(
    st.characters(codec="utf-8", min_codepoint=1), max_size=3
)


def reloaded(study, folder):
    study.save(folder / "saved.toml")
    again = lg.load(folder / "saved.toml")
    assert (again.title, fingerprint(again)) == (study.title, fingerprint(study))
    return again


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "file", [*EXAMPLES.glob("*.toml"), *FORMAT1.glob("*.toml")], ids=lambda file: file.stem
)
def test_every_bundled_study_is_written_anew_with_the_same_meaning(file, tmp_path):
    study = lg.load(file).model_copy(update={"text": None})
    again = reloaded(study, tmp_path)
    assert [x.shape for x in again.variables.values()] == [
        x.shape for x in study.variables.values()
    ]


def test_the_file_reads_as_one_written_by_hand(tmp_path):
    key = lg.Variable(values=range(3), truth=[0.5, 0.25, 0.25], scope="measurement")
    outputs = {"x": "poisson(s + key)", "t": {"value": "poisson(3)", "scope": "class"}}
    study_of(
        outputs,
        {"from": 0, "to": math.inf},
        stats.norm(4, scale=0.5),
        protocol={"variables": {"key": key}, "reveal": "x", "measurements": 3},
        constants={"m": pd.DataFrame([[1, 0.1]], ["a b"], [10, 20])},
        hoaxes={"h": {"s": {"any": {"from": 0.1, "to": 0.7, "step": 0.2}}}},
    ).save(tmp_path / "s.toml")
    assert contents(tmp_path)["s.toml"].decode().splitlines() == [
        "format = 1",
        'unit = "nats"',
        "",
        "[constants]",
        'm = { "a b" = { 10 = 1, 20 = 0.1 } }',
        "",
        "[variables.s]",
        "values = { from = 0, to = inf }",
        'truth = "normal(4, 0.5)"',
        'prior = "normal(4, 0.5)"',
        "",
        "[hoaxes.h]",
        "s = { any = { from = 0.1, to = 0.7, step = 0.2 } }",
        "",
        "[protocols.p]",
        "measurements = 3",
        'variables.key = { values = [0, 1, 2], truth = [0.5, 0.25, 0.25], scope = "measurement" }',
        'outputs.x = "poisson(s + key)"',
        'outputs.t = { value = "poisson(3)", scope = "class" }',
        'reveal = ["x"]',
    ]


@st.composite
def studies(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    labels = ["x", *draw(st.lists(LABELS.filter("x".__ne__), min_size=1, max_size=3, unique=True))]
    labels += [f"more {n}" for n in range(draw(st.sampled_from([0, 300])))]
    columns = draw(st.sampled_from([AWKWARD, [3, 0.1], ["only"]]))
    table = pd.DataFrame(rng.random((len(labels), len(columns))), labels, columns)
    chances = rng.dirichlet(np.ones(len(labels)))
    laws = st.sampled_from([chances, pd.Series(chances, labels)[::-1], "uniform()"])
    low, step = (draw(st.integers(1, 999)) / 10 ** draw(st.integers(0, 9)) for _ in range(2))
    spacing = draw(st.sampled_from([{"step": step / 3}, {"cells": 7}]))
    grid = {"from": -low, "to": step - low, **spacing} if step > low / 99 else [low]
    constants = {
        "table": table,
        "rate": table.iloc[:, 0],
        "number": draw(NUMBERS),
        "vector": draw(st.lists(NUMBERS, min_size=1, max_size=40)),
        "matrix": rng.normal(size=(draw(st.sampled_from([1, 200])), 2)),
    }
    return lg.Study(
        title=draw(LABELS),
        constants=dict(draw(st.permutations([*constants.items()]))),
        variables={
            "s": lg.Variable(
                values=draw(st.sampled_from([table.index, {"rows": "table"}])),
                truth=draw(laws),
                prior=draw(laws),
            ),
            "g": lg.Variable(values=grid, truth="uniform()"),
        },
        secrets={draw(LABELS): "s"},
        hoaxes={
            draw(LABELS): {
                "s": draw(laws),
                "table": draw(st.sampled_from([table / 2, {"any": [table / 2, table / 3]}])),
                "rate": table.iloc[:, 0] / 2,
                "matrix": constants["matrix"] / 2,
            }
        },
        protocols={draw(LABELS): lg.Protocol(outputs={"y": "bernoulli(rate[s])"})},
    )


@settings(max_examples=15)
@given(studies())
def test_a_generated_study_gives_the_very_same_result(tmp_path_factory, study):
    again = reloaded(study, tmp_path_factory.mktemp("saved"))
    assert lg.assess(again).to_json() == lg.assess(study).to_json()


def test_a_large_array_lies_beside_the_file_and_is_still_a_constant(tmp_path):
    rates = np.random.default_rng(0).random(1000)
    study = study_of("bernoulli(rates[s])", range(1000), constants={"rates": rates})
    again = reloaded(study, tmp_path)
    files = contents(tmp_path)
    assert sorted(files) == ["saved.rates.npy", "saved.s.values.npy", "saved.toml"]
    assert np.array_equal(np.load(tmp_path / "saved.rates.npy"), rates)
    assert (
        again.all_digests["saved.rates.npy"] == hashlib.sha256(files["saved.rates.npy"]).hexdigest()
    )
    assert assessed(again, constants={"rates": np.ones(1000)}).total == approx(0)
    again.save(tmp_path / "saved.toml")
    assert contents(tmp_path) == files


def test_no_other_file_is_replaced(tmp_path):
    (tmp_path / "saved.a.npy").write_bytes(b"mine")
    (tmp_path / "saved.a.2.npy").symlink_to(tmp_path / "nowhere")
    reloaded(study_of("poisson(1)", constants={"a": np.ones(300), "A": np.zeros(300)}), tmp_path)
    assert (tmp_path / "saved.a.npy").read_bytes() == b"mine"
    assert (tmp_path / "saved.a.3.npy").is_file()
    assert not (tmp_path / "nowhere").exists()
    with pytest.raises(lg.InputError, match=r"\.toml"):
        study_of("poisson(1)").save(tmp_path / "saved.a.npy")


def test_a_failed_save_leaves_nothing(tmp_path, monkeypatch):
    def full(path, data):
        raise lg.InputError(path, "cannot be written.")

    monkeypatch.setattr(saving, "write_whole", full)
    with pytest.raises(lg.InputError):
        study_of("poisson(1)", constants={"a": np.ones(300)}).save(tmp_path / "s.toml")
    assert contents(tmp_path) == {}


def test_comments_stay_until_something_changes(tmp_path):
    study = lg.load(EXAMPLES / "light.toml")
    assert reloaded(study, tmp_path).text == study.text
    assert (
        reloaded(study.with_constants({"threshold": 0.1}), tmp_path).constants["threshold"] == 0.1
    )


@pytest.fixture
def with_file(tmp_path, monkeypatch):
    """A study that is yet to read a private file, of whose first row it will warn."""
    monkeypatch.chdir(tmp_path)
    for name in ("in", "out"):
        os.mkdir(name)
    (tmp_path / "t.csv").write_text("a,1,2,3\nb,5,1,2\nc,1,7,4\n")
    os.chmod("t.csv", 0o600)
    return study_of("categorical(normalize(t[s]))", {"rows": "t"}, data={"t": "t.csv"})


def test_a_data_file_is_copied_with_its_warnings_and_its_privacy(with_file, tmp_path):
    with_file.save("out/s.toml")
    wanted = assessed(with_file)
    assert any("t.csv" in warning for warning in wanted.warnings)
    assert assessed("out/s.toml") == wanted
    assert os.stat("out/t.csv").st_mode & 0o777 == 0o600
    (tmp_path / "in" / "t.csv").write_text("mine")
    lg.load("out/s.toml").save("in/s.toml")
    shutil.rmtree("out")
    assert contents(tmp_path / "in")["t.csv"] == b"mine"
    assert assessed("in/s.toml").total == wanted.total


def test_data_whose_file_has_changed_are_saved_as_they_were_read(with_file, tmp_path):
    with_file.save("s.toml")
    doubtful = lg.load("s.toml")
    (tmp_path / "t.csv").write_text("s,x,y\n=b,5,1\nc,1,7\n")
    sure = lg.load("s.toml")
    with pytest.raises(lg.InputError, match="has changed or gone"):
        doubtful.save("out/s.toml")
    os.remove("t.csv")
    sure.save("out/s.toml")
    assert assessed("out/s.toml") == assessed(sure)


@pytest.mark.parametrize(
    ("law", "values"),
    [
        (stats.norm(3, 2), {"from": 0, "to": 9}),
        (stats.laplace(loc=3, scale=2), range(9)),
        (stats.uniform(2, 4), range(9)),
        (stats.lognorm(0.5, scale=3), range(1, 9)),
        (stats.beta(2, 5), {"from": 0, "to": 1, "cells": 9}),
        (stats.poisson(np.int64(3)), range(9)),
        (stats.binom(8, 0.3), range(9)),
        (stats.bernoulli(0.3), range(2)),
        (stats.nbinom(2.5, 0.4), range(9)),
        (stats.dlaplace(0.7, loc=3), range(9)),
    ],
)
def test_a_scipy_distribution_is_written_in_the_files_words(law, values, tmp_path):
    study = study_of("bernoulli(s / 10)", values, law, "uniform()")
    study.save(tmp_path / "s.toml")
    ours, theirs = assessed(tmp_path / "s.toml"), assessed(study)
    assert (ours.total, ours.warnings) == (approx(theirs.total, rel=1e-9), theirs.warnings)


def test_all_that_cannot_be_saved_is_named_at_once_and_nothing_is_written(tmp_path):
    study = study_of(
        "poisson(f(s) + g(s))",
        range(300),
        stats.gamma(2),
        stats.poisson(3, loc=1),
        functions={"f": np.exp, "g": lambda s: s},
        hoaxes={"h": {"s": {"any": [stats.norm([1, 2])]}}},
    )
    with pytest.raises(lg.InputError) as caught:
        study.save(tmp_path / "s.toml")
    named = ("function f", "function g", "gamma in variables.s.truth", "s.prior", "hoaxes.h.s")
    assert [words for words in named if words not in caught.value.message] == []
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{ file = "b.npy" }', "no such file"),
        ('{ file = "a.csv" }', r"under \[data\]"),
        ('{ file = "cut.npy" }', "cut short"),
        ('{ file = "a.npy", row = [1] }', "Did you mean 'rows'"),
        ('{ file = "a.npy", rows = [1] }', "has 2 rows"),
        ('{ file = "a.npy", columns = [] }', "has 0 columns"),
        ('{ file = "a.npy", rows = [1, 1] }', "twice"),
    ],
)
def test_a_faulty_array_file_is_named(entry, words, tmp_path):
    np.save(tmp_path / "a.npy", [1.0, 2.0])
    np.save(tmp_path / "cut.npy", np.ones(100))
    os.truncate(tmp_path / "cut.npy", 200)
    (tmp_path / "s.toml").write_text(f"format = 1\nconstants.c = {entry}")
    with pytest.raises(lg.InputError, match=rf"constants\.c: .*{words}"):
        lg.load(tmp_path / "s.toml")


@pytest.mark.parametrize(("low", "width", "count"), [(0, 0.3, 4), (0.1, 0.2, 3), (0.3, 0.4, 5)])
def test_scipys_uniform_keeps_the_values_on_its_ends(low, width, count, tmp_path):
    study = study_of("s", np.linspace(0, 1, 11), stats.uniform(low, width), "uniform()")
    study.save(tmp_path / "study.toml")
    for own in (study, tmp_path / "study.toml"):
        assert assessed(own).natural == approx(math.log(count))
