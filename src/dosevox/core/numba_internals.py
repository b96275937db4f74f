"""All that dosevox takes from outside Numba's public API."""

import gc
from collections.abc import Callable
from typing import Any

from numba import config, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.cgutils import get_or_insert_function as get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import Compiler


def target_features() -> str:
    """The processor features that kernels are compiled for, as LLVM lists them."""
    chosen = getattr(config, "CPU_FEATURES")  # noqa: B009 (Numba sets it at run time.)
    return get_host_cpu_features() if chosen is None else chosen


class QuickCompiler(Compiler):
    """Numba's compiler without the garbage collector, which takes a twentieth of its time."""

    def compile_extra(self, func: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


def cache_on_disk(compiled: Any, stamp: str) -> None:
    """Keep a function's machine code for as long as ``stamp`` stays the same.

    Numba's own stamp covers the function's file, and misses the files of what it calls.
    """
    cache: Any = FunctionCache(compiled.py_func)
    cache._cache_file = IndexDataCacheFile(cache.cache_path, cache._impl.filename_base, stamp)
    compiled._cache = cache


def generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic's code, from ``emit(builder, result's type, *values)``. Arrays are pointers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        done = emit(builder, context.get_value_type(signature.return_type), *values)
        return context.get_dummy_value() if signature.return_type == types.none else done

    return generate
