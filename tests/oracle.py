"""Random small studies, and their measures by a naive sum that shares no code with the engine."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np
from hypothesis import strategies as st

import leakgauge as lg

SECRETS = {"s": "s", "c": "c", "sum": "s + c", "joint": ["c", "s"]}


@dataclass
class World:
    """A class bit c, an item's s given c, a key k, a hidden reading h, and a noisy copy o."""

    c: np.ndarray
    s: np.ndarray
    k: np.ndarray
    h: np.ndarray
    o: np.ndarray
    key_scope: str

    def item(self, c, class_key, n, shows_key):
        """The chance of each s together with each sequence of readings."""
        found = defaultdict(float)
        for s in range(3):
            for keys, chance in self._keys(class_key, n):
                rows = [self.h[2 * s + key] @ self.o for key in keys]
                for seen in product(range(2), repeat=n):
                    likelihood = math.prod(row[o] for row, o in zip(rows, seen, strict=True))
                    found[s, (seen, keys * shows_key)] += self.s[c, s] * chance * likelihood
        return found

    def _keys(self, class_key, n):
        if self.key_scope == "class":
            return [((class_key,) * n, 1.0)]
        if self.key_scope == "item":
            return [((key,) * n, self.k[key]) for key in range(2)]
        return [(keys, math.prod(self.k[list(keys)])) for keys in product(range(2), repeat=n)]

    def joint(self, secret, n, items, shows_key):
        found = defaultdict(float)
        for c, class_key in product(range(2), repeat=2):
            one = self.item(c, class_key, n, shows_key)
            for draws in product(one.items(), repeat=items):
                s = draws[0][0][0]
                value = {"s": s, "c": c, "sum": s + c, "joint": (c, s)}[secret]
                chance = self.c[c] * self.k[class_key] * math.prod(p for _, p in draws)
                found[value, tuple(key[1] for key, _ in draws)] += chance
        return found


def marginal(joint, part):
    found = defaultdict(float)
    for key, chance in joint.items():
        found[key[part]] += chance
    return found


@dataclass
class Case:
    truth: World
    belief: World
    shows_key: bool
    secret: str

    def study(self, hoax=None, accept=None, reveal=("o",)):
        p, q = self.truth, self.belief
        key = lg.Variable(
            values=[0, 1], truth=p.k, prior=q.k, scope=p.key_scope, assumed_scope=q.key_scope
        )
        return lg.Study(
            unit="nats",
            constants={"ps": p.s, "qs": q.s, "ph": p.h, "qh": q.h, "noise": p.o},
            variables={
                "c": lg.Variable(values=[0, 1], truth=p.c, prior=q.c, scope="class"),
                "s": lg.Variable(values=[0, 1, 2], truth="ps[c]", prior="qs[c]"),
            },
            secrets={"secret": SECRETS[self.secret]},
            hoaxes={} if hoax is None else {"hoax": {"s": hoax}},
            protocols={
                "p": lg.Protocol(
                    variables={"k": key},
                    outputs={"h": "categorical(ph[2 * s + k])", "o": "categorical(noise[h])"},
                    assumed={} if p.h is q.h else {"h": "categorical(qh[2 * s + k])"},
                    reveal=[*reveal, *["k"] * self.shows_key],
                    accept=accept,
                )
            },
        )

    def joints(self, n, items=1):
        return [w.joint(self.secret, n, items, self.shows_key) for w in (self.truth, self.belief)]

    def terms(self, n, items=1):
        p, q = self.joints(n, items)
        ps, po, qs, qo = (marginal(joint, part) for joint in (p, q) for part in (0, 1))

        def mean(ratio):
            return sum(chance * math.log(ratio(s, o)) for (s, o), chance in p.items())

        def entropy(chances):
            return -sum(chance * math.log(chance) for chance in chances)

        after = sum(po[o] * entropy([q[s, o] / qo[o] for s in qs]) for o in po)
        return {
            "total": mean(lambda s, o: q[s, o] / qo[o] / qs[s]),
            "natural": mean(lambda s, o: p[s, o] / po[o] / ps[s]),
            "corrective": mean(lambda s, o: po[o] / qo[o]),
            "mismatch": mean(lambda s, o: p[s, o] / ps[s] / (q[s, o] / qs[s])),
            "initial_inaccuracy": mean(lambda s, o: ps[s] / qs[s]),
            "remaining": mean(lambda s, o: qo[o] / q[s, o]),
            "entropy_drop": entropy(qs.values()) - after,
        }


@st.composite
def cases(draw, secrets=tuple(SECRETS)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def table(*shape):
        rows = rng.dirichlet(np.full(shape[-1], 0.7), shape[:-1]) + 1e-3
        return rows / rows.sum(axis=-1, keepdims=True)

    scopes, shows_key = st.sampled_from(["class", "item", "measurement"]), draw(st.booleans())
    p = World(table(2), table(2, 3), table(2), table(6, 3), table(3, 2), draw(scopes))
    c, s, k, h = (x if draw(st.booleans()) else table(*x.shape) for x in (p.c, p.s, p.k, p.h))
    # An inspector who saw a key change that they believe fixed would have no posterior.
    assumed = p.key_scope if shows_key or draw(st.booleans()) else draw(scopes)
    return Case(p, World(c, s, k, h, p.o, assumed), shows_key, draw(st.sampled_from(secrets)))
