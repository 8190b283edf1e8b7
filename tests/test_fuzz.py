"""Any study gives sound numbers or a clear error. CONTRIBUTING.md says how to run more."""

import os
import random
import re

import pytest
from studies import EXAMPLES, study_of

import leakgauge as lg
from leakgauge import limits
from leakgauge.files.layout import Layout
from leakgauge.files.samples import read_samples
from leakgauge.files.study import with_data
from leakgauge.model.families import FAMILIES
from leakgauge.model.functions import FUNCTIONS

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", "4")))
CONSTANTS = {"v": [0.2, 0.3, 0.5], "m": [[1, 2], [3, 4], [0, 0]], "t": {"0": 1, "2": 3}}
ATOMS = [*CONSTANTS, *"ssss012", "0.5", "-1", "1e308", "1e-320", "1e15", "pi", "'a'", "True"]
ATOMS += ["[]", "[s, 1]", "['a']"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<", "==", "!=", "and", "or"]
CALLS = [name for name in [*FUNCTIONS, "interp"] if name.isidentifier()]
VALUES = ["0", "-1", "2", "1.5", "1e400", "nan", "inf", "true", "1979-05-27", "9" * 20]
VALUES += ['""', '"a"', '"s"', '"uniform()"', '"class"', '"measurement"', '"\\u0000"']
VALUES += ["[]", "[[]]", '[1, "a"]', "[[1], [1, 2]]", "{}", "{a = 1}", "{a = {b = 1}}"]
TEXTS = [
    (EXAMPLES / f"{name}.toml").read_text()
    for name in ("counts", "light", "medical", "noisy_count", "single_pixel", "complementary")
]


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_TERMS", 1e7)
    monkeypatch.setattr(limits, "SIMULATED_NUMBERS", 1e6)


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    a, b, c = (expression(rng, depth - 1) for _ in range(3))
    forms = [f"({a} {rng.choice(OPERATORS)} {b})"] * 4 + [
        f"{a}[{b}]",
        f"{a}[{b}:{c}]",
        f"(not {a})",
    ]
    arguments = ", ".join([a, b, c][: rng.choice([1, 1, 2, 3])])
    return rng.choice([*forms, *[f"{rng.choice(CALLS)}({arguments})"] * 3])


def law(rng):
    name = rng.choice([name for name in FAMILIES if name.isidentifier()])
    arguments = ", ".join(expression(rng, 2) for _ in FAMILIES[name].parameters)
    return rng.choice([f"{name}({arguments})", expression(rng, 3)])


def mutated(rng, text):
    lines = [line for line in text.splitlines() if line and line[0] != "#"]
    place = rng.randrange(len(lines))
    words = re.split(r"(\W)", lines[place])
    words[rng.randrange(len(words))] = rng.choice([*VALUES, *re.findall(r"\w+", text)])
    key = lines[place].partition("=")[0]
    changes = ["", rng.choice(lines), "".join(words), f"{key}= {rng.choice(VALUES)}"]
    lines[place] = rng.choice(changes)
    return "\n".join(lines)


def outcome(make):
    try:
        rows = lg.assess(make(), measurements=2, tolerance=1, jobs=1).rows
    except lg.InputError as error:
        return "refused" if error.where else f"no place in: {error}"
    assert all(row.natural >= 0 and (row.total is not None or row.warnings) for row in rows)
    return "assessed"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions(seed):
    rng, found = random.Random(seed), set()
    for _ in range(150):
        given = {"output": "poisson(s)", "values": [0, 1, 2], "constants": CONSTANTS}
        given |= rng.choice(
            [
                {"output": law(rng)},
                {"output": {"h": law(rng), "x": law(rng).replace("pi", "h").replace("1", "h", 1)}},
                {"truth": law(rng), "prior": "uniform()"},
                {"secrets": {"e": expression(rng, 3)}},
                {"utility": expression(rng, 3)},
            ]
        )
        print(given)
        found.add(outcome(lambda given=given: study_of(**given)))
    assert found == {"assessed", "refused"}


CELLS = ["1", "2", "0", "0.5", "0,5", "1.234", "x", "x[0]", "item", "counts", "", "NA", "30%", '"']
LAYOUTS = {"header": [True, False], "skip": [0, 1, 9], "separator": ", ", "decimal": ".,"}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables(seed, tmp_path):
    rng, found, path = random.Random(seed), set(), tmp_path / "t.csv"
    scalar, vector = (study_of(f"poisson({rate} + s)", constants=CONSTANTS) for rate in "1v")
    readers = [
        lambda told: with_data(study_of("poisson(s)", data={"d": {"file": path, **told}})),
        lambda told: lg.observe(rng.choice([scalar, vector]), path, **told),
        lambda told: read_samples(path, 1, None, Layout(**told)),
        lambda told: read_samples(path, None, None, Layout(**told), wide=True),
    ]
    for _ in range(200):
        cells, width = rng.choice([CELLS, CELLS[:4]]), rng.randint(1, 3)
        rows = [
            rng.choices(cells, k=width + (rng.random() < 0.1)) for _ in range(rng.randint(1, 4))
        ]
        path.write_text("\n".join(map(rng.choice(",;\t ").join, rows)))
        told = {key: rng.choice(values) for key, values in LAYOUTS.items() if rng.random() < 0.2}
        try:
            rng.choice(readers)(told)
            found.add("read")
        except lg.InputError as error:
            found.add("refused" if error.where else f"no place in: {error}")
    assert found == {"read", "refused"}


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_study_files(seed, tmp_path):
    rng, found, path = random.Random(seed), set(), tmp_path / "study.toml"
    for _ in range(100):
        path.write_text(mutated(rng, rng.choice(TEXTS)))
        found.add(outcome(lambda: lg.load(path)))
    assert found == {"assessed", "refused"}
