"""Short ways to write the studies that tests need."""

import sys
from pathlib import Path

import numpy as np
from scipy import special

import leakgauge as lg

ROOT = Path(__file__).parents[1]
FORMAT1 = ROOT / "tests" / "format1"
PATTERNS = ROOT / "tests" / "patterns"
EXAMPLES = Path(lg.__file__).with_name("examples")
COMMAND = [sys.executable, "-m", "leakgauge"]


def stored(name):
    return lg.load(FORMAT1 / f"{name}.toml")


def study_of(output, values=(0, 1), truth="uniform()", prior=None, protocol=None, **top):
    """One secret s, and one protocol p whose only output is x, in nats."""
    outputs = {"x": output} if isinstance(output, str) else output
    return lg.Study(
        variables={"s": lg.Variable(values=values, truth=truth, prior=prior or truth)},
        protocols={"p": lg.Protocol(outputs=outputs, **(protocol or {}))},
        **{"unit": "nats", **top},
    )


def pixels(
    output, size, protocol=None, truth="bernoulli(0.3)", prior="uniform()", shape=None, **top
):
    """The same with a vector v of bits."""
    outputs = {"x": output} if isinstance(output, str) else output
    v = lg.Variable(size=size, shape=shape, values=[0, 1], truth=truth, prior=prior)
    protocols = {"p": lg.Protocol(outputs=outputs, **(protocol or {}))}
    return lg.Study(variables={"v": v}, protocols=protocols, **{"unit": "nats", **top})


def only(result):
    (row,) = result.rows
    return row


def assessed(study, **options):
    return only(lg.assess(study, **options))


def within_error(row, value, field="total"):
    return abs(getattr(row, field) - value) <= 4 * row.stderr[field] + 1e-9


def says(row, words):
    return any(words in warning for warning in row.warnings)


def learnt(channel, truth=None, prior=None):
    """The total in nats for a channel [secrets, outcomes], by the plain sum."""
    channel = np.asarray(channel)
    truth = np.full(len(channel), 1 / len(channel)) if truth is None else np.asarray(truth)
    seen = (truth if prior is None else np.asarray(prior)) @ channel
    return truth @ special.rel_entr(channel, seen).sum(axis=1).clip(max=1e300)
