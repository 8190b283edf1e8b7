"""Epsilon at a delta for 1,000 measurements, against dp_accounting at the same accuracy."""

from functools import partial

from dp_accounting.pld import privacy_loss_distribution as peer
from harness import report, timed

import leakgauge as lg
from leakgauge.analysis.evened import Channels
from leakgauge.analysis.privacy import Privacy
from leakgauge.analysis.request import opened
from leakgauge.model.scenario import Schedule

N, DELTA, PROMISED = 1000, 1e-6, 1e-4
STEPS = (2e-3, 1e-3, 7e-4, 5e-4, 3e-4, 2e-4, 1.4e-4, 1e-4, 7e-5, 5e-5, 2e-5)
CASES = {
    "normal": ({"x": "normal(s, 19)"}, peer.from_gaussian_mechanism, 19, {}),
    "laplace": ({"x": "laplace(s, 19)"}, peer.from_laplace_mechanism, 19, {}),
    "discrete_laplace": (
        {"x": "discrete_laplace(s, 1 / 19)"},
        peer.from_discrete_laplace_mechanism,
        1 / 19,
        {},
    ),
    "sampled normal": (
        {"k": "bernoulli(s / 100)", "x": "normal(k, 1)"},
        peer.from_gaussian_mechanism,
        1,
        {"sampling_prob": 0.01},
    ),
}


def epsilon_alone(study):
    """The seconds of all that `bounds` does for this field, with the compiling of its channel."""
    with opened(study, {"jobs": 1}, measurements=N, items=None) as request:
        scenario, backend = request.scenario("p"), request.backend("p")

        def work():
            ((_, part),) = Channels(scenario, backend, 0).parts
            return Privacy(DELTA).epsilon([(1, part.backend, Schedule(N))], request.effort)[0]

        return timed(work, 5)


def compare(name, outputs, make, noise, more):
    """The peer gets the coarsest step that errs no more than leakgauge does, or than it may."""

    def theirs(step):
        one = make(noise, value_discretization_interval=step, use_connect_dots=True, **more)
        return one.self_compose(N).get_epsilon_for_delta(DELTA)

    study = lg.Study(
        variables={"s": lg.Variable(values=[0, 1], truth="uniform()")},
        protocols={"p": lg.Protocol(outputs=outputs, reveal=["x"])},
    )
    true, (ours, value) = theirs(STEPS[-1]), epsilon_alone(study)
    whole, result = timed(lambda: lg.bounds(study, measurements=N, delta=DELTA, jobs=1), 1)
    assert abs(result.rows[0].epsilon - value) < 1e-12
    assert abs(value - true) < PROMISED
    for error, target in ((max(value - true, 1e-5), 1), (PROMISED, None)):
        step = next(step for step in STEPS if theirs(step) - true <= error)
        seconds, _ = timed(partial(theirs, step))
        report(
            f"{name}, to {error:.1e}: times faster than dp_accounting",
            seconds / ours,
            target,
            detail=f"{seconds * 1e3:.0f} ms at a step of {step:g}; {ours * 1e3:.0f} ms, and "
            f"{whole * 1e3:.0f} ms for all of bounds",
        )


if __name__ == "__main__":
    for name, case in CASES.items():
        compare(name, *case)
