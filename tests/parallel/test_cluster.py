"""Other processes do the work, on loopback, and give the same digits."""

import multiprocessing
import os
import signal
import socket
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster
from studies import FORMAT1, stored, study_of

import leakgauge as lg
from leakgauge.caller import option, speaking_in_flags
from leakgauge.parallel.remote import Borrowed
from leakgauge.parallel.workers import Workers

SETTINGS = {"vary": {"threshold": [24, 28]}}
LIGHT = {
    "protocol": "light",
    "measurements": 5,
    "detection": 0.5,
    "method": "monte-carlo",
    "tolerance": 0.03,
}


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
        lg.design(stored("barrier"), **SETTINGS, **LIGHT, **options),
        lg.barrier(stored("barrier"), **LIGHT, **options),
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


def swept(executor, study=None):
    study = study or study_of("poisson(a * s)", constants={"a": 1})
    return lg.sweep(study, vary={"a": [1, 2, 3]}, executor=executor, jobs=2)


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_that_is_shut_down_or_cannot_start_is_a_clear_error(kind):
    with kind(1, initializer=partial(int, "x")) as pool:
        for _ in range(2):  # it breaks under the first call, and refuses the second
            with pytest.raises(lg.InputError, match="executor: is closed, or its workers cannot"):
                swept(pool)
    (pool := kind(1)).shutdown()
    with pytest.raises(lg.InputError, match="after shutdown"):
        swept(pool)


def test_a_closed_dask_client_is_a_clear_error(cluster):
    def give_up():
        raise KilledWorker("task", SimpleNamespace(address="a worker"), 3)

    with Client(cluster, set_as_default=False) as client:
        executor = client.get_executor()
        assert swept(executor).to_json() == swept(None).to_json()
        with pytest.raises(lg.InputError, match="KilledWorker"):
            Borrowed(executor).submit(give_up).result()
    with pytest.raises(lg.InputError, match="executor: is closed"):
        swept(executor)


def test_a_function_that_workers_cannot_import_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook_cell", cell := ModuleType("notebook_cell"))
    exec("def f(s): return s", vars(cell))
    study = study_of("poisson(a * f(s))", constants={"a": 1}, functions={"f": cell.f})
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(lg.InputError, match="cannot load the study"),
    ):
        swept(pool, study)


def test_other_processes_give_advice_in_the_callers_words(cluster):
    for in_flags, wanted in ((True, "--bins 8"), (False, "bins=8")):
        with speaking_in_flags(in_flags), Workers(1, cluster) as workers:
            assert set(workers.map(option, "bins", [8] * 6)) == {wanted}
