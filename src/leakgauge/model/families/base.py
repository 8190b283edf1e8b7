"""What a distribution family provides.

Readings and arguments broadcast against each other. Their last axis runs along the output's
vector, and has length 1 for a scalar.
"""

from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from leakgauge.model.families.domains import Domain
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values

Arguments: TypeAlias = tuple[Values, ...]
"""Numbers; only a plain expression's can be labels."""
FAMILIES: dict[str, "Family"] = {}
SELDOM = 0.02
"""An event with a lower chance than this is rare."""
MOMENT_DEPTH = 22.0
"""A mean of a power of the reading may lose a share exp(-depth) of itself."""


def is_count(x: Values) -> Mask:
    return (x >= 0) & np.equal(x, np.rint(x))


def if_seldom(
    chance: Floats, reading: Values | float, otherwise: Floats | float = np.nan
) -> Floats:
    return np.where((chance > 0) & (chance < SELDOM), reading, otherwise)


def pick_evenly(rng: Rng, options: Mask) -> Ints:
    """For each row of a mask, one of its columns that are set."""
    return np.asarray((options * (1 + rng.random(options.shape))).argmax(axis=1))


class Sensitivity(NamedTuple):
    """How readings tell of an argument: their log mass's slope in it, and that slope's variance."""

    score: Floats
    information: Floats
    is_exact: bool = True


class Family:
    """A subclass with a `name` registers itself."""

    name: ClassVar[str] = ""
    parameters: ClassVar[dict[str, Domain]]
    discrete: ClassVar[bool] = True
    non_negative: ClassVar[bool] = False
    unbounded: ClassVar[bool] = False
    """Whether readings have no upper limit."""
    has_ends: ClassVar[bool] = False
    """Whether a density rules some readings out."""
    is_flat: ClassVar[bool] = False
    """Whether it is constant between its `corners`, and jumps there."""
    is_curved: ClassVar[bool] = False
    """Whether the ratio of two of its densities may peak between quadrature's nodes."""
    has_heavy_tail: ClassVar[bool] = False
    """Then it gives `moment_depth`."""
    tail_power: ClassVar[int] = 0
    """Far out, its logarithm falls as this power of the reading; 0 for more slowly than any."""
    is_steered: ClassVar[bool] = False
    """Whether its `from_normal` is about as quick as a draw, and its `smoothness` is the sd."""
    reach: ClassVar[float] = np.inf
    """The largest number that `from_normal` can take."""
    for_outputs: ClassVar[bool] = True
    for_variables: ClassVar[bool] = True
    probabilities: ClassVar[str | None] = None
    """The argument that is one vector of probabilities, taken whole."""
    common: ClassVar[tuple[str, ...] | None] = None
    """The arguments that all states must share for the sum of readings to be sufficient.

    None where the sum never is. A family that sets this gives `summed` and the linear form.
    """

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls()

    def for_variable(self) -> "Family":
        """As a truth or prior, which may allow more arguments than a reading does."""
        return self

    def has_width(self, args: Arguments) -> Mask:
        """Where two arguments are the ends of a density: whether they are in order."""
        return np.ones((1, 1), bool)

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        """The log mass or density of each entry."""
        raise NotImplementedError

    def log_joint(self, x: Values, args: Arguments) -> Floats:
        """The log mass or density of the whole reading."""
        terms = self.log_mass(x, args)
        return terms[..., 0] if terms.shape[-1] == 1 else terms.sum(axis=-1)

    def log_likelihood(self, x: Values, args: Arguments) -> Floats:
        """The same but for a term in the reading alone, if that is quicker."""
        return self.log_joint(x, args)

    def log_guide(self, x: Values, args: Arguments) -> Floats:
        """For a flat family: a smooth stand-in for `log_joint`, up which a search can climb."""
        raise NotImplementedError

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        """By the place of each argument that can change smoothly. They speed integrals up."""
        return {}

    def bhattacharyya(self, args: Arguments, others: Arguments) -> Floats | None:
        """The distance between two laws of each entry, if it has a closed form."""
        return None

    def draw(self, rng: Rng, args: Arguments) -> Values:
        """One reading for each row of the arguments, which have equal shapes."""
        raise NotImplementedError

    def rare_readings(self, args: Arguments) -> Floats:
        """[alternatives, states, entries]: readings that draws might miss, or NaN for none."""
        return np.full((1, 1, 1), np.nan)

    def rare_events(self, args: Arguments) -> int:
        """The most rare readings that any state has."""
        rare = self.rare_readings(tuple(np.broadcast_arrays(*args)))
        return int(np.count_nonzero(~np.isnan(rare), axis=(0, 2)).max())

    def tilt(self, rng: Rng, x: Values, args: Arguments, tilted: Mask) -> tuple[Values, Floats]:
        """Put one rare reading, picked evenly, into each `tilted` row of the draws x.

        Also gives how much likelier each row is when drawn in that way.
        """
        rare = self.rare_readings(args)
        rare = np.broadcast_to(rare, (len(rare), *x.shape))
        counts = np.count_nonzero(~np.isnan(rare), axis=(0, 2))
        rows, x = np.flatnonzero(tilted & (counts > 0)), x.copy()
        options = ~np.isnan(rare[:, rows]).swapaxes(0, 1).reshape(len(rows), rare[:, 0].size)
        alternatives, entries = np.divmod(pick_evenly(rng, options), x.shape[1])
        x[rows, entries] = rare[alternatives, rows, entries]
        rows, entries = np.nonzero((x == rare).any(axis=0))
        own = (a[rows] if self.probabilities else a[rows, entries, None] for a in args)
        logs = self.log_mass(x[rows, entries, None], tuple(own))[:, 0]
        return x, np.where(counts > 0, np.bincount(rows, np.exp(-logs), len(x)) / counts, 1.0)

    def shifted(self, args: Arguments, sds: float) -> Arguments | None:
        """Arguments that move each entry by about so many standard deviations, if any can."""
        return None

    def ends(self, rng: Rng, args: Arguments, high: Floats, depth: float) -> Values:
        """For each row, a reading in which an entry is at its top with the chance `high`.

        The others are at their bottom. Choices among outcomes are made evenly.
        """
        if self.probabilities:
            possible = args[-1] > 0
            return self.draw(rng, (*args[:-1], possible / possible.sum(axis=1, keepdims=True)))
        bottom, top = self.window(depth, args)
        ends = np.where(rng.random(args[0].shape) < high[:, None], top, bottom)
        return np.ceil(ends) if self.discrete else ends

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        """Limits with at most exp(-depth) of the mass beyond each."""
        raise NotImplementedError

    def smoothness(self, args: Arguments) -> Floats:
        """The distance over which the mass changes smoothly; 0 where every value must be summed."""
        return np.zeros(1)

    def centre(self, args: Arguments) -> Floats:
        """A typical reading."""
        return args[0]

    def blur(self, args: Arguments) -> float:
        """The gap between floating-point numbers near a continuous reading, over its noise."""
        return float((np.spacing(np.abs(self.centre(args))) / self.smoothness(args)).max())

    def panel_edges(self, depth: float, args: Arguments) -> Floats | None:
        """For a density that no even lattice suits: points between which it is smooth in every
        state, across its `window`. Each argument has one number for each state."""
        return None

    def tail_orders(self, args: Arguments) -> tuple[Arguments, ...]:
        """For the low and the high tail, keys that sort states from light to heavy. The density's
        ratio between two states is bounded there only if all their keys are equal."""
        return ()

    def moment_depth(self, power: float, args: Arguments) -> float:
        """For a heavy tail: the depth down to which a mean of this power of the reading must go."""
        return 0.0

    def corners(self, args: Arguments) -> Floats:
        """Where a density has a kink, or the first values past the ends of a mass."""
        return np.array([-1.0] if self.non_negative else [])

    def cdf(self, x: Floats, args: Arguments) -> Floats:
        """Needed for continuous variables, to say how much mass their values cut off."""
        raise NotImplementedError

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        """For a density: the standard Normal number with as much mass below it as x has."""
        raise NotImplementedError

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        raise NotImplementedError

    def log_density(self, x: Floats, args: Arguments) -> Floats:
        """The `log_mass` of a density, which must now integrate to 1."""
        return self.log_mass(x, args)

    def log_between(self, low: Floats, high: Floats, args: Arguments) -> Floats:
        """For a hidden output: the log chance of a number from `low` to just below `high`."""
        raise NotImplementedError

    def summed(self, n: int | Floats, args: Arguments) -> tuple["Family", Arguments]:
        """The distribution of the sum of n readings."""
        raise NotImplementedError

    def scatter_divergence(self, true: Arguments, assumed: Arguments) -> float | None:
        """KL between two worlds of each further reading given the sum, from the `common` arguments.

        None where it is no constant, so that the sum loses something.
        """
        return 0.0 if all(np.all(a == b) for a, b in zip(true, assumed, strict=True)) else None

    # The linear form: for the sum x of n readings, log f(x | args) - log f(x | reference)
    # is features(x) @ slopes - n * offset. A slope of -inf forbids a positive feature.

    def reference(self, args: Arguments) -> Arguments:
        """Typical arguments, under which no reading is impossible."""
        means = (arg.mean(axis=0, keepdims=True) for arg in args)
        return tuple(np.where(mean > 0, mean, 1.0) for mean in means)

    def features(self, x: Floats, n: int, reference: Arguments) -> Floats:
        return x

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        """The slopes [states, features] and the offsets [states]."""
        raise NotImplementedError
