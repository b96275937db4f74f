"""Each fault ends in a clear message or a clean recovery, with finished work kept."""

import errno
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import dosevox as dv
from dosevox.study.execution.cache import folder_digests


def wait_until(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.005)


@pytest.mark.slow
def test_killed_again_and_again_it_ends_with_the_same_results(copy, finished, command, start):
    shutil.rmtree(copy.results)
    rng = np.random.default_rng(0)
    for stage in ("facts", "deformations", "permutations", "searches", "scratch/results/maps"):
        done = copy.entries("deformations")
        process = start(copy.study)
        wait_until((copy.results / "cache" / stage).exists, process)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        process.communicate()
        assert done.items() <= copy.entries("deformations").items()
        assert not (copy.results / "summary.json").exists() or copy.numbers() == finished.numbers()
    command("run", copy.study)
    assert copy.numbers() == finished.numbers()
    assert not list(copy.results.rglob(".partial*"))


def test_ctrl_c_says_so_and_keeps_the_last_results(copy, finished, start):
    before = copy.entries("permutations")
    process = start(copy.set(analysis={"permutations": 1_000_000}).study)
    wait_until(lambda: copy.entries("permutations") != before, process)
    assert not psutil.Process(process.pid).net_connections("inet"), "a local run opens no port"
    process.send_signal(signal.SIGINT)
    _, message = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "resumes" in message
    assert "Traceback" not in message
    assert copy.numbers() == finished.numbers()


def test_a_second_run_on_the_folder_is_refused(copy, command, start):
    before = copy.entries("permutations")
    first = start(copy.set(analysis={"permutations": 1_000_000}).study)
    wait_until(lambda: copy.entries("permutations") != before, first)
    assert "Another run" in command("run", copy.study, ok=False).stderr
    assert first.poll() is None


@pytest.mark.usefixtures("without_report")
@pytest.mark.parametrize("place", ["permutations", "scratch/results/tables"])
def test_a_full_disk_is_named_and_the_next_run_recovers(copy, finished, monkeypatch, place):
    shutil.rmtree(copy.results / "cache/permutations")
    replace = Path.replace

    def full(path, target):
        if place in path.as_posix():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        with pytest.raises(dv.DosevoxError, match=r"No space left.*Free some disk space"):
            copy.run()
    assert copy.numbers() == finished.numbers()
    copy.run()
    assert copy.numbers() == finished.numbers()


def test_a_write_that_the_system_refuses_is_named(copy, command):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert "run again" in command("run", copy.study, ok=False, preexec_fn=limit).stderr


def test_read_only_inputs_and_no_home_folder(copy, finished, command, tmp_path):
    out = shutil.move(copy.results, tmp_path / "out")
    before = folder_digests(copy.root)
    paths = [copy.root, *copy.root.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Nothing can be made below a file, even with the rights of root.
    others = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL"))}
    command("run", copy.study, "--out", out, env={**others, "HOME": str(copy.study / "home")})
    for path in paths:
        path.chmod(0o755)
    assert folder_digests(copy.root) == before
    assert copy.numbers(out) == finished.numbers()


def test_out_never_lands_on_what_is_not_ours(copy, command):
    for out in (copy.root, copy.patient("P001") / "results"):
        before = folder_digests(copy.root)
        assert "--out" in command("run", copy.study, "--out", out, ok=False).stderr
        assert folder_digests(copy.root) == before


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"analysis": {"permutations": 10**9}}, "1,?000,?000"),
        ({"analysis": {"permutations": 5}}, "permutations"),
        ({"registration": {"spacing_mm": 0.01}}, "spacing_mm"),
    ],
)
def test_settings_past_a_limit_are_refused_before_registering(copy, section, message):
    shutil.rmtree(copy.results)
    with pytest.raises(dv.DosevoxError, match=message):
        copy.set(**section).run()
    assert not copy.entries("deformations")


def test_every_problem_is_listed_before_registering(copy, command):
    shutil.rmtree(copy.results)
    shutil.rmtree(copy.patient("P002"))
    (copy.patient("P003") / "dose.nii.gz").unlink()
    ct = copy.patient("P004") / "ct.nii.gz"
    ct.write_bytes(ct.read_bytes()[:2000])
    copy.set(analysis={"permutatoins": 5})
    message = command("run", copy.study, ok=False).stderr
    for expected in ("P002", "P003", "P004", "permutatoins"):
        assert expected in message
    assert not copy.entries("deformations")
