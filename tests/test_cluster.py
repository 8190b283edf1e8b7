"""Other processes do the work, on loopback, and give the same digits."""

import multiprocessing
import os
import signal
import socket
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster
from studies import FORMAT1, stored, study_of

import leakgauge as lg


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running.scheduler_address


def everything(**options):
    spectrum = stored("spectrum")
    results = (
        lg.assess(spectrum, secret="line", tolerance=0.01, **options),
        lg.assess(stored("template"), measurements=1, **options),
        lg.simulate(stored("counts"), cases=3000, measurements=3, **options),
        lg.sweep(stored("barrier"), vary={"threshold": [20, 30, 40]}, **options),
    )
    return [result.to_json() for result in results]


def test_threads_processes_and_a_cluster_give_the_same_digits(cluster):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        alone = everything(jobs=1)
        for options in ({"jobs": 2}, {"executor": pool}, {"executor": cluster}):
            assert everything(**options) == alone, options


def test_a_worker_killed_in_mid_run_changes_nothing(cluster, tmp_path):
    here, marker = os.getpid(), tmp_path / "killed"

    def rate(gain):
        if os.getpid() != here and np.max(gain) == 6 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return gain

    study = study_of("poisson(rate(gain) * s)", constants={"gain": 1}, functions={"rate": rate})
    options = {"vary": {"gain": range(1, 13)}, "method": "monte-carlo"}
    survived = lg.sweep(study, executor=cluster, **options)
    assert marker.exists()
    assert survived.to_json() == lg.sweep(study, **options).to_json()


def test_a_scheduler_that_does_not_answer_is_a_clear_error(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = command("assess", FORMAT1 / "spectrum.toml", "--scheduler", address)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "no Dask scheduler answers" in done.err
