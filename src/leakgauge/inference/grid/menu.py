"""All that one step of an inspection can show, at each setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Alphabet
from leakgauge.inference.grid.nodes import Resolution, too_many
from leakgauge.inference.grid.spaces import digits_of
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import TRUTH
from leakgauge.model.stages import Stage
from leakgauge.numerics import Floats, Ints, Mask, Values, locate, ranges


@dataclass(frozen=True)
class Settings:
    """The values of those that are picked before a step. The first name changes slowest."""

    values: Mapping[str, Values]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values.values()))

    def places(self, picks: Ints) -> dict[str, Ints]:
        """Where each name's value stands among its own, in these combinations."""
        sizes = [len(values) for values in self.values.values()]
        return dict(zip(self.values, digits_of(picks, sizes), strict=True))

    def readings(self, picks: Ints) -> Readings:
        return {name: self.values[name][x, None] for name, x in self.places(picks).items()}


@dataclass(frozen=True, eq=False)
class Menu:
    """For each factor of the step, by its place: its alphabet, and the letter that it shows in each
    of the joint readings [settings, readings]. Rows are filled up where `is_real` is not set."""

    compiled: Compiled
    alphabets: Mapping[int, Alphabet]
    letters: Mapping[int, Ints]
    is_real: Mask

    @staticmethod
    def of(compiled: Compiled, stage: Stage, settings: Settings, resolution: Resolution) -> "Menu":
        factors = ((place, f) for place, f in enumerate(compiled.factors) if f.stage == stage)
        alphabets = {place: factor.letters(resolution) for place, factor in factors}
        letters, is_real = dict[int, Ints](), np.ones((settings.size, 1), bool)
        for place, alphabet in alphabets.items():
            own = _by_setting(alphabet, settings)
            if (size := is_real.size * own.shape[1]) > limits.CHANNEL_CELLS:
                raise too_many(math.log10(size), "outcomes in each measurement")
            letters = {key: x.repeat(own.shape[1], axis=1) for key, x in letters.items()}
            letters[place] = np.tile(own, is_real.shape[1])
            is_real = is_real.repeat(own.shape[1], axis=1) & (letters[place] >= 0)
        return Menu(compiled, alphabets, letters, is_real)

    @property
    def refinable(self) -> bool:
        return any(alphabet.refinable for alphabet in self.alphabets.values())

    def readings(self, picks: Ints, joint: Ints) -> tuple[Readings, Floats]:
        """And the log of their weights in a sum. The likelihood has the settings as random."""
        found, logs = dict[str, Values](), np.full(len(picks), math.log(len(self.is_real)))
        for place, alphabet in self.alphabets.items():
            letters = self.letters[place][picks, joint]
            found |= {name: x[letters] for name, x in alphabet.readings.items()}
            logs += alphabet.log_width_of_each[letters]
        return found, logs

    @cached_property
    def chances(self) -> Floats:
        """[kernels, settings, readings], in the first world."""
        kernels = self.compiled.populations[TRUTH].kernels
        if (size := kernels * self.is_real.size) > limits.CHANNEL_CELLS:
            raise too_many(math.log10(size), "chances of a reading in a state and at a setting")
        logs = np.where(self.is_real, 0.0, -np.inf) + np.zeros((kernels, 1, 1))
        for place, alphabet in self.alphabets.items():
            logs += alphabet.logs[TRUTH][self.compiled.inputs[TRUTH][place]][:, self.letters[place]]
        chances = np.exp(logs, where=logs > -150, out=np.zeros(logs.shape))  # denormals are slow
        return np.asarray(chances / chances.sum(axis=2, keepdims=True))


def _by_setting(alphabet: Alphabet, settings: Settings) -> Ints:
    """[settings, letters]: those that can come with each, and then -1."""
    key, wanted = np.zeros(alphabet.size, int), np.zeros(settings.size, int)
    for name, places in settings.places(np.arange(settings.size)).items():
        if name in alphabet.readings:
            values = settings.values[name]
            key = key * len(values) + locate(values, alphabet.readings[name][:, 0])
            wanted = wanted * len(values) + places
    counts = np.bincount(key)
    table = np.full((len(counts), counts.max()), -1)
    table[ranges(counts)] = np.argsort(key, kind="stable")
    return table[wanted]
