"""The one number by which protocols are ranked: the utility, or the only secret's leak."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from leakgauge.analysis.assumptions import fixed_keys
from leakgauge.analysis.request import Request
from leakgauge.analysis.terms import infinity_warnings, terms_of
from leakgauge.caller import option
from leakgauge.errors import InputError, listed
from leakgauge.inference import Backend, Estimate
from leakgauge.measures.leak import leak_of
from leakgauge.measures.learning import Term
from leakgauge.measures.utility import UNDEFINED, secrets_in_utility, utility_of
from leakgauge.model.scenario import Schedule

_MISLED = (
    "The inspector is misled, so the leak uses natural in place of a total that is below it. "
    "An inspector who mends their model may learn more than that."
)


def ranks_by_utility(request: Request, is_secret_named: bool) -> bool:
    is_chosen = is_secret_named and len(request.secrets) == 1
    return request.study.utility is not None and not is_chosen


@dataclass(frozen=True)
class Objective:
    request: Request
    by_utility: bool

    @classmethod
    def of(cls, request: Request, is_secret_named: bool) -> Self:
        by_utility = ranks_by_utility(request, is_secret_named)
        if not (by_utility or len(request.secrets) == 1):
            raise InputError(
                "secret",
                "the leak is one number, and there are several secrets: "
                f"{listed(request.secrets)}. "
                f"Choose one with {option('secret')}, or add a utility to the study.",
            )
        return cls(request, by_utility)

    @property
    def in_words(self) -> str:
        about = f"learning about {self.request.secrets[0]}, in {self.request.unit}"
        return f"The leak is {'the utility' if self.by_utility else about}."

    @property
    def label(self) -> str:
        own = f"leak of {self.request.secrets[0]} ({self.request.unit})"
        return "utility" if self.by_utility else own

    @property
    def secrets(self) -> list[str]:
        return secrets_in_utility(self.request.study) if self.by_utility else self.request.secrets

    def backend(self, protocol: str) -> Backend:
        self.request.check_one_secret(protocol, self.secrets)
        return self.request.backend(protocol, self.secrets)

    def after(self, backend: Backend, n: int) -> Estimate:
        """The leak, and the total that it would be if a misled inspector earned credit."""
        estimate = terms_of(backend, Schedule(n), self.request.effort)
        terms = estimate.mean.reshape(-1, len(Term))
        totals = Term.TOTAL.places(len(terms))
        leaks = [
            *map(leak_of, terms[:, Term.TOTAL], terms[:, Term.NATURAL], estimate.stderr[totals])
        ]
        places = np.array([leak.term.places(len(terms))[i] for i, leak in enumerate(leaks)])
        warnings = [w for total in estimate.mean[totals] for w in infinity_warnings(total)]
        if any(leak.is_misled for leak in leaks):
            warnings += [_MISLED, *fixed_keys(backend.scenario)]
        if self.by_utility:
            study = self.request.study
            found = [utility_of(study, backend.secrets, estimate, p) for p in (places, totals)]
            values, errors = np.transpose(found)
            warnings += [UNDEFINED] * math.isnan(values[0])
        else:
            both = [places[0], totals[0]]
            values, errors = (x[both] / self.request.nats for x in (estimate.mean, estimate.stderr))
        return Estimate(values, errors**2, estimate.method, (*estimate.warnings, *warnings))
