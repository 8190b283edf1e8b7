"""Whether a scenario has continuous variables. Most have none, and never import the rest."""

from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.estimate import Refusal
from leakgauge.model.scenario import Scenario


class Continuous:
    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        if not scenario.continuous:
            return Refusal("")
        if scenario.by_bin:
            name = scenario.continuous[0]
            return Refusal(f"{name} is continuous. To go bin by bin, give it 'cells'.")
        return 0.0

    @staticmethod
    def compile(scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.continuous.backend import ContinuousBackend

        return ContinuousBackend.of(scenario, others)
