"""The exact method, against qif and against itself. Arguments pick benchmarks by name."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import qif
from harness import COMMAND, STUDIES, in_fresh_process, report, timed
from scipy import stats

import leakgauge as lg
from leakgauge.measures.x_log_x import has_quick_log

COUNTS = lg.load(STUDIES / "counts.toml")


def three_measurements():
    rates = np.arange(1, 101)
    truth = stats.norm.pdf(rates, 40, 7)
    channel = stats.poisson.pmf(np.arange(150), rates[:, None])
    channel = np.asfortranarray(channel / channel.sum(axis=1, keepdims=True))

    def peer():
        repeated = qif.channel.compose.repeated_independent(channel, 3)
        return qif.measure.shannon.add_leakage(truth / truth.sum(), repeated)

    (theirs, value) = timed(peer, 1)
    (ours, result) = timed(lambda: lg.assess(COUNTS, measurements=3), 20)
    assert abs(result.rows[0].natural - value) < 1e-6
    report(
        "counts, 3 measurements: times faster than qif",
        theirs / ours,
        1000,
        detail=f"{theirs:.1f} s, {ours * 1e3:.1f} ms",
    )


def dense_channel():
    rng = np.random.default_rng(0)
    channel, truth = rng.random((4000, 4000)).T, rng.dirichlet(np.ones(4000))
    channel /= channel.sum(axis=1, keepdims=True)
    theirs, value = timed(lambda: qif.measure.shannon.add_leakage(truth, channel), 5)
    ours, row = timed(lambda: lg.learning(channel, truth), 10)
    assert abs(row.natural - value) < 1e-9
    report(
        f"4000 x 4000, {'with' if has_quick_log() else 'no'} AVX-512: times faster than qif",
        theirs / ours,
        4,
        detail=f"{theirs * 1e3:.0f} ms, {ours * 1e3:.0f} ms",
    )
    tracemalloc.start()
    lg.learning(channel, truth)
    report("  MB beyond the input", tracemalloc.get_traced_memory()[1] / 1e6, at_most=50)
    tracemalloc.stop()


def dense_channel_without_avx512():
    """NumPy reads the variable when it is imported. Its names for the features vary by version."""
    if has_quick_log():
        found = np.show_config("dicts")["SIMD Extensions"]["found"]
        wide = " ".join(name for name in found if name.startswith(("X86_V4", "AVX512")))
        without = {**os.environ, "NPY_DISABLE_CPU_FEATURES": wide}
        subprocess.run([sys.executable, __file__, "dense_channel"], env=without, check=True)


def repeated_readings():
    """The corners of the best guess, which two readings have along a line."""
    bit = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")
    protocols = {"p": lg.Protocol(outputs={"y": "laplace(x, 2)"})}
    study = lg.Study(variables={"x": bit}, protocols=protocols, unit="nats")
    one, _ = timed(lambda: lg.bounds(study, measurements=1))
    two, result = timed(lambda: lg.bounds(study, measurements=2))
    assert abs(result.rows[0].min_entropy_leakage - np.log(2 - 1.25 * np.exp(-0.5))) < 2e-7
    report(
        "bounds: time for two Laplace readings over one",
        two / one,
        detail=f"{one * 1e3:.0f} ms, {two * 1e3:.0f} ms",
    )


def many_measurements():
    few, many = (timed(lambda n=n: lg.assess(COUNTS, measurements=n), 5)[0] for n in (100, 10_000))
    report(
        "counts: time for 10,000 measurements over 100",
        many / few,
        at_most=25,
        detail=f"{few * 1e3:.0f} ms, {many * 1e3:.0f} ms",
    )


def start_up():
    commands = (
        [COMMAND, "assess", STUDIES / "counts.toml", "--measurements", "1"],
        [sys.executable, "-c", "import scipy.special"],
    )
    runs = [
        [
            timed(lambda c=c: subprocess.run(c, check=True, capture_output=True), 1)[0]
            for c in commands
        ]
        for _ in range(11)
    ]
    ours, baseline = np.median(runs, axis=0)
    report(
        "the whole command over importing scipy.special",
        ours / baseline,
        at_most=2.5,
        detail=f"{ours:.2f} s, {baseline:.2f} s",
    )


def memory():
    seconds, peak = in_fresh_process(
        f"lg.assess({str(STUDIES / 'keyed.toml')!r}, protocol='fresh_key', measurements=3, "
        "method='exact')"
    )
    report(
        "keyed, 3 fresh keys, summed exactly: peak MB",
        peak,
        at_most=1000,
        detail=f"{seconds:.1f} s",
    )


if __name__ == "__main__":
    every = (dense_channel, dense_channel_without_avx512, repeated_readings, many_measurements)
    every += (start_up, memory, three_measurements)
    for benchmark in [globals()[name] for name in sys.argv[1:]] or every:
        benchmark()
