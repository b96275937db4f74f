import os

import pytest

from dosevox.core import memory, parallel
from dosevox.core.parallel import worker_count
from dosevox.study.execution.workers import for_each_patient


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_a_containers_memory_limit_counts(tmp_path, line, file):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "12345\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert memory.available_bytes(tmp_path) == 12345


def test_a_batch_jobs_grant_counts(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "3")
    assert worker_count(None) == 1
    assert memory.available_bytes() == 3 * 2**20


def test_scarce_memory_means_fewer_workers_unless_the_user_chose(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setattr(parallel, "available_bytes", lambda: 4 * 2**30)
    assert worker_count(None, 2**30) == 3
    assert worker_count(None, 2**40) == 1
    assert worker_count(None, 2**10) == 16
    assert worker_count(8, 2**30) == 8


def test_long_work_moves_to_processes_and_keeps_its_order(monkeypatch):
    patients = {f"p{n}": n for n in range(8)}

    def run():
        found = for_each_patient(lambda n: (n, os.getpid()), patients, "", n_jobs=2)
        assert {patient: n for patient, (n, _) in found.items()} == patients
        return {pid for _, pid in found.values()}

    assert run() == {os.getpid()}
    monkeypatch.setattr(parallel, "_WORTH_PROCESSES_S", -1)
    assert run() > {os.getpid()}
