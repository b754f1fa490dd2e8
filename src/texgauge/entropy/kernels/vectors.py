"""A value of sixteen 32-bit lanes for kernels, with ``& | ^ +`` and a few functions.

Numba vectorizes loops, but cannot keep a 512-bit set in a register from one statement to the next.
LLVM lowers these operations to whatever the processor has, so they run anywhere.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from texgauge.core.jit import kernel
from texgauge.core.types import Array

LANES = 16
BITS = 32 * LANES

_I32 = ir.IntType(32)
_LLVM = ir.VectorType(_I32, LANES)
_Type: Any = types.Type


class _VectorType(_Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM))


def _constant(lanes: list[int]) -> Any:
    return ir.Constant(_LLVM, lanes)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = builder.mul(arguments[1], arguments[1].type(LANES))
    if context.enable_boundscheck:
        for lane in (first, builder.add(first, first.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, lane, array.nitems)
    return builder.bitcast(builder.gep(array.data, [first]), _LLVM.as_pointer())


def _load(_: Any, array: Any, row: Any) -> Any:
    return _vector(array, types.intp), lambda c, b, s, a: b.load(_address(c, b, s, a), align=4)


def _store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _vector), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), emit


def _zeros(_: Any) -> Any:
    return _vector(), lambda *_: _constant([0] * LANES)


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typed(_: Any, value: Any) -> Any:
        return result(_vector), lambda c, builder, s, arguments: emit(builder, arguments[0])

    return intrinsic(typed)


def _running_sum(builder: Any, value: Any) -> Any:
    for by in (1, 2, 4, 8):
        lanes = _constant([lane - by if lane >= by else LANES for lane in range(LANES)])
        value = builder.add(value, builder.shuffle_vector(value, _constant([0] * LANES), lanes))
    return value


def _total(builder: Any, value: Any) -> Any:
    wide = builder.zext(value, ir.VectorType(ir.IntType(64), LANES))
    return _call(builder, "llvm.vector.reduce.add.v16i64", ir.IntType(64), wide)


def _any_set(builder: Any, value: Any) -> Any:
    lanes = builder.icmp_unsigned("!=", value, _constant([0] * LANES))
    return builder.icmp_unsigned("!=", builder.bitcast(lanes, ir.IntType(16)), ir.IntType(16)(0))


def _bit_count(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda c, builder, s, arguments: builder.ctpop(arguments[0])


#: ``load(array, row)`` and ``store(array, row, value)`` see a flat ``uint32`` array as vectors.
load, store, zeros = intrinsic(_load), intrinsic(_store), intrinsic(_zeros)
#: ``prefetch(array, index)`` asks for an element that will be read soon.
prefetch = intrinsic(_prefetch)
#: The set bits of each lane; `bit_count` does the same for one 64-bit word.
bit_counts = _unary(_vector, lambda b, value: _call(b, "llvm.ctpop.v16i32", _LLVM, value))
bit_count = intrinsic(_bit_count)
running_sum = _unary(_vector, _running_sum)
#: The last lane, in every lane.
last = _unary(_vector, lambda b, v: b.shuffle_vector(v, v, _constant([LANES - 1] * LANES)))
total = _unary(types.int64, _total)
any_set = _unary(types.boolean, _any_set)


def _define(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _vector if a == b == _vector else None)
    lower_builtin(symbol, _vector, _vector)(lambda c, b, s, a: getattr(b, instruction)(*a))


for _name in ("and_", "or_", "xor", "add"):
    _define(getattr(operator, _name), _name)


@kernel
def new_rows(count: int) -> Array:
    """Zeroed room for `count` vectors, aligned so that none straddles two cache lines."""
    room = np.zeros((count + 1) * LANES, np.uint32)
    skip = np.int64(-np.int64(room.ctypes.data) % 64 // 4)
    return room[skip : skip + count * LANES]


def gap(a: Any, b: Any) -> Any:
    """``|a − b|`` in the type of its operands, also if they are unsigned."""
    return max(a, b) - min(a, b)


def _compiled_gap(a: Any, b: Any) -> Any:
    kind = getattr(np, a.name)
    if isinstance(a, types.Float):
        return lambda a, b: abs(a - b)
    return lambda a, b: kind(max(a, b) - min(a, b))


overload(gap, strict=False)(_compiled_gap)
