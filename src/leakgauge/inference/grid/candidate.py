"""Whether the inspector picks settings. Most do not, and never import the rest."""

from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.backend import states_in
from leakgauge.model.scenario import Scenario


class Adaptive:
    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        if not scenario.chooser:
            return Refusal("")
        own = states_in(scenario.chooser)
        return own if isinstance(own, Refusal) else states_in(scenario)

    @staticmethod
    def compile(scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.grid.adaptive import AdaptiveBackend

        return AdaptiveBackend.compile(scenario, others)
