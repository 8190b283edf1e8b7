"""Generated studies with 2 to 4 entries, each written twice: with vectors, and with scalars."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import special

import leakgauge as lg

SCOPES = ("class", "item", "measurement")
OUTPUTS = {
    "bernoulli": {"y": "bernoulli(0.1 + 0.2 * b + 0.15 * k + 0.2 * w * g)"},
    "binomial": {"y": "binomial(2, 0.1 + 0.3 * b * w + 0.2 * k + 0.1 * g)"},
    "rare counts": {"y": "poisson(0.02 + 0.1 * b + 0.05 * k * w + 0.03 * g)"},
    "light": {"h": "poisson(1 + 2 * b + k + w * g)", "y": "h > 2"},
    "threshold": {"h": "normal(b * w + 0.5 * k + 0.3 * g, 0.8)", "y": "h > 0.7"},
    "two outputs": {
        "y": "bernoulli(0.2 + 0.5 * b * w)",
        "z": "bernoulli(0.2 + 0.3 * k + 0.2 * a * g)",
    },
    "noiseless": {"y": "(b + k + g) % 2"},
}
IN_CLOSED_FORM = {
    "light": {"y": "bernoulli(over_two(1 + 2 * b + k + w * g))"},
    "threshold": {"y": "bernoulli(ndtr((b * w + 0.5 * k + 0.3 * g - 0.7) / 0.8))"},
}
"""The scalar twin needs no hidden output."""
FUNCTIONS = {"over_two": lambda rate: special.pdtrc(2, rate), "ndtr": special.ndtr}
SECRETS = {
    "whole": ("b", lambda n: [f"b{i}" for i in range(n)]),
    "class": ("a", lambda n: [f"a{i}" for i in range(n)]),
    "entry": ("b[1]", lambda n: "b1"),
    "slice": ("b[:2]", lambda n: ["b0", "b1"]),
    "sum": ("sum(b)", lambda n: " + ".join(f"b{i}" for i in range(n))),
    "threshold": (
        "mean(a) > 0.4",
        lambda n: f"({' + '.join(f'a{i}' for i in range(n))}) / {n} > 0.4",
    ),
    "product": ("b[0] * (1 + a[-1])", lambda n: f"b0 * (1 + a{n - 1})"),
    "changed": ("a != b", lambda n: [f"a{i} != b{i}" for i in range(n)]),
    "shared": ("g", lambda n: "g"),
    "mixed": (["g", "b"], lambda n: ["g", *(f"b{i}" for i in range(n))]),
    "shifted": ("g + sum(b)", lambda n: " + ".join(["g", *(f"b{i}" for i in range(n))])),
}


@dataclass
class Twins:
    """a and b are the item's vectors, k is a key for each entry, and g is one for all."""

    seed: int

    def __post_init__(self):
        rng = np.random.default_rng([self.seed, 7])

        def pick(options):
            return list(options)[rng.integers(len(options))]

        self.output, self.secret = pick(OUTPUTS), pick(SECRETS)
        self.size, self.n, self.items = pick(
            [(2, 1, 1), (3, 1, 1), (4, 1, 1), (2, 2, 1), (3, 2, 1), (2, 1, 2), (2, 2, 2)]
        )
        if (
            self.output in ("rare counts", "binomial", "two outputs")
            and self.size * self.n * self.items > 4
        ):
            self.size, self.n = 2, self.n if self.items == 1 else 1
        if self.output == "rare counts":
            self.size, self.n, self.items = 2, 1, 1
        in_secret = self.secret in ("shared", "mixed", "shifted")
        self.scope_of_g = pick(SCOPES[:2] if in_secret else [*SCOPES, None, None])
        self.w = pick([[0.5] * self.size, rng.uniform(0.3, 1, self.size).round(2).tolist()])
        of_class = "bernoulli(0.2 + 0.3 * g)" if self.scope_of_g == "class" else "bernoulli(w / 2)"
        self.vectors = {
            "a": {
                "scope": pick(SCOPES[:2]),
                "truth": of_class,
                "prior": pick(["uniform()", [0.6, 0.4]]),
            },
            "b": pick(
                [
                    {"truth": "bernoulli(0.2 + 0.6 * a)", "prior": "bernoulli(0.4 + 0.1 * a)"},
                    {"truth": "a", "prior": "a"},
                    {"truth": "a", "prior": "weights(1 + 2 * (b == a))"},
                ]
            ),
            "k": {
                "scope": pick(SCOPES),
                "truth": [0.7, 0.3],
                "prior": pick([[0.7, 0.3], "uniform()"]),
            },
        }
        if rng.random() < 0.25:
            self.vectors["k"]["assumed_scope"] = pick(SCOPES)
        self.is_misjudged = rng.random() < 0.3
        shown = [name for name in OUTPUTS[self.output] if name != "h"]
        extra = pick([[], [], [], ["k"], ["g"] * bool(self.scope_of_g)])
        self.shown = shown + extra * (self.size * self.n * self.items <= 4 or extra == ["g"])
        self.hoax = pick(["1 - a", "where(i < 1, 1 - a, a)", "bernoulli(0.9 * w)", "1"])

    def __str__(self):
        return f"seed{self.seed}"

    @property
    def has_hidden(self):
        """Then the grid could only simulate the study with vectors."""
        return self.output in IN_CLOSED_FORM

    @property
    def counts(self):
        return {"measurements": self.n, "items": self.items}

    def _study(self, spell, names, secret, sized):
        """`spell(text, entry)` writes one entry of a text; `names` gives a name's spellings."""

        def table(texts):
            return {new: spell(text, i) for name, text in texts.items() for new, i in names(name)}

        variables = {}
        if self.scope_of_g:
            given = {"truth": [0.6, 0.4], "prior": "uniform()", "scope": self.scope_of_g}
            variables["g"] = lg.Variable(values=[0, 1], **given)
        for name, keys in self.vectors.items():
            for new, i in names(name):
                given = {
                    key: spell(x, i) if key in ("truth", "prior") else x for key, x in keys.items()
                }
                variables[new] = lg.Variable(values=[0, 1], **given, **sized)
        outputs = (OUTPUTS if sized else OUTPUTS | IN_CLOSED_FORM)[self.output]
        first = next(iter(outputs))
        assumed = {first: re.sub(r"\bb\b", "(0.8 * b)", outputs[first])}
        ys = [new for new, _ in names("y")]
        protocol = lg.Protocol(
            outputs=table(outputs),
            assumed=table(assumed) if self.is_misjudged and self.output != "noiseless" else {},
            reveal=[
                new
                for name in self.shown
                for new, _ in ([("g", 0)] if name == "g" else names(name))
            ],
            accept=f"{'sum(y)' if sized else ' + '.join(ys)} < {0.45 * self.size}",
        )
        return lg.Study(
            unit="nats",
            functions={} if sized else FUNCTIONS,
            constants={"w": self.w, "i": list(range(self.size))}
            | ({} if self.scope_of_g else {"g": 1}),
            variables=variables,
            secrets=secret,
            hoaxes={"fake": table({"b": self.hoax})},
            protocols={"p": protocol},
        )

    def with_vectors(self, secret=None):
        secrets = {"s": SECRETS[secret or self.secret][0]}
        return self._study(
            lambda x, _: x, lambda name: [(name, None)], secrets, {"size": self.size}
        )

    def with_scalars(self, secrets=None):
        def spell(text, i):
            if not isinstance(text, str):
                return text
            return re.sub(r"\b([wi])\b", rf"\1[{i}]", re.sub(r"\b([abkhyz])\b", rf"\g<1>{i}", text))

        def names(name):
            return [(f"{name}{i}", i) for i in range(self.size)]

        return self._study(spell, names, secrets or {"s": SECRETS[self.secret][1](self.size)}, {})
