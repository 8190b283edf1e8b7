"""Variables with a size, and the functions on vectors."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import PATTERNS, assessed, learnt, pixels

import leakgauge as lg
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import parse
from leakgauge.model.table import as_constant

RNG = np.random.default_rng(0)
V, M, K = RNG.normal(size=(3, 5)), RNG.normal(size=(4, 5)), np.array([0.0, 2, -7])


def value(text):
    space = Namespace({"m": as_constant(M), "t": as_constant({-9: 1, 9: 19})})
    return Frame(space, {"v": V, "k": K}, 3).value(parse(text, "here"))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("range(4) + k", np.arange(4) + K[:, None]),
        ("m @ v", V @ M.T),
        ("v[:4] @ m", V[:, :4] @ M),
        ("v @ v", (V * V).sum(axis=1)),
        ("mean(v)", V.mean(axis=1)),
        ("roll(v, k)", [np.roll(v, int(k)) for v, k in zip(V, K, strict=True)]),
        ("rebin(v, [1, 3, 3, 5])", np.transpose([V[:, 1:3].sum(1), 0 * K, V[:, 3:].sum(1)])),
        ("rebin(v, [0, 1 + (k > 0)])", [[V[0, 0]], [V[1, :2].sum()], [V[2, 0]]]),
        ("sin(v) + cos(k)", np.sin(V) + np.cos(K)[:, None]),
        ("interp(t, v)", V + 10),
        ("flatten(m) + 0 * k", np.tile(M.ravel(), (3, 1))),
    ],
)
def test_vector_functions_are_numpys(text, wanted):
    assert value(text) == approx(np.array(wanted))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2 * exp(v) + range(7)", "'v' has 5 entries, and 'range(7)' has another length, 7"),
        ("m @ v[:3]", "'m' has 5 columns, and 'v[:3]' has 3 entries"),
        ("k @ v", "needs two vectors"),
        ("range(k)", "one constant length"),
        ("range(2.5)", "whole number"),
        ("range(1e9)", "limit of 300,000"),
        ("roll(v, 0.5)", "whole number"),
        ("rebin(v, [3, 1])", "rising edges from 0 to 5"),
        ("rebin(v, 2)", "two or more edges"),
        ("m * v", "write flatten(m)"),
    ],
)
def test_their_faults_are_named(text, words):
    with pytest.raises(lg.InputError) as caught:
        value(text)
    assert (caught.value.where, words in caught.value.message) == ("here", True)


@pytest.mark.parametrize(
    ("truth", "chances"),
    [
        ([0.2, 0.8], [0.8] * 3),
        ("weights([1, 4])", [0.8] * 3),
        ("weights(1 + p * v)", [1.1 / 2.1, 1.5 / 2.5, 1.6 / 2.6]),
        ("bernoulli(p)", [0.1, 0.5, 0.6]),
        (stats.bernoulli(0.8), [0.8] * 3),
        ("p > 0.3", [0, 1, 1]),
        (1, [1, 1, 1]),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_each_form_of_a_truth(truth, chances):
    study = pixels("v", 3, truth=truth, constants={"p": [0.1, 0.5, 0.6]})
    rows = lg.assess(study, by_entry=True).rows
    assert [row.natural for row in rows] == approx([stats.entropy([p, 1 - p]) for p in chances])


def test_tied_entries_are_listed():
    rows = lg.assess(lg.load(PATTERNS / "coupled_pixels.toml"), unit="nats").rows
    images = (np.arange(1024)[:, None] >> np.arange(10)) & 1
    truth = stats.bernoulli.pmf(images, 0.2 + 0.05 * np.arange(10)).prod(axis=1)
    rates = 0.5 + 3 * images @ [1, 0, 2, 1, 0, 3, 1, 1, 0, 2]
    channel = stats.poisson.pmf(np.arange(120), rates[:, None])
    assert rows[0].total == approx(learnt(channel, truth, np.full(1024, 1 / 1024)))


def test_a_long_vector_that_is_one_of_a_few_images_may_be_tied():
    images = RNG.integers(2, size=(3, 500))
    design = lg.Variable(values=[0, 1, 2], truth="uniform()", prior="uniform()")
    v = lg.Variable(size=500, values=[0, 1], truth="images[design]", prior="images[design]")
    study = lg.Study(
        unit="nats",
        constants={"images": images},
        variables={"design": design, "v": v},
        secrets={"v": "v"},
        protocols={"p": lg.Protocol(outputs={"x": "poisson(sum(v) / 5)"})},
    )
    channel = stats.poisson.pmf(np.arange(200), images.sum(axis=1)[:, None] / 5)
    assert assessed(study).total == approx(learnt(channel))


def redrawn(scope="measurement"):
    g = lg.Variable(values=[1, 2, 3], truth="uniform()", prior="uniform()", scope=scope)
    return {"variables": {"g": g}, "measurements": 30}


@pytest.mark.parametrize(
    ("keys", "where", "words"),
    [
        ({"size": 0}, "size", "whole number from 1"),
        ({"size": [20, 20]}, "size", "with a 'shape'"),
        ({"size": 10**7}, "size", "the limit is 300,000"),
        ({"shape": [5, 7]}, "shape", "has 35 entries, and size is 40"),
        ({"shape": [40]}, "shape", "[rows, columns]"),
        ({"truth": "bernoulli(short)"}, "v.truth", "'short' has 3 entries, and v has size = 40"),
        ({"truth": "short > 0"}, "v.truth", "'short' has 3 entries, and v has size = 40"),
        ({"truth": [0, 1] * 20}, "v.truth", "put the list among the constants"),
        ({"truth": "range(40)"}, "v.truth", "is 2 in entry 2"),
        ({"prior": "range(40) > 6"}, "secret 'v'", "rules out 1 in entry 0"),
        ({"output": "poisson(1 + v * short)"}, "outputs.x", "'v' has 40 entries, and 'short' has"),
        ({"output": "normal(v, short)"}, "outputs.x", "'v' has 40 entries, and 'short' has"),
        ({"output": "poisson(38 - range(40) + v)"}, "outputs.x", "rate is -1"),
        ({"output": "poisson(1 + 2 * sum(v))"}, "outputs.x", "sum(v) ties the entries of v"),
        ({"output": "poisson(1 + v + roll(v, 1))"}, "outputs.x", "1 + v + roll(v, 1) ties"),
        ({"output": "poisson(1 + ones @ v)"}, "outputs.x", "ones @ v ties the entries of v"),
        ({"output": "poisson(centred(v) + 2)"}, "outputs.x", "centred(v) ties the entries of v"),
        (
            {"secrets": {"s": "v[40]"}},
            "secrets.s",
            "no entry 40, only 0, 1, 2, 3, 4, 5 and 34 more",
        ),
        ({"secrets": {"s": "rebin(v, [0, 30, 40])"}}, "secrets.s", "may list a few sums"),
        (
            {"protocol": {"assumed": {"x": "poisson(2 + roll(v, 1))"}}},
            "assumed.x",
            "roll(v, 1) ties",
        ),
        ({"secrets": {"s": "sqrt(2 + range(40)) @ v"}}, "secrets.s", "too many values"),
        (
            {"output": "poisson(g + v)", "protocol": redrawn()},
            "protocols.p",
            "share g, which is redrawn",
        ),
    ],
)
def test_bad_patterns_are_refused_with_the_place_and_the_cause(keys, where, words):
    given = {"output": "poisson(1 + v)", "size": 40} | keys
    given["constants"] = {"short": [0.1, 0.2, 0.3], "ones": np.ones((2, 40))}
    given["functions"] = {"centred": lambda v: v - v.mean(axis=-1, keepdims=True)}
    with pytest.raises(lg.InputError) as caught:
        lg.assess(pixels(**given))
    assert caught.value.where.endswith(where)
    assert words in caught.value.message
