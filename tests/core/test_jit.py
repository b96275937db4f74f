import os
import shutil
import subprocess
import sys
from pathlib import Path

import dosevox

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
