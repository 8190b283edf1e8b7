"""Small studies with stages, and their measures by brute force over every history.

It reads a study's keys as plain Python, and shares no code with the package.
"""

import math
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
from oracle import mean_log, neyman_pearson, pick, share

KINDS = ("once", "verdict", "combine", "choices")


def binomial(trials, p):
    return {k: math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(trials + 1)}


@cache
def compiled(text):
    return compile(text, "", "eval")


class Names(dict):
    def __missing__(self, name):
        return {"binomial": binomial, "bernoulli": lambda p: binomial(1, p), "abs": abs}[name]


def law(given, values, known):
    """A distribution, as a dictionary."""
    found = eval(compiled(given), {}, Names(known)) if isinstance(given, str) else given
    if isinstance(found, list | np.ndarray):
        found = dict(zip(values, found, strict=True))
    return {x: p for x, p in found.items() if p} if isinstance(found, dict) else {found + 0: 1.0}


class World:
    """`changes` are a hoax's. A state is the secret, the names that last, and running totals."""

    def __init__(self, keys, protocol, secret, believed=False, changes=None):
        self.keys, self.secret, self.believed = keys, secret, believed
        self.changes = changes or {}
        own = keys["protocols"][protocol]
        self.parts = own.get("combine") or {protocol: 1}

    def _rules(self, part):
        """Each name's scope, law and values; those of the study's variables alone for None."""
        own = self.keys["protocols"].get(part, {})
        for name, v in (self.keys["variables"] | own.get("variables", {})).items():
            scope = v.get("scope", "item")
            if self.believed:
                yield name, v.get("assumed_scope", scope), v["prior"], v["values"]
            else:
                yield name, scope, self.changes.get(name, v["truth"]), v["values"]
        for name, x in own.get("outputs", {}).items():
            scope, text = (x["scope"], x["value"]) if isinstance(x, dict) else ("measurement", x)
            yield (
                name,
                scope,
                own.get("assumed", {}).get(name, text) if self.believed else text,
                None,
            )

    def visible(self, lasting, part):
        own = {name: x for (owner, name), x in lasting.items() if owner in (None, part)}
        return self.keys["constants"] | own

    def draws(self, lasting, part, scope, settings=()):
        """The new names of one scope, with their chances. The study's last as the study's."""
        found = [({}, 1.0)]
        for name, own, given, values in self._rules(part):
            is_shared = name in self.keys["variables"] and scope != "measurement"
            if own == scope and is_shared == (part is None):
                known = self.visible(lasting, part) | dict(settings)
                found = [
                    (drawn | {name: x}, chance * p)
                    for drawn, chance in found
                    for x, p in law(given, values, known | drawn).items()
                ]
        return found

    def shown(self, part, scopes):
        own = self.keys["protocols"][part]
        names = own.get("reveal", own["outputs"])
        stated = {name: x["scope"] for name, x in own["outputs"].items() if isinstance(x, dict)}
        return [n for n in names if n != "accept" and stated.get(n, "measurement") in scopes]

    def opening(self, state, scope):
        """Draw what lasts for the class or for a new item."""
        secret, lasting, _ = state
        kept = {key: x for key, x in lasting if (key[0], key[1], "class") in self._class_names}
        found = [(kept, 1.0)]
        for part in (None, *self.parts):
            found = [
                (known | {(part, name): x for name, x in drawn.items()}, chance * p)
                for known, chance in found
                for drawn, p in self.draws(known, part, scope)
            ]
        for known, chance in found:
            if scope == "item" and secret is None:
                own = eval(compiled(self.secret), {}, self.visible(known, None))
            else:
                own = secret
            seen = tuple(known[part, n] for part in self.parts for n in self.shown(part, [scope]))
            yield seen, (own, tuple(known.items()), ()), chance

    @property
    def _class_names(self):
        return {(p, n, scope) for p in (None, *self.parts) for n, scope, *_ in self._rules(p)}

    def measuring(self, state, part, settings):
        secret, lasting, totals = state
        rule = self.keys["protocols"][part].get("accept", "0")
        for drawn, chance in self.draws(dict(lasting), part, "measurement", settings):
            known = self.visible(dict(lasting), part) | dict(settings) | drawn
            added = defaultdict(float, totals)
            for name in sorted(known.keys() & compiled(rule).co_names):
                added[part, name] += known[name]
            seen = tuple(known[name] for name in self.shown(part, ["measurement"]))
            yield (settings, seen), (secret, lasting, tuple(added.items())), chance

    def verdicts(self, state, n):
        for part, repeats in self.parts.items():
            if rule := self.keys["protocols"][part].get("accept"):
                means = {name: x / n / repeats for (own, name), x in state[2] if own == part}
                yield part, bool(eval(compiled(rule), {}, Names(means)))

    def closing(self, state, n):
        protocols = self.keys["protocols"]
        seen = [
            x
            for part, x in self.verdicts(state, n)
            if "accept" in protocols[part].get("reveal", ())
        ]
        yield tuple(seen), state, 1.0


def split(states, step):
    """The states after a step, by what it shows."""
    found = defaultdict(lambda: defaultdict(float))
    for state, chance in states.items():
        for seen, after, p in step(state):
            found[seen][after] += chance * p
    return found


def by_secret(states):
    found = defaultdict(float)
    for (secret, *_), chance in states.items():
        found[secret] += chance
    return found


def certainty(states):
    chances = list(by_secret(states).values())
    return sum(p * math.log(p / sum(chances)) for p in chances)


class Inspection:
    """Every history, with the states behind it in the belief and in some other worlds."""

    def __init__(self, keys, protocol, secret, n, items=1, lookahead=False, hoax=None):
        self.keys, self.n, self.lookahead = keys, n, lookahead
        self.belief = World(keys, protocol, secret, believed=True)
        self.worlds = [self.belief, World(keys, protocol, secret)]
        self.worlds += [World(keys, protocol, secret, changes=hoax)] if hoax else []
        rounds = [part for part, k in self.belief.parts.items() for _ in range(k)] * n
        self.ends = {}
        start = [{(None, (), ()): 1.0} for _ in self.worlds]
        self._walk((), start, ["class", *["item", *rounds, "end"] * items])

    def _step(self, world, step, settings):
        if step in ("class", "item"):
            return lambda state: world.opening(state, step)
        if step == "end":
            return lambda state: world.closing(state, self.n)
        return lambda state: world.measuring(state, step, settings)

    def _options(self, step):
        choices = self.keys["protocols"].get(step, {}).get("choices", {})
        return [tuple(zip(choices, x, strict=True)) for x in product(*choices.values())]

    def _worth(self, states, steps, settings):
        after = split(states, self._step(self.belief, steps[0], settings)).values()
        if not self.lookahead or steps[1] == "end":
            return sum(map(certainty, after))
        return sum(
            max(self._worth(x, steps[1:], s) for s in self._options(steps[1])) for x in after
        )

    def _walk(self, history, states, steps):
        if not steps:
            self.ends[history] = states
            return
        settings, *others = options = self._options(steps[0])
        if others and (mass := sum(states[0].values())):
            worth = [self._worth(states[0], steps, option) / mass for option in options]
            settings = next(
                x for x, w in zip(options, worth, strict=True) if w >= max(worth) - 1e-12
            )
        after = [
            split(x, self._step(w, steps[0], settings))
            for w, x in zip(self.worlds, states, strict=True)
        ]
        for seen in dict.fromkeys(key for own in after for key in own):
            self._walk((*history, seen), [own[seen] for own in after], steps[1:])

    def joint(self, world):
        """[values, histories]"""
        chances = [[by_secret(own) for own in states] for states in self.ends.values()]
        values = sorted({value for each in chances for own in each for value in own})
        return np.array([[each[world][value] for each in chances] for value in values])

    def terms(self):
        q, p = self.joint(0), self.joint(1)
        (ps, po), (qs, qo) = ((x.sum(1, keepdims=True), x.sum(0, keepdims=True)) for x in (p, q))
        return {
            "total": mean_log(p, share(q, qo), qs),
            "natural": mean_log(p, p, ps * po),
            "corrective": mean_log(po, po, qo),
            "mismatch": mean_log(p, share(p, ps), share(q, qs)),
        }

    def soundness(self, false_alarm):
        def passing(place):
            states = (pair for own in self.ends.values() for pair in own[place].items())
            world = self.worlds[place]
            return sum(p for x, p in states if all(v for _, v in world.verdicts(x, self.n)))

        found = {
            "best_detection": neyman_pearson(*(self.joint(w).sum(0) for w in (1, 2)), false_alarm)
        }
        if any("accept" in self.keys["protocols"][part] for part in self.belief.parts):
            found |= {"completeness": passing(1), "detection": 1 - passing(2)}
        return found


def generated(seed, kinds):
    """The keys of a study whose protocol "p" has these kinds of stage."""
    rng = np.random.default_rng([seed, *map(KINDS.index, kinds)])
    constants = {}

    def chances(*shape):
        return (0.8 * rng.dirichlet(np.ones(shape[-1]), shape[:-1]) + 0.2 / shape[-1]).tolist()

    def table(size):
        constants[name := f"t{len(constants)}"] = rng.uniform(0.05, 0.95, size).round(3).tolist()
        return name

    def key():
        scope = pick(rng, ["class", "item", "measurement"])
        wrong = {"assumed_scope": pick(rng, ["item", "measurement"])} if rng.random() < 0.25 else {}
        truth = chances(2)
        prior = truth if rng.random() < 0.6 else chances(2)
        return {"values": [0, 1], "truth": truth, "prior": prior, "scope": scope, **wrong}

    def protocol(own):
        found, index, size, outputs = {}, "s", 3, {}

        def using(name, count):
            nonlocal index, size
            index, size = f"{count} * ({index}) + {name}", size * count

        if "choices" in own:
            found["choices"] = (
                {"a": [0, 1, 2]} if rng.random() < 0.7 else {"a": [1, 0], "b": [0, 1]}
            )
            for name, values in found["choices"].items():
                using(name, len(values))
        if "once" in own:
            scope = pick(rng, ["class", "item"])
            source = "c" if scope == "class" else "s"
            outputs["r"] = {"value": f"binomial(2, {table(3)}[{source}])", "scope": scope}
            if rng.random() < 0.5:
                using("r", 3)
        if has_shared_key and rng.random() < 0.8:
            using("m", 2)
        elif rng.random() < 0.4:
            found["variables"] = {"k": key()}
            using("k", 2)
        outputs["h"] = f"binomial(2, {table(size)}[{index}])"
        if rng.random() < 0.3:
            found["assumed"] = {"h": f"binomial(2, {table(size)}[{index}])"}
        lights = ["h > 0", f"bernoulli({table(3)}[h])", f"bernoulli({table(3)}[s])"]
        outputs["o"] = pick(rng, lights + ["h >= r"] * 2 * ("r" in outputs))
        reveal = [pick(rng, ["o", "o", "h"]), *["r"] * ("r" in outputs and rng.random() < 0.4)]
        rules = [f"{reveal[0]} > 0.4"]
        if "verdict" in own:
            rules += ["h < 1.1", "h < 1.1", "o > 0.4", "h - o > 0.3"]
            rules += ["abs(h - r) < 0.6"] * 2 * ("r" in outputs)
            reveal = ["accept", *reveal[rng.random() < (0.1 if "choices" in own else 0.5) :]]
        if "verdict" in own or rng.random() < 0.7:
            found["accept"] = pick(rng, rules)
        return found | {"outputs": outputs, "reveal": reveal}

    has_shared_key = rng.random() < 0.3
    constants |= {"ps": chances(2, 3), "qs": chances(2, 3)}
    variables = {
        "c": {"values": [0, 1], "truth": chances(2), "prior": chances(2), "scope": "class"},
        "s": {"values": [0, 1, 2], "truth": "ps[c]", "prior": pick(rng, ["ps[c]", "qs[c]"])},
        **({"m": key()} if has_shared_key else {}),
    }
    protocols = {"p": protocol(kinds)}
    if "combine" in kinds:
        parts = {"x": protocols["p"], "y": protocol([k for k in kinds if rng.random() < 0.3])}
        counts = pick(rng, [(1, 1), (1, 2), (2, 1), (2, 1)])
        protocols = parts | {
            "p": {"combine": dict(zip(pick(rng, ["xy", "yx"]), counts, strict=True))}
        }
    return {
        "unit": "nats",
        "constants": constants,
        "variables": variables,
        "secrets": {"secret": pick(rng, ["s", "s", "c", "s + c"])},
        "hoaxes": {"hoax": {"s": chances(3)}},
        "protocols": protocols,
    }


def brute(keys, n, items=1, **more):
    return Inspection(keys, "p", keys["secrets"]["secret"], n, items, **more)
