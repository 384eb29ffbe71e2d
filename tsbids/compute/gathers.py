"""Vectors of float32 from arrays that are not padded: rows of any length, points, and the voxels around them.

Lanes past the end of an array read as 0, and are not written.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from tsbids.compute.simd import Vector, call_llvm, intrinsic, repeat

_VECTOR = Vector(types.float32)
LANES = _VECTOR.lanes
_INDEX, _FLOAT = ir.IntType(32), ir.FloatType()


def _require(array: Any, dimensions: int) -> Any:
    if not (
        isinstance(array, types.Array)
        and (array.dtype, array.ndim, array.layout) == (types.float32, dimensions, "C")
    ):
        raise TypingError(f"This needs a C-ordered array of float32 with {dimensions} axes, not {array}.")
    return array


def _numbers(values: range) -> Any:
    return ir.VectorType(_INDEX, len(values))([*values])


def _stretch(
    context: Any, builder: Any, signature: Any, arguments: Any, per_lane: int
) -> tuple[Any, Any, Any]:
    """Of `array[first]`, the first two arguments: its address, whether a whole vector follows, and a mask."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start, places = builder.mul(arguments[1], arguments[1].type(per_lane)), _numbers(range(per_lane * LANES))
    left, count = builder.trunc(builder.sub(array.nitems, start), _INDEX), places.type.count
    address = builder.bitcast(builder.gep(array.data, [start]), ir.VectorType(_FLOAT, count).as_pointer())
    mask = builder.icmp_signed("<", places, repeat(builder, left, places.type))
    return address, builder.icmp_signed(">=", left, _INDEX(count)), mask


def _load(builder: Any, address: Any, is_whole: Any, mask: Any) -> Any:
    kind = ir.VectorType(_FLOAT, mask.type.count)
    loaded = cgutils.alloca_once(builder, kind)
    # Processors do not read ahead of masked loads, so only the last one is masked.
    with builder.if_else(is_whole, likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load(address, align=4), loaded)
        with partial:
            name, arguments = f"llvm.masked.load.v{kind.count}f32.p0", [address, _INDEX(4), mask, kind(None)]
            builder.store(call_llvm(builder, name, arguments, kind), loaded)
    return builder.load(loaded)


@intrinsic
def load_part(typing: Any, row: Any, first: Any) -> Any:
    """The vector that starts at `row[first]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(builder, *_stretch(context, builder, signature, arguments, 1))

    return _VECTOR(_require(row, 1), types.intp), generate


@intrinsic
def store_part(typing: Any, row: Any, first: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, is_whole, mask = _stretch(context, builder, signature, arguments, 1)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(arguments[2], address, align=4)
            with partial:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                call_llvm(builder, name, [arguments[2], address, _INDEX(4), mask], ir.VoidType())

    return types.none(_require(row, 1), types.intp, _VECTOR), generate


@intrinsic
def load_points(typing: Any, points: Any, first: Any) -> Any:
    """The three coordinates of (n, 3) `points` from the `first` on, as three vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mixed = _load(builder, *_stretch(context, builder, signature, arguments, 3))
        axes = [
            builder.shuffle_vector(mixed, mixed, _numbers(range(axis, 3 * LANES, 3))) for axis in range(3)
        ]
        return context.make_tuple(builder, signature.return_type, axes)

    return types.UniTuple(_VECTOR, 3)(_require(points, 2), types.intp), generate


@intrinsic
def count_from(typing: Any, first: Any) -> Any:
    """`first`, `first + 1` and so on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        steps = _numbers(range(LANES))
        counted = builder.add(repeat(builder, builder.trunc(arguments[0], _INDEX), steps.type), steps)
        return builder.sitofp(counted, ir.VectorType(_FLOAT, LANES))

    return _VECTOR(types.intp), generate


@intrinsic
def load_corners(typing: Any, data: Any, i: Any, j: Any, k: Any) -> Any:
    """The eight voxels from `data[i, j, k]` to `data[i + 1, j + 1, k + 1]`, in C order. They must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, indices = (
            context.make_array(data)(context, builder, arguments[0]),
            ir.VectorType(_INDEX, LANES),
        )
        _, rows, columns = (
            builder.trunc(size, _INDEX) for size in cgutils.unpack_tuple(builder, array.shape)
        )
        plane, row, column = (builder.fptosi(each, indices) for each in arguments[1:])
        line = builder.add(builder.mul(plane, repeat(builder, rows, indices)), row)
        offsets = builder.add(builder.mul(line, repeat(builder, columns, indices)), column)
        lanes = [
            builder.zext(builder.extract_element(offsets, _INDEX(n)), ir.IntType(64)) for n in range(LANES)
        ]
        area, corners = builder.mul(rows, columns), []
        for step in (_INDEX(0), columns, area, builder.add(area, columns)):
            # Two neighbours are read as one double.
            start, pairs = builder.gep(array.data, [step]), ir.VectorType(ir.DoubleType(), LANES)(None)
            for n, offset in enumerate(lanes):
                address = builder.bitcast(builder.gep(start, [offset]), ir.DoubleType().as_pointer())
                pairs = builder.insert_element(pairs, builder.load(address, align=4), _INDEX(n))
            both = builder.bitcast(pairs, ir.VectorType(_FLOAT, 2 * LANES))
            corners += [builder.shuffle_vector(both, both, _numbers(range(n, 2 * LANES, 2))) for n in (0, 1)]
        return context.make_tuple(builder, signature.return_type, corners)

    return types.UniTuple(_VECTOR, 8)(_require(data, 3), _VECTOR, _VECTOR, _VECTOR), generate
