"""A short vector type for numba: one value for each toroidal plane, of one field or of several.

Work arrays have the shape (cells, fields, PLANES), so the planes of a cell fill one SIMD register
and the geometry, the same on every plane, stays scalar. LLVM cannot find this vectorisation itself,
because the field-line stencils are indirect. It lowers the vectors to whatever the CPU has.
A variable that a loop carries must hold 1, 2, 4 or 8 fields: LLVM breaks other sizes into scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from modescope.sample_data.edge_solver.machine import PLANES

Vector = Any  # a value of the numba type Lanes; it exists only inside compiled code
_FLAGS = ("fast",)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
kernel: Decorator = njit(cache=True, nogil=True, error_model="numpy")
inlined: Decorator = njit(inline="always")
_primitive: Decorator = intrinsic(prefer_literal=True)


class Lanes(types.Type):
    """`fields * PLANES` float32 values."""

    def __init__(self, fields: int) -> None:
        self.fields = fields
        self.llvm = ir.VectorType(ir.FloatType(), fields * PLANES)
        super().__init__(name=f"Lanes({fields})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)  # type: ignore[no-untyped-call]


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Repeat a scalar on every lane; a vector passes through."""
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    seed = builder.insert_element(lanes.llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return _shuffle(builder, seed, seed, [0] * lanes.llvm.count)


def _call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * len(values)),
        f"llvm.{name}.v{vector.count}f32",
    )
    return builder.call(function, values)


def _define(operation: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give a binary operation its meaning between two vectors, or a vector and a number."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            vectors = {kind for kind in args if isinstance(kind, Lanes)}
            return signature(vectors.pop(), *args) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pairs = zip(args, sig.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, sig.return_type) for pair in pairs))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(lower)


def larger(first: Vector, second: Vector) -> Vector:
    """The larger value on each lane."""
    raise TypeError("larger() runs only inside a kernel")


def smaller(first: Vector, second: Vector) -> Vector:
    """The smaller value on each lane."""
    raise TypeError("smaller() runs only inside a kernel")


_define(operator.add, lambda b, x, y: b.fadd(x, y, flags=_FLAGS))
_define(operator.sub, lambda b, x, y: b.fsub(x, y, flags=_FLAGS))
_define(operator.mul, lambda b, x, y: b.fmul(x, y, flags=_FLAGS))
_define(operator.truediv, lambda b, x, y: b.fdiv(x, y))
# A NaN in the first argument survives, so that a floor cannot hide an instability.
_define(larger, lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
_define(smaller, lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))


def _address(context: Any, builder: Any, sig: Any, args: Any, lanes: Lanes) -> Any:
    """Pointer to array[cell, field, 0], given (array, cell, field, ...)."""
    array = context.make_array(sig.args[0])(context, builder, args[0])
    index = [context.cast(builder, args[k], sig.args[k], types.intp) for k in (1, 2)]
    row = builder.mul(index[0], builder.extract_value(array.shape, 1))
    offset = builder.mul(builder.add(row, index[1]), index[0].type(PLANES))
    return builder.bitcast(builder.gep(array.data, [offset]), lanes.llvm.as_pointer())


def _is_work_array(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 3 and array.layout == "C")


@_primitive
def load(typing: Any, array: Any, cell: Any, field: Any, count: Any) -> Any:
    """array[cell, field : field + count, :]; `count` is a constant."""
    if not (_is_work_array(array) and isinstance(count, types.IntegerLiteral)):
        return None
    lanes = Lanes(count.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, sig, args, lanes), align=4, typ=lanes.llvm)

    return lanes(array, cell, field, count), emit


@_primitive
def store(typing: Any, array: Any, cell: Any, field: Any, value: Any) -> Any:
    """Write `value` to array[cell, field:, :]."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, sig, args, value), align=4)
        return context.get_dummy_value()

    return (types.none(array, cell, field, value), emit) if _is_work_array(array) else None


@_primitive
def filled(typing: Any, value: Any, count: Any) -> Any:
    """`count` fields that hold one number; `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(count.literal_value)
    return lanes(value, count), lambda c, b, sig, args: _spread(c, b, args[0], value, lanes)


@_primitive
def split(typing: Any, value: Any) -> Any:
    """A tuple with one vector for each field."""
    result = types.UniTuple(Lanes(1), value.fields)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        orders = [[k * PLANES + p for p in range(PLANES)] for k in range(value.fields)]
        parts = [_shuffle(builder, args[0], args[0], order) for order in orders]
        return context.make_tuple(builder, result, parts)

    return result(value), emit


@_primitive
def join(typing: Any, parts: Any) -> Any:
    """The inverse of `split`."""
    lanes = Lanes(len(parts))
    size = lanes.llvm.count

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        whole = lanes.llvm(ir.Undefined)
        for k, part in enumerate(cgutils.unpack_tuple(builder, args[0])):
            wide = _shuffle(builder, part, part, [p % PLANES for p in range(size)])
            order = [p + size * (p // PLANES == k) for p in range(size)]
            whole = _shuffle(builder, whole, wide, order)
        return whole

    return lanes(parts), emit


@_primitive
def from_plane(typing: Any, value: Any, shift: Any) -> Any:
    """On each plane k, the values of plane k + shift (periodic); `shift` is a constant."""
    if not isinstance(shift, types.IntegerLiteral):
        return None
    step = shift.literal_value
    order = [p - p % PLANES + (p + step) % PLANES for p in range(value.llvm.count)]
    return value(value, shift), lambda c, b, sig, args: _shuffle(b, args[0], args[0], order)


@_primitive
def root(typing: Any, value: Any) -> Any:
    """The square root on each lane."""
    return value(value), lambda c, b, sig, args: _call(b, "sqrt", args[0])


@_primitive
def magnitude(typing: Any, value: Any) -> Any:
    """The absolute value on each lane."""
    return value(value), lambda c, b, sig, args: _call(b, "fabs", args[0])
