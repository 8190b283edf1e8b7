"""Random small studies, and their measures by naive sums that share no code with the package."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress, product

import numpy as np
from hypothesis import strategies as st
from scipy import optimize, special

import leakgauge as lg

SECRETS = {"s": "s", "c": "c", "sum": "s + c", "joint": ["c", "s"]}
SCOPES = ("item", "measurement", "class")
OUTPUTS = (("o",), ("h",), ("h", "o"))
VALUES = {"k": range(2), "h": range(3), "o": range(2)}


def pick(rng, options):
    return options[rng.integers(len(options))]


def value_of(secret, c, s):
    return {"s": s, "c": c, "sum": s + c, "joint": f"{c}, {s}"}[secret]


def in_turn(chances):
    """The chance of each sequence of independent draws, in the order of `product`."""
    return reduce(lambda first, second: np.outer(first, second).ravel(), chances)


@dataclass
class World:
    """A class bit c, an item's s given c, a key k, a reading h of both, and a noisy copy o."""

    c: np.ndarray
    s: np.ndarray
    k: np.ndarray
    h: np.ndarray
    o: np.ndarray
    key_scope: str

    def reading(self, s, k, shown):
        """The chance of each joint value of the shown names in one measurement."""
        found = dict.fromkeys(product(*(VALUES[name] for name in shown)), 0.0)
        for h, o in product(VALUES["h"], VALUES["o"]):
            seen = tuple({"k": k, "h": h, "o": o}[name] for name in shown)
            found[seen] += self.h[2 * s + k, h] * self.o[h, o]
        return np.array(list(found.values()))

    def keys(self, class_key, n):
        """Each sequence of keys that an item can have, with its chance."""
        if self.key_scope == "class":
            return [((class_key,) * n, 1.0)]
        if self.key_scope == "item":
            return [((key,) * n, self.k[key]) for key in range(2)]
        return [(keys, math.prod(self.k[list(keys)])) for keys in product(range(2), repeat=n)]

    def item(self, s, class_key, n, shown):
        """The chance of each sequence of n readings."""
        readings = [self.reading(s, key, shown) for key in range(2)]
        return sum(
            chance * in_turn(readings[key] for key in keys)
            for keys, chance in self.keys(class_key, n)
        )

    def joint(self, secret, counts, about, shown):
        """The chance of each value of one item's secret together with each record of all items."""
        found = defaultdict(float)
        for class_key in range(2):
            given = [[self.item(s, class_key, n, shown) for s in range(3)] for n in counts]
            for c, drawn in product(range(2), product(range(3), repeat=len(counts))):
                chance = self.c[c] * self.k[class_key] * math.prod(self.s[c, s] for s in drawn)
                records = in_turn(item[s] for item, s in zip(given, drawn, strict=True))
                found[value_of(secret, c, drawn[about])] += chance * records
        return np.array([found[value] for value in sorted(found)])


def mean_log(weights, above, below):
    """The weighted sum of log(above / below). What has no weight adds nothing, even 0 / 0."""
    weights, above, below = np.broadcast_arrays(weights, above, below)
    some = weights > 0
    with np.errstate(all="ignore"):
        return float(weights[some] @ np.log(above[some] / below[some]))


def share(part, whole):
    with np.errstate(all="ignore"):
        return part / whole


def margins(joint):
    return joint.sum(axis=1, keepdims=True), joint.sum(axis=0, keepdims=True)


def differ(one, other):
    """Whether two distributions are further apart than sampling's error could hide."""
    return np.abs(one - other).sum() > 0.05


def neyman_pearson(genuine, hoax, false_alarm):
    """Reject the most suspicious outcomes, and the last one by a coin, until the rate is spent."""
    power, left = hoax[genuine == 0].sum(), false_alarm
    for cost, gain in sorted(
        zip(genuine[genuine > 0], hoax[genuine > 0], strict=True), key=lambda x: -x[1] / x[0]
    ):
        spent = min(cost, left)
        power, left = power + gain * spent / cost, left - spent
    return power


def lowest(convex, size):
    """Two numbers that enclose the minimum over distributions. `convex` also gives its gradient."""
    weights = optimize.minimize(
        convex,
        np.full(size, 1 / size),
        jac=True,
        bounds=[(1e-13, 1)] * size,
        constraints=optimize.LinearConstraint(np.ones(size), 1, 1),
        options={"ftol": 1e-15, "maxiter": 300},
    ).x
    weights /= weights.sum()
    value, slopes = convex(weights)
    return value + slopes.min() - slopes @ weights, value  # it lies above its tangent plane


def capacity(channel):
    def loss(inputs):
        gains = special.rel_entr(channel, inputs @ channel).sum(axis=1)
        return -inputs @ gains, 1 - gains

    low, high = lowest(loss, len(channel))
    return -high, -low


@dataclass
class Case:
    """Results are in nats, and NaN where they are undefined."""

    truth: World
    belief: World
    shows_key: bool
    secret: str
    outputs: tuple = ("o",)
    counts_h: bool = False
    """Whether h is written as a binomial count, whose sum over the measurements is sufficient."""

    @property
    def shown(self):
        return (*self.outputs, *["k"] * self.shows_key)

    @property
    def values(self):
        return sorted({value_of(self.secret, c, s) for c, s in product(range(2), range(3))})

    def study(self, hoax=None, accept=None, reveal=None):
        p, q = self.truth, self.belief
        key = lg.Variable(
            values=[0, 1], truth=p.k, prior=q.k, scope=p.key_scope, assumed_scope=q.key_scope
        )
        h = "binomial(2, {}h[2 * s + k])" if self.counts_h else "categorical({}h[2 * s + k])"
        laws = {"h": h, "o": "categorical({}o[h])"}
        ph, qh = (w.h @ [0, 0.5, 1] if self.counts_h else w.h for w in (p, q))
        wrong = [name for name in laws if getattr(p, name) is not getattr(q, name)]
        return lg.Study(
            unit="nats",
            constants={"ps": p.s, "qs": q.s, "ph": ph, "qh": qh, "po": p.o, "qo": q.o},
            variables={
                "c": lg.Variable(values=[0, 1], truth=p.c, prior=q.c, scope="class"),
                "s": lg.Variable(values=[0, 1, 2], truth="ps[c]", prior="qs[c]"),
            },
            secrets={"secret": SECRETS[self.secret]},
            hoaxes={} if hoax is None else {"hoax": hoax},
            protocols={
                "p": lg.Protocol(
                    variables={"k": key},
                    outputs={name: law.format("p") for name, law in laws.items()},
                    assumed={name: laws[name].format("q") for name in wrong},
                    reveal=[*(reveal or self.outputs), *["k"] * self.shows_key],
                    accept=accept,
                )
            },
        )

    def records(self, readings):
        """Every sequence of this many readings, in the order of the columns of `joints`."""
        return list(product(product(*(VALUES[name] for name in self.shown)), repeat=readings))

    def joints(self, counts, about=0):
        """p(s, o) and q(s, o) [values, records], for items measured `counts` times."""
        return [w.joint(self.secret, counts, about, self.shown) for w in (self.truth, self.belief)]

    def priors(self):
        return [joint.sum(axis=1) for joint in self.joints([1])]

    @property
    def prior_allows_truth(self):
        true, believed = self.priors()
        return believed[true > 0].all()

    def fate(self, n, items=1):
        """The worst that real data can do to the inspector's model."""
        p, q = self.joints([n] * items)
        if not q.sum(axis=0)[p.any(axis=0)].all():
            return "impossible"
        return "finite" if q[p > 0].all() else "refuted"

    def features(self, counts):
        """What the study holds. A scope or a mistake counts only if it moves the numbers."""
        p, q = self.joints(counts)

        def moves(joint, world, **change):
            return differ(joint, replace(world, **change).joint(self.secret, counts, 0, self.shown))

        if not differ(p, math.prod(margins(p))):
            return set()  # the data say nothing of the secret
        scope = self.truth.key_scope
        mistakes = {x for x, true in vars(self.truth).items() if moves(q, self.belief, **{x: true})}
        first_and_rest = p.sum(axis=0).reshape(len(self.records(counts[0])), -1)
        holds = {
            f"secret {self.secret}": True,
            "shown key" if self.shows_key else "hidden key": moves(
                p, self.truth, k=np.full(2, 0.5)
            ),
            **{f"{scope} key, not {x}": moves(p, self.truth, key_scope=x) for x in SCOPES},
            **{f"wrong {name}": True for name in mistakes},
            "right likelihood": mistakes <= {"c", "s"},
            "hidden output": "h" not in self.outputs,
            "two outputs": len(self.outputs) == 2,
            "summed counts": self.counts_h and self.outputs == ("h",) and max(counts) > 1,
            "several measurements": max(counts) > 1,
            "linked items": differ(first_and_rest, math.prod(margins(first_and_rest))),
            "zeros": not p.all(),
        }
        return {name for name, held in holds.items() if held}

    def terms(self, n, items=1):
        p, q = self.joints([n] * items)
        (ps, po), (qs, qo) = margins(p), margins(q)
        posterior = share(q, qo)
        total, initial = mean_log(p, posterior, qs), mean_log(ps, ps, qs)
        doubt = mean_log(po * posterior, 1, posterior) if qo[po > 0].all() else math.nan
        return {
            "total": total,
            "natural": mean_log(p, p, ps * po),
            "corrective": mean_log(po, po, qo),
            "mismatch": mean_log(p, share(p, ps), share(q, qs)),
            "initial_inaccuracy": initial,
            "final_inaccuracy": initial - total,
            "remaining": mean_log(p, 1, posterior),
            "entropy_drop": mean_log(qs, 1, qs) - doubt,
        }

    def by_value(self, n, items=1):
        """The fields of each value that the truth allows."""
        p, q = self.joints([n] * items)
        posterior = share(q, q.sum(axis=0))
        return {
            value: {"probability": ps, "total": mean_log(p[s] / ps, posterior[s], q[s].sum())}
            for s, value in enumerate(self.values)
            if (ps := p[s].sum())
        }

    def genuine_and_fake(self, n, hoax):
        """The chance of each record of one item. `hoax` gives s or k new chances."""
        changes = {name: np.array([x, x] if name == "s" else x) for name, x in hoax.items()}
        return [
            world.joint(self.secret, [n], 0, self.shown).sum(axis=0)
            for world in (self.truth, replace(self.truth, **changes))
        ]

    def soundness(self, n, hoax, passes, false_alarm):
        """`passes` takes the mean of each shown name."""
        genuine, fake = self.genuine_and_fake(n, hoax)
        passed = np.array([passes(np.mean(record, axis=0)) for record in self.records(n)])
        terms = self.terms(n)
        return {
            "leak": np.fmax(terms["total"], terms["natural"]),
            "total": terms["total"],
            "completeness": genuine[passed].sum(),
            "detection": fake[~passed].sum(),
            "best_detection": neyman_pearson(genuine, fake, false_alarm),
            "rule_ceiling": neyman_pearson(genuine, fake, genuine[~passed].sum()),
        }

    def channels(self, n, items=1):
        """p(o | s) and q(o | s), NaN where undefined. Having no parents, c always has both rows."""
        worlds = {"truth": self.truth, "belief": self.belief}
        if self.secret == "c":
            worlds = {name: replace(world, c=np.full(2, 0.5)) for name, world in worlds.items()}
        return [share(x, margins(x)[0]) for x in replace(self, **worlds).joints([n] * items)]

    def channel_measures(self, n, items=1):
        """The min-entropy leakage and epsilon, and the two ends of the capacity."""
        channel, prior = self.channels(n, items)[0], self.priors()[1]
        defined = ~np.isnan(channel[:, 0])
        channel, prior = channel[defined], prior[defined]
        channel = channel[:, channel.any(axis=0)]
        guess = (prior[:, None] * channel).max(axis=0).sum()
        return {
            "min_entropy_leakage": math.log(guess / prior.max()),
            "epsilon": math.log(share(channel.max(axis=0), channel.min(axis=0)).max()),
        }, capacity(channel)

    def totals_in_doubt(self, n, items, doubt):
        """The total with the share `doubt` of the prior on each value, and the ends of `least`."""
        p, believed = self.joints([n] * items)[0], self.channels(n, items)[1]
        defined, seen = ~np.isnan(believed[:, 0]), p.any(axis=0)
        p, believed = (x[defined][:, seen] for x in (p, believed))
        stated = self.priors()[1][defined]

        def total(other):
            expected = ((1 - doubt) * stated + doubt * other) @ believed
            with np.errstate(all="ignore"):
                slopes = -doubt * believed @ (p.sum(axis=0) / expected)
            return mean_log(p, believed, expected), slopes

        corners = zip(compress(self.values, defined), np.eye(len(p)), strict=True)
        return {value: total(corner)[0] for value, corner in corners}, lowest(total, len(p))

    def inspection(self, counts, rng):
        """The class bit, each item's s, and each item's readings, drawn from the truth."""
        world = self.truth
        c, class_key = rng.choice(2, p=world.c), rng.choice(2, p=world.k)
        drawn, items = rng.choice(3, len(counts), p=world.s[c]).tolist(), []
        for s, n in zip(drawn, counts, strict=True):
            chances = world.item(s, class_key, n, self.shown)
            items.append(self.records(n)[rng.choice(len(chances), p=chances)])
        return int(c), drawn, items

    def after(self, items, actual):
        """The posterior over the last item's secret and its measures, or None if there is none."""
        record = sum(items, ())
        q = self.joints([len(item) for item in items], about=-1)[1]
        column = q[:, self.records(len(record)).index(record)]
        if not column.any():
            return None
        posterior, (true, prior) = column / column.sum(), self.priors()
        return dict(zip(self.values, posterior, strict=True)), {
            "learning": mean_log(np.array(self.values) == actual, posterior, prior),
            "class_learning": mean_log(true, posterior, prior),
            "entropy_drop": mean_log(prior, 1, prior) - mean_log(posterior, 1, posterior),
        }


def generated(seed, secrets=tuple(SECRETS), zeros=False):
    """With `zeros`, either world may rule values out, and a shown key may have the wrong scope."""
    rng = np.random.default_rng(seed)
    secret, scope, outputs = (pick(rng, x) for x in (secrets, SCOPES, OUTPUTS))
    shows_key, counts_h, mistakes_scope = (rng.random(3) < [0.4, 0.4, 0.3]).tolist()

    def table(*shape):
        rows = rng.dirichlet(np.full(shape[-1], 0.7), shape[:-1]) + 1e-3
        if zeros:
            rows *= (rng.random(shape) < 0.7) | (rows == rows.max(axis=-1, keepdims=True))
        return rows / rows.sum(axis=-1, keepdims=True)

    def tables():
        coins = table(6, 2)
        h = np.array([np.convolve(coin, coin) for coin in coins]) if counts_h else table(6, 3)
        return {"c": table(2), "s": table(2, 3), "k": table(2), "h": h, "o": table(3, 2)}

    true, other = tables(), tables()
    believed = {name: (other if rng.random() < 0.4 else true)[name] for name in true}
    # An inspector who saw a key change that they believe fixed would have no posterior.
    mistakes_scope &= zeros or not shows_key
    assumed = pick(rng, [x for x in SCOPES if x != scope]) if mistakes_scope else scope
    p, q = World(**true, key_scope=scope), World(**believed, key_scope=assumed)
    return Case(p, q, shows_key, secret, outputs, counts_h)


def cases(secrets=tuple(SECRETS)):
    """For Hypothesis: studies without zeros, in which h is hidden."""
    # Larger seeds would be mixed with constants from the source, and so change with it.
    return st.integers(0, 99).map(lambda seed: replace(generated(seed, secrets), outputs=("o",)))
