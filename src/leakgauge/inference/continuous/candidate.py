"""Whether a scenario has continuous variables. Most have none, and never import the rest."""

from dataclasses import dataclass

from leakgauge.inference.backend import Backend, Compiler, Solver
from leakgauge.inference.estimate import Refusal
from leakgauge.model.scenario import Scenario


@dataclass(frozen=True)
class Continuous:
    solve: Solver

    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        if not scenario.continuous or scenario.is_staged:
            return Refusal("")
        if scenario.by_bin:
            name = scenario.continuous[0]
            return Refusal(f"{name} is continuous. To go bin by bin, give it 'cells'.")
        return 0.0

    def compile(self, scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.continuous.backend import ContinuousBackend

        return ContinuousBackend.of(scenario, others, self.solve)


@dataclass(frozen=True)
class StagesOnNodes:
    solve: Solver

    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        is_ours = scenario.continuous and scenario.is_staged and not scenario.by_bin
        return 0.0 if is_ours else Refusal("")

    def compile(self, scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.continuous.on_nodes import OnNodes

        return OnNodes.of(scenario, others, self.solve)
