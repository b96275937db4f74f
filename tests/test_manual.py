"""The examples in the manual and the sample cases run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dosevox as dv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The radiomics tests run the remaining case, and check what it finds.
CASES = sorted(p for p in ROOT.glob("sample_cases/*/run.py") if "radiomics" not in p.parent.name)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    (tmp_path / "examples.py").write_text("\n".join(examples(page)))
    run_python("examples.py", folder=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.parent.name)
def test_sample_cases_run(case, tmp_path):
    assert run_python(case, folder=tmp_path)
    assert list(tmp_path.rglob("*.html")) or list(tmp_path.rglob("*.png"))


@pytest.mark.slow
def test_the_commands_on_the_demo_run(demo, command, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    lines = re.findall(r"^\$ dosevox (.*)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert lines
    for line in lines:
        assert command(*shlex.split(line), cwd=tmp_path).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("code", ["import dosevox", "from dosevox_cli.main import app"])
def test_starting_loads_nothing_heavy(code, tmp_path):
    loaded = run_python("-c", f"{code}; import sys; print(*sys.modules)", folder=tmp_path).split()
    assert not {"numba", "SimpleITK", "itk", "matplotlib", "pandas"} & set(loaded)


def test_every_public_name_imports_and_is_in_the_manual():
    manual = (ROOT / "docs/api.md").read_text()
    for name in dv.__all__:
        assert getattr(dv, name).__doc__, name
        assert re.search(rf"`{name}\b", manual), name
