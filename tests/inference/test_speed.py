import json
import signal
import subprocess
import sys
import time

import pytest

import dosevox as dv


def test_benchmark_prints_a_table_and_saves_json(command, tmp_path):
    size = "--patients", 20, "--voxels", 2000, "-n", 50, "--jobs", 2
    done = command("benchmark", *size, "--out", tmp_path / "speed.json")
    assert "Per second" in done.stdout
    runs = json.loads((tmp_path / "speed.json").read_text())["runs"]
    assert [(run["method"], run["threads"]) for run in runs] == [
        (method, threads) for method in ("max_t", "tfce") for threads in (1, 2)
    ]
    assert all(run["permutations_per_second"] == 50 / run["seconds"] for run in runs)
    with pytest.raises(dv.DosevoxError, match="number of events"):
        dv.measure_speed(events=100)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("method", ["max_t", "tfce"])
def test_an_interrupt_ends_a_test_that_would_take_many_minutes(method):
    script = f"""
import signal, numpy as np, dosevox as dv
signal.signal(signal.SIGINT, signal.default_int_handler)
doses = np.random.default_rng(0).random((100, 60, 60, 60), np.float32)
keywords = dict(mask=doses[0] >= 0, methods={method!r}, n_jobs=2)
dv.permutation_test(doses, np.arange(100), permutations=20, **keywords)
print(flush=True)
dv.permutation_test(doses, np.arange(100), permutations=1_000_000, **keywords)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
