"""Capacity against qif, and the work that a sweep saves."""

import numpy as np
import qif
from harness import STUDIES, report, timed

import leakgauge as lg


def capacity():
    channel = np.random.default_rng(0).random((200, 200))
    channel = np.asfortranarray(channel / channel.sum(axis=1, keepdims=True))
    study = lg.Study(
        constants={"channel": channel},
        variables={"s": lg.Variable(values={"rows": "channel"}, truth="uniform()")},
        protocols={"once": lg.Protocol(outputs={"o": "categorical(channel[s])"})},
    )
    ours, result = timed(lambda: lg.bounds(study))
    theirs, (value, _) = timed(lambda: qif.measure.shannon.add_capacity(channel, md=1e-7, mrd=0), 1)
    assert abs(result.rows[0].capacity - value) < 2e-7
    report(
        "capacity, 200 x 200: times faster than qif",
        theirs / ours,
        50,
        detail=f"{theirs:.1f} s, {ours * 1e3:.0f} ms for all of bounds",
    )


def untouched_protocol():
    study, values = lg.load(STUDIES / "barrier.toml"), range(20, 60)
    options = {"protocol": "miscalibrated", "measurements": 50, "jobs": 1}
    once, _ = timed(lambda: lg.assess(study, **options))
    swept, _ = timed(lambda: lg.sweep(study, vary={"threshold": values}, **options))
    report("40 points of an unused constant, over one assessment", swept / once, at_most=2)


if __name__ == "__main__":
    untouched_protocol()
    capacity()
