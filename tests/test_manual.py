"""The examples in the manual and the sample cases run as they are written."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import groupby
from pathlib import Path

import pytest

import dosevox as dv
from dosevox.study.settings.messages import sections

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The radiomics tests run the remaining case, and check what it finds.
CASES = sorted(p for p in ROOT.glob("sample_cases/*/run.py") if "radiomics" not in p.parent.name)


def examples(page):
    """The page's Python blocks and its commands that start with $, in order."""
    pattern = r"^```python\n(.*?)^```|^\$ dosevox ([^\n]*)"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_examples_run(page, demo, command, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    # Blocks that follow each other share their variables.
    for is_command, steps in groupby(examples(page), key=lambda step: bool(step[1])):
        if is_command:
            for _, line in steps:
                assert command(*shlex.split(line), cwd=tmp_path).stdout
        else:
            run_python("-c", "\n".join(code for code, _ in steps), folder=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.parent.name)
def test_sample_cases_run(case, tmp_path):
    assert run_python(case, folder=tmp_path)
    assert list(tmp_path.rglob("*.html")) or list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("code", ["import dosevox", "from dosevox_cli.main import app"])
def test_starting_loads_nothing_heavy(code, tmp_path):
    loaded = run_python("-c", f"{code}; import sys; print(*sys.modules)", folder=tmp_path).split()
    assert not {"numba", "SimpleITK", "itk", "matplotlib", "pandas"} & set(loaded)


@pytest.fixture(scope="module")
def generated():
    pages = runpy.run_path(ROOT / "docs/generate.py")["PAGES"]
    return {name: "\n".join(lines()) for name, lines in pages.items()}


def test_every_public_name_imports_and_is_in_the_manual(generated):
    for name in dv.__all__:
        assert getattr(dv, name).__doc__, name
        assert f"::: dosevox.{name}\n" in generated["api"], name


def test_the_manual_explains_every_key(generated):
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", generated["study-file"], re.MULTILINE)
    assert [key for key, meaning in rows if not meaning] == []
    headings = re.findall(r"^## `\[(.*)\]`", generated["study-file"], re.MULTILINE)
    listed = {key for key, _ in rows} | {part for path in headings for part in path.split(".")}
    assert {key for _, keys in sections(dv.Study) for key in keys} - listed == set()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_keys_in_examples_exist(page):
    known = {key for _, keys in sections(dv.Study) for key in keys}
    blocks = re.findall(r"^```toml\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    for name, section in (item for block in blocks for item in tomllib.loads(block).items()):
        if name in ("outcomes", "derived", "patients"):
            assert {key for own in section.values() for key in own} <= known
        elif name in known and name != "structures":
            assert set(section) <= known
