import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public patient data."""
    if "DOSEVOX_TEST_DATA" not in os.environ:
        pytest.skip("DOSEVOX_TEST_DATA is not set")
    return Path(os.environ["DOSEVOX_TEST_DATA"]).resolve()


class _Reference:
    """Gives the path of a file of R's statistics, as a folder would."""

    def __truediv__(self, name):
        folders = [Path(__file__).parent / "reference"]
        if "DOSEVOX_TEST_DATA" in os.environ:
            folders.append(Path(os.environ["DOSEVOX_TEST_DATA"]).resolve().parent / "reference")
        for folder in folders:
            if (folder / name).exists():
                return folder / name
        pytest.skip(f"{name} is not in a folder 'reference' beside DOSEVOX_TEST_DATA")


@pytest.fixture(scope="session")
def reference():
    """Statistics computed by R. Those of licensed tables lie beside the public data."""
    return _Reference()


@pytest.fixture(scope="session")
def command():
    """Run the dosevox command in a process of its own. It must never show a traceback."""

    def run(*arguments, ok=True, **options):
        line = [sys.executable, "-m", "dosevox_cli", *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id, command):
    """The folder of ``dosevox demo``, run once for all test processes. Tests only read it."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    folder, printed = shared / "shared-demo" / "demo", shared / "shared-demo" / "printed.txt"
    with FileLock(shared / "demo.lock"):
        if not printed.exists():
            printed.write_text(command("demo", folder).stdout, encoding="utf-8")
    return folder


@pytest.fixture
def lock(monkeypatch):
    """Hold a file open as on Windows, where it then cannot be moved, replaced or deleted."""
    locked = set()

    def guarded(act):
        def guard(*paths, **options):
            if locked & {str(path) for path in paths}:
                raise PermissionError(13, "The file is being used by another process")
            return act(*paths, **options)

        return guard

    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return lambda path: locked.add(str(path))
