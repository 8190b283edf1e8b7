"""Whether a scenario has stages. Most have none, and never import the rest."""

from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.estimate import Refusal
from leakgauge.model.scenario import Scenario


class Staged:
    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        return -1.0 if scenario.is_staged or scenario.integrated else Refusal("")

    @staticmethod
    def compile(scenario: Scenario, others: Compiler) -> Backend:
        from leakgauge.inference.staged.backend import StagedBackend

        return StagedBackend.of(scenario, others)
