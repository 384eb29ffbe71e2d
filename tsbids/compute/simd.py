"""Explicit SIMD for kernels: a cache line of floats as one value.

The rows of a connectome or a kernel matrix are too short for numba's loop vectoriser, which spends them on
alias checks and remainders. LLVM maps these vectors onto whatever registers the processor has. Nothing here
checks bounds: use matrices from `padded` or `padded_rows`, whose rows hold a whole number of vectors.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.core.errors import TypingError
from numba.extending import models, overload, register_model

VECTOR_BYTES = 64
PADDING = 16
"""The most lanes in a vector: those of float32."""

intrinsic: Any = extending.intrinsic
"""Untyped, since numba's annotations take the typing context for an argument of the call."""


class Vector(types.Type):
    def __init__(self, dtype: types.Float, lines: int = 1) -> None:
        self.dtype, self.lines = dtype, lines
        self.lanes = lines * 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {lines})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def padded_size(size: int) -> int:
    return -(-size // PADDING) * PADDING


def _aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating]) -> np.ndarray:
    itemsize, values = np.dtype(dtype).itemsize, math.prod(shape)
    memory = np.zeros(values + VECTOR_BYTES // itemsize, dtype)
    start = -memory.ctypes.data % VECTOR_BYTES // itemsize
    return memory[start : start + values].reshape(shape)


def padded(count: int, size: int, dtype: type[np.floating]) -> np.ndarray:
    """A stack of `count` zero matrices with room for (size, size), each row starting on a cache line."""
    rows, lanes = padded_size(size), VECTOR_BYTES // np.dtype(dtype).itemsize
    # With an odd number of vectors in a row, a column does not crowd into a few sets of the cache.
    return _aligned_zeros((count, rows, (rows // lanes | 1) * lanes), dtype)


def padded_rows(rows: int, size: int, dtype: type[np.floating] = np.float64) -> np.ndarray:
    """Zeros (rows, `padded_size(size)`), each row starting on a cache line."""
    return _aligned_zeros((rows, padded_size(size)), dtype)


def _vector_of(matrix: Any, lines: int = 1) -> Vector:
    """Refuses an array in which the elements of a row are not next to each other."""
    is_matrix = isinstance(matrix, types.Array) and matrix.ndim == 2 and matrix.layout == "C"
    if not (is_matrix and isinstance(matrix.dtype, types.Float)):
        raise TypingError(f"Vectors need a C-ordered matrix of floats, not {matrix}.")
    return Vector(matrix.dtype, lines)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `matrix[row, column]`, which are the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:3])


def call_llvm(builder: Any, name: str, arguments: Any, result: Any = None) -> Any:
    """Call one of LLVM's own functions. Its result is by default of the first argument's type."""
    kind = ir.FunctionType(result or arguments[0].type, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def repeat(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector_type.count)(None))


def _readers(lines: int) -> tuple[Any, Any]:
    @intrinsic
    def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments)
            pointer_type = context.get_value_type(signature.return_type).as_pointer()
            return builder.load(builder.bitcast(address, pointer_type), align=1)

        return _vector_of(matrix, lines)(matrix, types.intp, types.intp), generate

    @intrinsic
    def broadcast(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            scalar = builder.load(_address(context, builder, signature, arguments))
            return repeat(builder, scalar, context.get_value_type(signature.return_type))

        return Vector(matrix.dtype, lines)(matrix, types.intp, types.intp), generate

    return load, broadcast


load, broadcast = _readers(1)
"""The vector that starts at `matrix[row, column]`, and that one value in every lane."""
load_wide, broadcast_wide = _readers(2)
"""The same over two cache lines, which is `PADDING` doubles: one sum need then not wait for the other."""
TILE_BYTES = VECTOR_BYTES * (2 if "+avx512f" in codegen.get_host_cpu_features() else 1)
load_tile, broadcast_tile = _readers(TILE_BYTES // VECTOR_BYTES)
"""The same for a row of a tile of four: as wide as lets the whole tile stay in the processor's registers."""


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch the cache line of `matrix[row, column]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        for_reading, second_level, of_data = map(cgutils.int32_t, (0, 2, 1))
        call_llvm(builder, "llvm.prefetch.p0", [address, for_reading, second_level, of_data], ir.VoidType())

    return types.none(matrix, types.intp, types.intp), generate


@intrinsic
def load_block(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The block of four rows that starts at `matrix[row, column]`, row after row in one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, (array, first, start) = context.get_value_type(signature.return_type), arguments
        pointer_type = ir.VectorType(whole.element, whole.count // 4).as_pointer()
        places = ((array, builder.add(first, first.type(step)), start) for step in range(4))
        pointers = (builder.bitcast(_address(context, builder, signature, at), pointer_type) for at in places)
        parts = [builder.load(pointer, align=1) for pointer in pointers]
        while len(parts) > 1:
            lanes = 2 * parts[0].type.count
            both = ir.VectorType(ir.IntType(32), lanes)([*range(lanes)])
            parts = [builder.shuffle_vector(*parts[at : at + 2], both) for at in range(0, len(parts), 2)]
        return parts[0]

    return _vector_of(matrix)(matrix, types.intp, types.intp), generate


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return repeat(builder, arguments[0], context.get_value_type(signature.return_type))

    return Vector(scalar)(scalar), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), align=1)

    return types.none(matrix, types.intp, types.intp, _vector_of(matrix, vector.lines)), generate


@intrinsic
def where_less(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `first < second`, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return first(first, first, first, first), generate


def _function(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}", arguments)

        return vector(vector), generate

    return apply


root, floor = _function("sqrt"), _function("floor")

Instruction = Callable[[Any, Any, Any], Any]
"""From a builder and two vectors to one."""


def _arithmetic(name: str) -> Instruction:
    # "contract" lets a product and a sum become one instruction.
    return lambda builder, first, second: getattr(builder, name)(first, second, flags=("contract",))


def _choice(comparison: str) -> Instruction:
    return lambda builder, *pair: builder.select(builder.fcmp_ordered(comparison, *pair), *pair)


def _choice_by_bits(builder: Any, *pair: Any) -> Any:
    if pair[0].type.element != ir.FloatType():
        # Only AVX-512 has a minimum of 64-bit integers.
        return _choice("<")(builder, *pair)
    integers = ir.VectorType(ir.IntType(32), pair[0].type.count)
    first, second = (builder.bitcast(each, integers) for each in pair)
    least = builder.select(builder.icmp_unsigned("<", first, second), first, second)
    return builder.bitcast(least, pair[0].type)


def _lane_by_lane(instruction: Instruction) -> Any:
    """Either operand may be a single number, which then stands in every lane."""

    @intrinsic
    def apply(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = context.get_value_type(vector)
            return instruction(
                builder, *(a if a.type == kind else repeat(builder, a, kind) for a in arguments)
            )

        vector = first if isinstance(first, Vector) else second
        return vector(
            *(vector if isinstance(each, Vector) else vector.dtype for each in (first, second))
        ), generate

    return apply


def _across_lanes(instruction: Instruction) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (rest,) = arguments
            while half := rest.type.count // 2:
                picks = [ir.VectorType(ir.IntType(32), half)([*range(at, at + half)]) for at in (0, half)]
                rest = instruction(builder, *(builder.shuffle_vector(rest, rest, pick) for pick in picks))
            return builder.extract_element(rest, ir.IntType(32)(0))

        return vector.dtype(vector), generate

    return reduce


maximum = _lane_by_lane(_choice(">"))
shorter = _lane_by_lane(_choice_by_bits)
"""The minimum of values that are not negative. Compared as integers, they leave the adders free."""
smallest, largest = _across_lanes(_choice("<")), _across_lanes(_choice(">"))
total = _across_lanes(_arithmetic("fadd"))


@intrinsic
def lane_count(typing: Any, matrix: Any) -> Any:
    """How many of this matrix's elements a vector holds, as a compile-time constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, Vector(matrix.dtype).lanes)

    return types.intp(matrix), generate


def _define_operator(symbol: Any, name: str) -> None:
    apply = _lane_by_lane(_arithmetic(name))

    @overload(symbol)
    def select(first, second):  # type: ignore[no-untyped-def]  # numba compares annotations
        if isinstance(first, Vector) or isinstance(second, Vector):
            return lambda first, second: apply(first, second)
        return None


for _symbol, _name in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_symbol, _name)
