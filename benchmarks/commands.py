"""Run whole commands in processes of their own, and measure them from outside."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DOSEVOX = (sys.executable, "-m", "dosevox_cli")
STAGED = (sys.executable, Path(__file__).with_name("study_stages.py"))


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    cpu_seconds: float


def cost(*line, cores=None, env=None, cwd=None):
    """Wall time, start-up included, and peak resident memory, on the first ``cores`` cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, line)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    message = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{line} failed:\n{message.decode()}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024, cpu_seconds)


def head_neck_study(data, folder, *, patients=None, settings="spacing_mm = 2.5\n"):
    """A study file for the first so many patients. ``settings`` go on from [registration]."""
    header, *rows = (data / "outcomes.csv").read_text().splitlines()
    (folder / "patients").mkdir(parents=True)
    (folder / "outcomes.csv").write_text("\n".join([header, *rows[:patients]]))
    for id in (row.split(",")[0] for row in rows[:patients]):
        (folder / "patients" / id).symlink_to(data / "patients" / id)
    path = folder / "study.toml"
    path.write_text(
        "[cohort]\npatients = 'patients'\ntable = 'outcomes.csv'\n"
        "[outcome]\ncolumn = 'toxicity'\n"
        "[registration]\nstructures = ['RightParotid', 'LeftParotid', 'Brainstem']\n" + settings
    )
    return path
