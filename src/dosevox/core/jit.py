"""The one way in which kernels are compiled."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from dosevox.core.numba_internals import QuickCompiler, cache_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, and keeps NaN and infinity meaningful, which full fastmath does not.
REORDER = frozenset({"reassoc", "contract", "nsz", "arcp"})

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (dosevox[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a serial function that releases the GIL, cached on disk where a folder allows it.

    Kernels run from thread pools, since Numba's own ``parallel=True`` breaks under fork or threads.
    """

    def compile_lazily(function: Function) -> Function:
        compiled = _compiler(options)(function)
        if compiled is not function:  # NUMBA_DISABLE_JIT leaves the function as it is.
            with contextlib.suppress(RuntimeError):  # Raised when no cache folder is writable.
                cache_on_disk(compiled, _source_digest(Path(function.__code__.co_filename)))
        return cast(Function, compiled)

    return compile_lazily


def inner_kernel(**options: Any) -> Callable[[Function], Function]:
    """A kernel that only kernels call, and that allocates nothing. It compiles much sooner."""
    return _compiler({"_nrt": False, "no_cpython_wrapper": True, **options})


def _compiler(options: dict[str, Any]) -> Any:
    if isinstance(options.get("fastmath"), frozenset):
        options = options | {"fastmath": set(options["fastmath"])}
    options = {"no_cfunc_wrapper": True, "pipeline_class": QuickCompiler, **options}
    return numba.njit(nogil=True, error_model="numpy", **options)


@cache
def _source_digest(file: Path) -> str:
    """A digest of a module and of all ours that it imports, whose code its kernels may hold."""
    files, waiting = {file}, [file]
    while waiting:
        new = _imported_files(waiting.pop()) - files
        files |= new
        waiting += new
    return hashlib.sha256(b"".join(sorted(map(Path.read_bytes, files)))).hexdigest()


@cache
def _imported_files(file: Path) -> set[Path]:
    modules = [
        _ROOT.joinpath(*module.decode().split("."), name.decode())
        for module, names in _IMPORT.findall(file.read_bytes())
        for name in (b"", *re.findall(rb"\w+", names))  # A name may be a module itself.
    ]
    return {path for module in modules if (path := module.with_suffix(".py")).is_file()}
