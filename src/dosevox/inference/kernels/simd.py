"""Short vectors of float32 for Numba kernels, which LLVM fits to any processor's registers.

Numba's automatic vectoriser neither keeps a block of sums in registers nor turns comparisons into
bit masks, and the permutation kernels need both. Vectors take ``+ - * /``, ``abs``, ``min`` and
``max``, which give the second where the first is NaN. ``a > b`` gives an integer with one bit per
lane. Lanes never mix in arithmetic, so a result does not depend on the width. Offsets count
elements of a C-ordered array, and are unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dosevox.core.arrays import Array
from dosevox.core.numba_internals import generator, get_or_insert_function, target_features

# A number of one exact machine type, which decides what Numba compiles.
Scalar: TypeAlias = Any

# The widest vector of which six fit in the registers, with one to spare.
WIDE = 64 if "+avx512f" in target_features() else 16
# Whether one instruction multiplies pairs of bytes.
PAIRS_AT_ONCE = "+avx2" in target_features()
_FLOAT = ir.FloatType()
_INT8, _INT16, _INT32, _INT64 = map(ir.IntType, (8, 16, 32, 64))


def aligned_zeros(*shape: int) -> Array:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


class Vector(types.Type):
    def __init__(self, width: int, dtype: Any = types.float32) -> None:
        self.width, self.dtype = width, dtype
        super().__init__(f"Vector({width}, {dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = _FLOAT if vector.dtype == types.float32 else ir.IntType(vector.dtype.bitwidth)
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def _primitive(result: Callable[..., Any], emit: Callable[..., Any], arity: int) -> Any:
    """An intrinsic, from its result's type and its instructions."""

    def typed(*kinds: Any) -> Any:
        return result(*kinds)(*kinds), generator(emit)

    # Numba reads the number of arguments from the function's own signature.
    by_arity = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(prefer_literal=True)(by_arity[arity])


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values)


def _lanewise(name: str) -> Callable[..., Any]:
    return lambda builder, kind, *values: _call(
        builder, f"llvm.{name}.v{kind.count}f32", kind, *values
    )


def _address(builder: Any, kind: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


def _load(builder: Any, kind: Any, data: Any, offset: Any, _: Any) -> Any:
    return builder.load(_address(builder, kind, data, offset), align=4)


def _store(builder: Any, _: Any, data: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, vector.type, data, offset), align=4)


def _splat(builder: Any, kind: Any, value: Any, _: Any) -> Any:
    single = value if value.type == _FLOAT else builder.fptrunc(value, _FLOAT)
    return _repeated(builder, single, kind.count)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _largest(builder: Any, kind: Any, vector: Any) -> Any:
    largest = _call(builder, f"llvm.vector.reduce.fmax.v{vector.type.count}f32", kind, vector)
    largest.fastmath.add("nnan")
    return largest


def _choose(builder: Any, _: Any, a: Any, b: Any, above: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), above, otherwise)


def _total(builder: Any, kind: Any, vector: Any) -> Any:
    total = _call(
        builder, f"llvm.vector.reduce.fadd.v{vector.type.count}f32", kind, kind(0), vector
    )
    total.fastmath.add("reassoc")
    return total


def _prefetch(builder: Any, _: Any, data: Any, offset: Any) -> None:
    address = _address(builder, _INT8, data, offset)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))


def _to_integers(builder: Any, kind: Any, vector: Any, _: Any) -> Any:
    return builder.trunc(builder.fptosi(vector, ir.VectorType(_INT32, kind.count)), kind)


def _add_pairs(builder: Any, kind: Any, sums: Any, signed: Any, unsigned: Any) -> Any:
    def part(vector: Any, first: int, count: int, other: Any = None) -> Any:
        lanes = ir.VectorType(_INT32, count)(list(range(first, first + count)))
        return builder.shuffle_vector(vector, other or vector, lanes)

    both = builder.bitcast(_repeated(builder, unsigned, kind.count // 2), kind)
    if PAIRS_AT_ONCE:
        halves = [
            _call(
                builder,
                "llvm.x86.avx2.pmadd.ub.sw",
                ir.VectorType(_INT16, 16),
                *(
                    builder.bitcast(part(v, at, 16), ir.VectorType(_INT8, 32))
                    for v in (both, signed)
                ),
            )
            for at in (0, 16)
        ]
        return builder.add(sums, part(halves[0], 0, 32, halves[1]))
    byte = kind([8] * kind.count)
    for x, w in ((builder.shl(signed, byte), builder.shl(both, byte)), (signed, both)):
        sums = builder.add(sums, builder.mul(builder.ashr(x, byte), builder.ashr(w, byte)))
    return sums


def _loaded(array: Any, _: Any, width: Any) -> Vector:
    return Vector(width.literal_value, array.dtype)


load = _primitive(_loaded, _load, 3)  # (array, offset, width)
store = _primitive(lambda *_: types.none, _store, 3)  # (array, offset, vector)
splat = _primitive(lambda _, width: Vector(width.literal_value), _splat, 2)  # (float, width)
prefetch = _primitive(lambda *_: types.none, _prefetch, 2)  # (array, offset)
# (vector, array): cut to whole numbers of the array's type, which wrap around
to_integers = _primitive(lambda a, array: Vector(a.width, array.dtype), _to_integers, 2)
to_floats = _primitive(
    lambda a: Vector(a.width), lambda builder, kind, a: builder.sitofp(a, kind), 1
)
# (32 int16 sums, 32 pairs of signed bytes, a uint32 that twice holds a pair from 0 to 127): adds
# each lane's two products. The sums wrap around.
add_pairs = _primitive(lambda sums, *_: sums, _add_pairs, 3)
nearest = _primitive(lambda a: a, _lanewise("rint"), 1)
total = _primitive(lambda _: types.float32, _total, 1)  # In any order, so only for bounds.
multiply_add = _primitive(lambda a, *_: a, _lanewise("fmuladd"), 3)
root = _primitive(lambda a: a, _lanewise("sqrt"), 1)
largest = _primitive(lambda _: types.float32, _largest, 1)
where_above = _primitive(lambda a, *_: a, _choose, 4)  # (a, b, if a > b, otherwise)
count_bits = _primitive(lambda _: types.int64, lambda builder, _, bits: builder.ctpop(bits), 1)
leading_zeros = _primitive(
    lambda _: types.int64, lambda builder, _, bits: builder.ctlz(bits, ir.IntType(1)(0)), 1
)
lowest_bit = _primitive(
    lambda _: types.int64, lambda builder, _, bits: builder.cttz(bits, ir.IntType(1)(0)), 1
)


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a Python operator or built-in its meaning for vectors."""

    def binary(a: Any, b: Any) -> Any:
        return (result or a) if isinstance(a, Vector) and a == b else None

    def unary(a: Any) -> Any:
        return a if isinstance(a, Vector) else None

    type_callable(function)(lambda _: unary if function is abs else binary)
    lower_builtin(function, *[Vector] * (1 if function is abs else 2))(
        lambda context, builder, signature, values: emit(builder, *values)
    )


def _above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, _INT64)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b) if a.type.element == _FLOAT else builder.add(a, b)


_define(operator.add, _add)
_define(operator.iadd, _add)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, _above, types.int64)
_define(abs, lambda builder, a: _lanewise("fabs")(builder, a.type, a))
_define(max, lambda builder, a, b: _choose(builder, None, a, b, a, b))
_define(min, lambda builder, a, b: _choose(builder, None, b, a, a, b))
