"""Other processes do the work, on loopback, and give the same digits."""

import json
import multiprocessing
import os
import signal
import socket
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock

import dask
import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster
from studies import EXAMPLES, FORMAT1, PATTERNS, stored, study_of

import leakgauge as lg
from leakgauge.analysis.trials import _numbers
from leakgauge.caller import option, speaking_in_flags
from leakgauge.parallel.remote import Borrowed, _Cluster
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
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})  # of one restarting
    with patient, LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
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


def entrywise(**options):
    study = lg.load(PATTERNS / "bin_keys.toml")
    return lg.assess(study, protocol="redrawn", measurements=1, tolerance=0.02, **options)


def continuous(**options):
    return lg.assess(EXAMPLES / "eight_unknowns.toml", secret="all", tolerance=0.1, **options)


def staged(**options):
    protocol = {"choices": {"cut": [3, 6, 9]}, "reveal": "green"}
    outputs = {"x": "poisson(s)", "green": "x < cut"}
    study = study_of(outputs, range(1, 13), protocol=protocol)
    return lg.assess(study, measurements=6, method="monte-carlo", tolerance=0.01, **options)


@pytest.fixture
def losing_a_worker(cluster, monkeypatch):
    """The cluster's address. The worker that is sent the next task dies before it can answer."""
    submit, sent = _Cluster.submit, []

    def submit_and_kill(remote, *task):
        if sent:
            return submit(remote, *task)
        (process,) = remote.client.run(os.getpid, workers=[remote.dealt[0]]).values()
        os.kill(process, signal.SIGSTOP)
        sent.append(submit(remote, *task))
        time.sleep(0.1)
        os.kill(process, signal.SIGKILL)
        return sent[0]

    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
    monkeypatch.setattr(_Cluster, "submit", submit_and_kill)
    yield cluster
    assert sent


@pytest.mark.parametrize("ask", [entrywise, continuous, staged])
def test_each_backend_survives_a_killed_worker_with_the_same_digits(losing_a_worker, ask):
    assert ask(executor=losing_a_worker).to_json() == ask(jobs=1).to_json()


def test_searches_go_to_workers_whole_or_in_errands(losing_a_worker, tmp_path, monkeypatch):
    study = study_of(
        "bernoulli(a + b * s)",
        protocol={"accept": "x < 0.5"},
        hoaxes={"h": {"s": 2}},
        constants={"a": 0, "b": 0.2},
    )

    def kept(name, values, **options):
        vary, path = {"a": values, "b": {"from": 0.1, "to": 0.45}}, tmp_path / name
        lg.design(study, vary=vary, detection=0.6, false_alarm=0.3, output=path, **options)
        return json.loads(path.read_text())

    here = kept("here", [0.01, 0.05])
    monkeypatch.setattr("leakgauge.analysis.trials._numbers", on_client := Mock(wraps=_numbers))
    assert kept("whole", [0.01, 0.05], executor=losing_a_worker) == here
    assert on_client.call_count < 20 < len(here["trials"]) / 4
    first = kept("errands", [0.01], executor=losing_a_worker)["trials"]
    assert first[:-20] == here["trials"][: len(first) - 20]  # the last ones round the winner


def test_a_few_tasks_are_dealt_out_and_many_quick_ones_travel_together(cluster, monkeypatch):
    with Workers(1, cluster) as workers:
        workers._remote.client.wait_for_workers(2, timeout=60)
        assert len(dict(workers.map(lambda *_: (os.getpid(), time.sleep(0.2)), [], range(2)))) == 2
        monkeypatch.setattr(workers._remote, "submit", sent := Mock(wraps=workers._remote.submit))
        assert list(workers.map(pow, 1.001, range(2000))) == [1.001**k for k in range(2000)]
        assert sent.call_count < 100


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
