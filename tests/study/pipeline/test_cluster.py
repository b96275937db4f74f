"""A real scheduler and worker processes, on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import time

import pytest

import dosevox as dv

pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    def launch(*arguments):
        line = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        line += ["--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(line, stderr=subprocess.DEVNULL, cwd=tmp_path)

    file = tmp_path / "scheduler.json"
    processes = [launch("scheduler", "--port", "0", "--scheduler-file", file)]
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        processes += [launch("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def run_and_kill(start, copy, address, victim):
    shutil.rmtree(copy.results)
    run = start(copy.study, "--scheduler", address)
    while len(copy.entries("deformations")) < 5 and run.poll() is None:
        time.sleep(0.01)
    victim.kill()
    message = run.communicate(timeout=600)[1]
    assert "Traceback" not in message
    return run.returncode, message


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_although_a_worker_dies(copy, finished, cluster, start):
    address, (_, worker, _) = cluster
    status, message = run_and_kill(start, copy, address, worker)
    assert status == 0, message
    assert copy.numbers() == finished.numbers()


@pytest.mark.slow
def test_a_scheduler_that_dies_is_named_and_work_is_kept(copy, cluster, start):
    address, (scheduler, *_) = cluster
    status, message = run_and_kill(start, copy, address, scheduler)
    assert status != 0
    assert "scheduler" in message
    assert len(copy.entries("deformations")) >= 5


def test_a_scheduler_that_is_not_there(copy, monkeypatch):
    monkeypatch.setattr("dosevox.study.execution.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as reserved:  # Ours, and never listening.
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(dv.DosevoxError, match="No Dask scheduler answers"):
            copy.run(scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_tls_without_certificates_ends_in_words(copy, start):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        run = start(copy.study, "--scheduler", f"tls://127.0.0.1:{reserved.getsockname()[1]}")
        message = run.communicate(timeout=600)[1]
    assert run.returncode == 1
    assert "TLS variables" in message
    assert "Traceback" not in message


def test_a_cluster_without_workers_is_not_awaited_for_ever(copy, cluster, monkeypatch):
    monkeypatch.setattr("dosevox.study.execution.cluster.PATIENCE_SECONDS", 1)
    address, (_, *workers) = cluster
    for worker in workers:
        worker.kill()
    with pytest.raises(dv.DosevoxError, match="no worker"):
        copy.run(scheduler=address)


def test_workers_with_other_code_are_refused(copy, cluster, monkeypatch):
    monkeypatch.setattr("dosevox.study.execution.cluster.versions", lambda: {"numpy": "0"})
    with pytest.raises(dv.DosevoxError, match="another version of: numpy"):
        copy.run(scheduler=cluster[0])
