import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomlkit

import dosevox as dv
from dosevox.study.execution.cache import folder_digests


@dataclass
class Folder:
    """A small synthetic study on disk."""

    root: Path
    cohort: object

    @property
    def study(self):
        return self.root / "study.toml"

    @property
    def results(self):
        return self.root / "results"

    def patient(self, id):
        return self.root / "patients" / id

    def set(self, **sections):
        settings = tomlkit.parse(self.study.read_text()).unwrap()
        for name, keys in sections.items():
            settings[name] = {**settings.get(name, {}), **keys}
        self.study.write_text(tomlkit.dumps(settings))
        return self

    def run(self, **options):
        return dv.run_study(self.study, **options)

    def entries(self, stage):
        """When each of a stage's cache entries was written."""
        paths = (self.results / "cache" / stage).glob("*.zip")
        return {path.name: path.stat().st_mtime_ns for path in paths}

    def numbers(self, results=None):
        """Digests of the maps, regions, tables and models."""
        digests = folder_digests(results or self.results)
        parts = ("maps/", "regions/", "template/", "tables/", "models/")
        return {name: digest for name, digest in digests.items() if name.startswith(parts)}

    def someone(self, number=0):
        """A patient other than the template."""
        template = dv.load_results(self.results).summary["registration"]["template"]["patient"]
        return [id for id in self.cohort.ids if id != template][number]


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished study, which tests only read."""
    folder = Folder(tmp_path_factory.mktemp("study"), dv.thorax_cohort(30, spacing_mm=8))
    folder.cohort.write(
        folder.root, settings={"analysis": {"permutations": 600, "fwhm_mm": 8, "repeats": 1}}
    )
    folder.run()
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    """The finished study with its cache, to change and run again."""
    return Folder(shutil.copytree(finished.root, tmp_path / "copy"), finished.cohort)


@pytest.fixture
def without_report(monkeypatch):
    """Saves the seconds of drawing, in tests that run a study several times."""
    monkeypatch.setattr("dosevox.study.pipeline.write_report", lambda result, folder: None)


@pytest.fixture
def start():
    """Start dosevox run in the background. It is killed when the test ends."""
    started = []

    def run(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "dosevox_cli", "run", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A test run that is itself in the background inherits a deaf ear for Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield run
    for process in started:
        with process:
            process.kill()
