import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dosevox
from dosevox.inference.kernels.simd import WIDE
from tests.core import small_jobs

KERNEL = "from dosevox.core.jit import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"
RUN = "from dosevox.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"


def test_an_upgrade_of_a_callee_recompiles_its_callers(tmp_path):
    package = tmp_path / "dosevox"
    shutil.copytree(Path(dosevox.__file__).parent / "core", package / "core")
    (package / "__init__.py").touch()
    caller = KERNEL.format("from dosevox.inner import inner", "outer", "inner()")
    (package / "outer.py").write_text(caller)

    def result_and_cache_hits(value):
        (package / "inner.py").write_text(KERNEL.format("", "inner", value))
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
        line = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(line, env=environment, text=True).split()

    assert result_and_cache_hits(1) == ["1", "0"]
    assert result_and_cache_hits(1) == ["1", "1"]
    assert result_and_cache_hits(2) == ["2", "0"]


def results_elsewhere(tmp_path, jobs, *, first="", **environment):
    """The small jobs' results from a process of their own."""
    code = f"{first}\nfrom small_jobs import *\nnp.savez(out, **results({jobs}))"
    line = [sys.executable, "-c", f"out = {str(tmp_path / 'results.npz')!r}\n{code}"]
    subprocess.run(line, env=os.environ | environment, cwd=Path(__file__).parent, check=True)
    with np.load(tmp_path / "results.npz") as results:
        return dict(results)


def test_kernels_give_the_same_results_as_plain_python(tmp_path):
    plain = results_elsewhere(tmp_path, "*PLAIN", NUMBA_DISABLE_JIT="1")
    for name, compiled in small_jobs.results(*small_jobs.PLAIN).items():
        np.testing.assert_allclose(plain[name], compiled, rtol=1e-4, atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_both_vector_widths_give_the_same_bits(tmp_path):
    other = f"from dosevox.inference.kernels import simd; simd.WIDE = {16 if WIDE > 16 else 64}"
    other += "; simd.PAIRS_AT_ONCE = False"  # As on processors without AVX2.
    found = results_elsewhere(tmp_path, "permutations", first=other, NUMBA_CACHE_DIR=str(tmp_path))
    np.testing.assert_equal(found, small_jobs.results(small_jobs.permutations))


def test_one_module_holds_numbas_internals():
    internal = re.compile(r"numba\.(core|cpython|np)\b|\bcontext\.(make_array|get_dummy_value)")
    files = Path(dosevox.__file__).parent.rglob("*.py")
    users = [file.name for file in files if internal.search(file.read_text("utf-8"))]
    assert users == ["numba_internals.py"]
