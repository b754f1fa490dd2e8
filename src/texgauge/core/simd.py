"""SIMD vectors of sixteen lanes for Numba kernels, with ``& | ^ + - *`` and a few functions.

Numba cannot keep a 512-bit bitset in a register from one statement to the next, and whether it
vectorizes a loop depends on the processor. These intrinsics emit LLVM vector instructions, which
LLVM lowers to whatever the processor has, so they run anywhere.

The private functions follow Numba's protocol for intrinsics: given the types of the arguments, they
return a signature and a function that emits the code. The public names come after them.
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
#: Without fastmath the compiler may not reorder a sum of floats, so it cannot vectorize one. A
#: kernel keeps this many partial sums of each moment instead, and ends with `sum_lanes`. A power
#: of two would put all moments on the same cache sets.
SUM_LANES = 264

_I32 = ir.IntType(32)
_Type: Any = types.Type


class _VectorType(_Type):  # type: ignore[misc]
    """The Numba type of a vector of `LANES` numbers of the type `lane`."""

    def __init__(self, lane: Any) -> None:
        self.lane, self.floats = lane, isinstance(lane, types.Float)
        real = ir.FloatType() if lane.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(real if self.floats else ir.IntType(lane.bitwidth), LANES)
        #: The suffix of LLVM's intrinsics for this type, such as ``v16f32``.
        self.code = f"v{LANES}{'f' if self.floats else 'i'}{lane.bitwidth}"
        super().__init__(f"Vector({lane})")


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_bits = _VectorType(types.uint32)


def _constant(lanes: list[int]) -> Any:
    return ir.Constant(_bits.llvm, lanes)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, whose return type is `result`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, stride: int) -> Any:
    """Emit the address of the vector that starts at ``stride * index`` in an array."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = builder.mul(arguments[1], arguments[1].type(stride))
    if context.enable_boundscheck:
        for lane in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, lane, array.nitems)
    pointer = _VectorType(signature.args[0].dtype).llvm.as_pointer()
    return builder.bitcast(builder.gep(array.data, [start]), pointer)


def _loader(stride: int) -> Any:
    def typed(_: Any, array: Any, index: Any) -> Any:
        signature = _VectorType(array.dtype)(array, types.intp)
        return signature, lambda c, b, s, a: b.load(_address(c, b, s, a, stride), align=1)

    return intrinsic(typed)


def _storer(stride: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, stride)
        builder.store(arguments[2], address, align=1)

    def typed(_: Any, array: Any, index: Any, value: Any) -> Any:
        return types.void(array, types.intp, _VectorType(array.dtype)), emit

    return intrinsic(typed)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), emit


def _zeros(_: Any) -> Any:
    return _bits(), lambda *_: _constant([0] * LANES)


def _splat(_: Any, number: Any) -> Any:
    kind = _VectorType(number)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = builder.insert_element(kind.llvm(ir.Undefined), arguments[0], _I32(0))
        return builder.shuffle_vector(one, one, _constant([0] * LANES))

    return kind(number), emit


def _like(_: Any, value: Any, array: Any) -> Any:
    target = _VectorType(array.dtype)
    wider = target.lane.bitwidth > value.lane.bitwidth
    if value.floats:
        conversion = ("fpext" if wider else "fptrunc") if target.floats else "fptosi"
    elif target.floats:
        conversion = "sitofp" if value.lane.signed else "uitofp"
    else:
        conversion = ("sext" if value.lane.signed else "zext") if wider else "trunc"
    return target(value, array), lambda c, b, s, a: getattr(b, conversion)(a[0], target.llvm)


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    """Make an intrinsic that takes one vector of ``uint32`` and returns the type `result`."""

    def typed(_: Any, value: Any) -> Any:
        return result(_bits), lambda c, builder, s, arguments: emit(builder, arguments[0])

    return intrinsic(typed)


def _running_sum(builder: Any, value: Any) -> Any:
    for shift in (1, 2, 4, 8):
        lanes = _constant([lane - shift if lane >= shift else LANES for lane in range(LANES)])
        value = builder.add(value, builder.shuffle_vector(value, _constant([0] * LANES), lanes))
    return value


def _total(builder: Any, value: Any) -> Any:
    wide = builder.zext(value, ir.VectorType(ir.IntType(64), LANES))
    return _call(builder, "llvm.vector.reduce.add.v16i64", ir.IntType(64), wide)


def _any_set(builder: Any, value: Any) -> Any:
    lanes = builder.icmp_unsigned("!=", value, _constant([0] * LANES))
    return builder.icmp_unsigned("!=", builder.bitcast(lanes, ir.IntType(16)), ir.IntType(16)(0))


def _byte_counts(builder: Any, value: Any) -> Any:
    octets = builder.bitcast(value, ir.VectorType(ir.IntType(8), 4 * LANES))
    return builder.bitcast(_call(builder, "llvm.ctpop.v64i8", octets.type, octets), _bits.llvm)


def _byte_sums(builder: Any, value: Any) -> Any:
    for shift, mask in ((8, 0x00FF00FF), (16, 0xFFFF)):
        halves = (value, builder.lshr(value, _constant([shift] * LANES)))
        value = builder.add(*(builder.and_(half, _constant([mask] * LANES)) for half in halves))
    return value


def _bit_count(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda c, builder, s, arguments: builder.ctpop(arguments[0])


def _ceiling(_: Any, value: Any) -> Any:
    name = f"llvm.ceil.{value.code}"
    return value(value), lambda c, b, s, a: _call(b, name, value.llvm, *a)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.{a.code}"
    return a(a, a, a), lambda _, builder, s, arguments: _call(builder, name, a.llvm, *arguments)


def _exponent_bits(_: Any, value: Any) -> Any:
    integers = ir.VectorType(ir.IntType(value.lane.bitwidth), LANES)
    shift = ir.Constant(integers, [np.finfo(value.lane.name).nmant] * LANES)
    return value(value), lambda c, b, s, a: b.bitcast(
        b.shl(b.bitcast(a[0], integers), shift), value.llvm
    )


#: ``load(array, row)`` and ``store(array, row, value)`` see a contiguous array as rows of vectors.
load, store, zeros = _loader(LANES), _storer(LANES), intrinsic(_zeros)
#: ``read(array, index)`` and ``write(array, index, value)`` start at any flat index.
read, write = _loader(1), _storer(1)
#: ``splat(number)`` fills every lane; ``like(value, array)`` converts to the array's type.
splat, like = intrinsic(_splat), intrinsic(_like)
#: ``prefetch(array, index)`` asks for an element that will be read soon.
prefetch = intrinsic(_prefetch)
#: `bit_counts` counts the set bits of each 32-bit lane, and `bit_count` those of a 64-bit word.
bit_counts = _unary(_bits, lambda b, value: _call(b, "llvm.ctpop.v16i32", _bits.llvm, value))
bit_count = intrinsic(_bit_count)
#: These do `bit_counts` in two steps. Up to 31 `byte_counts` can be added before `byte_sums`.
byte_counts, byte_sums = _unary(_bits, _byte_counts), _unary(_bits, _byte_sums)
#: The inclusive prefix sum over the lanes.
running_sum = _unary(_bits, _running_sum)
#: Broadcasts the last lane to every lane.
last = _unary(_bits, lambda b, v: b.shuffle_vector(v, v, _constant([LANES - 1] * LANES)))
#: The sum of the lanes.
total = _unary(types.int64, _total)
#: Whether any lane is not zero.
any_set = _unary(types.boolean, _any_set)
ceiling, multiply_add = intrinsic(_ceiling), intrinsic(_multiply_add)
#: Shifts the lowest bits of each float into its exponent field.
exponent_bits = intrinsic(_exponent_bits)


def _define(symbol: Any, emit: Callable[..., Any]) -> None:
    """Define an operator or a function for two vectors of one type."""

    def result(a: Any, b: Any) -> Any:
        return a if isinstance(a, _VectorType) and a == b else None

    type_callable(symbol)(lambda _: result)
    lower_builtin(symbol, _VectorType, _VectorType)(lambda c, b, s, a: emit(b, s.args[0], *a))


def _instruction(name: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if kind.floats else name)(a, b)

    return emit


def _select(relation: str) -> Callable[..., Any]:
    """Return an emitter of ``a if a <relation> b else b``, lane by lane."""

    def emit(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        if kind.floats:
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if kind.lane.signed else builder.icmp_unsigned
        return builder.select(compare(relation, a, b), a, b)

    return emit


def _gap(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    if kind.floats:
        return _call(builder, f"llvm.fabs.{kind.code}", kind.llvm, builder.fsub(a, b))
    if kind.lane.signed:
        return _call(
            builder, f"llvm.abs.{kind.code}", kind.llvm, builder.sub(a, b), ir.IntType(1)(0)
        )
    return builder.sub(_select(">")(builder, kind, a, b), _select("<")(builder, kind, a, b))


def gap(a: Any, b: Any) -> Any:
    """Return ``|a − b|`` for numbers or vectors, in their own type, even if it is unsigned."""
    return max(a, b) - min(a, b)


def larger(a: Any, b: Any) -> Any:
    """Return the maximum of two numbers or vectors, without the test for NaN that `max` makes."""
    return a if a > b else b


def smaller(a: Any, b: Any) -> Any:
    """Return the minimum of two vectors, lane by lane."""
    return a if a < b else b


def _gap_of_numbers(a: Any, b: Any) -> Any:
    if isinstance(a, types.Float):
        return lambda a, b: abs(a - b)
    if isinstance(a, types.Integer):
        kind = getattr(np, a.name)
        return lambda a, b: kind(max(a, b) - min(a, b))
    return None


for _name in ("and_", "or_", "xor", "add", "sub", "mul"):
    _define(getattr(operator, _name), _instruction(_name))
for _function, _emit in ((gap, _gap), (larger, _select(">")), (smaller, _select("<"))):
    _define(_function, _emit)
overload(gap, strict=False)(_gap_of_numbers)
overload(larger, strict=False)(lambda a, b: larger if isinstance(a, types.Number) else None)


@kernel
def new_rows(count: int) -> Array:
    """Allocate `count` vectors of zeros, aligned so that none straddles two cache lines."""
    buffer = np.zeros((count + 1) * LANES, np.uint32)
    skip = np.int64(-np.int64(buffer.ctypes.data) % 64 // 4)
    return buffer[skip : skip + count * LANES]


@kernel
def sum_lanes(lanes: Array, used: int, sums: Array) -> None:
    """Add the first `used` partial sums of each moment to `sums`; see `SUM_LANES`."""
    for lane in range(min(used, SUM_LANES)):
        for moment in range(len(lanes) // SUM_LANES):
            sums[moment] += lanes[lane + moment * SUM_LANES]
