import os
import subprocess
import sys
import time
from contextlib import closing

import pytest

from dosevox import DosevoxError
from dosevox.core import memory, parallel, processes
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


def test_short_work_stays_in_this_process():
    found = for_each_patient(lambda n: (n, os.getpid()), {"a": 1, "b": 2, "c": 3}, "", n_jobs=2)
    assert found == {id: (n, os.getpid()) for n, id in enumerate("abc", start=1)}


def test_a_helper_joins_long_work_and_its_errors_come_through(monkeypatch):
    monkeypatch.setattr(processes, "_WORTH_HELPERS_S", -1)
    here = os.getpid()

    def work(number):
        if os.getpid() != here:
            raise DosevoxError("A helper says no.", patient="p1")
        time.sleep(0.01)
        return number

    work.__module__, found = "os", []
    with closing(processes.Helpers()) as helpers, pytest.raises(DosevoxError, match=r"p1.*says no"):
        for number in helpers.map(work, range(10_000), 2):
            found.append(number)
    assert found == list(range(len(found)))


UNGUARDED = """
import os, signal, time
from dosevox.core.processes import Helpers

def pid(_):
    time.sleep(0.01)
    return os.getpid()

print("ran", flush=True)
pids = Helpers().map(pid, range(10_000), 2, thread_safe=False)
print(next(found for found in pids if found != os.getpid()), flush=True)
os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
"""


def test_a_script_needs_no_main_guard_and_no_helper_outlives_a_kill(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    # The helper holds the pipes too, so this returns only once it has ended.
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, timeout=60)
    ran, helper = done.stdout.split()
    assert ran == b"ran"
    assert helper.isdigit()
