"""The fields of `guess` by plain loops over joint tables [values, outcomes]."""

import numpy as np


def best_action(gains, true, believed):
    """The true gain of the actions [actions, values] that seem best, shared equally."""
    hoped = gains @ believed
    return (gains @ true)[hoped >= hoped.max() - 1e-11 * np.abs(hoped).max()].mean()


def tries(true, believed):
    ahead = (believed > believed[:, None] * (1 + 1e-11)).sum(axis=1)
    level = np.isclose(believed, believed[:, None], rtol=1e-11, atol=0).sum(axis=1)
    return true @ (ahead + (level + 1) / 2)


def after(p, q, numbers=None, within=None, gains=None):
    """NaN if the inspector can be left with no posterior."""
    right = np.eye(len(p)) if within is None else np.abs(numbers - numbers[:, None]) <= within
    ways = {"chance": lambda *pair: best_action(right, *pair), "guesses": tries}
    if numbers is not None:
        ways["error"] = lambda true, own: true @ (numbers - numbers @ own / own.sum()) ** 2
    if gains is not None:
        ways["gain"] = lambda *pair: best_action(np.asarray(gains), *pair)
    pairs = [pair for pair in zip(p.T, q.T, strict=True) if pair[0].any()]
    if not all(believed.any() for _, believed in pairs):
        return dict.fromkeys(ways, np.nan)
    found = {name: sum(way(*pair) for pair in pairs) for name, way in ways.items()}
    return {name: x**0.5 if name == "error" else x for name, x in found.items()}


def expected(p, q, *aim, **more):
    before = after(*(x.sum(axis=1, keepdims=True) for x in (p, q)), *aim, **more)
    return after(p, q, *aim, **more) | {f"{name}_before": x for name, x in before.items()}


def agrees(row, values, slack=1e-9):
    """The fields that are further off than that and four of their errors: none, it is hoped."""
    wrong = {}
    for name, value in values.items():
        found = getattr(row, name)
        if np.isnan(value) or found is None:
            is_right = np.isnan(value) and found is None
        else:
            is_right = abs(found - value) <= slack * max(1, abs(value)) + 4 * row.stderr[name]
        wrong |= {} if is_right else {name: (found, row.stderr[name], value)}
    assert not wrong, wrong
    return True
