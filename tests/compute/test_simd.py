import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tsbids.compute import simd


@numba.njit
def lane_by_lane(matrix, results):
    first, second = simd.load(matrix, 0, 1), simd.load(matrix, 1, 1)
    simd.store(results, 0, 0, (first + second) * first / second - simd.broadcast(matrix, 1, 0))
    simd.store(results, 1, 0, simd.shorter(first, second))
    simd.store(results, 2, 0, simd.maximum(first, second))
    simd.store(results, 3, 0, simd.where_less(first, second, simd.splat(matrix[0, 0]), second))
    return simd.lane_count(matrix), simd.total(first), simd.smallest(first), simd.largest(first)


@pytest.mark.parametrize(("dtype", "lanes"), [(np.float32, 16), (np.float64, 8)])
def test_vectors_compute_what_numpy_does(dtype, lanes):
    matrix, results = np.random.default_rng(0).uniform(1, 2, (2, 20)).astype(dtype), np.zeros((4, 20), dtype)
    first, second = matrix[:, 1 : 1 + lanes]
    assert_allclose(lane_by_lane(matrix, results), [lanes, first.sum(), first.min(), first.max()], rtol=1e-6)
    assert_allclose(results[0, :lanes], (first + second) * first / second - matrix[1, 0], atol=1e-5)
    choices = [
        np.minimum(first, second),
        np.maximum(first, second),
        np.where(first < second, matrix[0, 0], second),
    ]
    assert_array_equal(results[1:, :lanes], choices)
    assert not results[:, lanes:].any()


@pytest.mark.parametrize(
    "wrong", [np.ones((20, 20), order="F"), np.ones((20, 40))[:, ::2], np.ones((20, 20), int)], ids=range(3)
)
def test_arrays_whose_rows_are_no_vectors_are_refused(wrong):
    for arguments in ((wrong, np.ones((20, 20))), (np.ones((20, 20)), wrong)):
        with pytest.raises(numba.TypingError, match="C-ordered"):
            lane_by_lane(*arguments)


@pytest.mark.parametrize("size", [1, 16, 17, 116])
def test_padded_rows_start_on_a_cache_line_and_hold_whole_vectors(size):
    for matrix in (*simd.padded(2, size, np.float32), simd.padded_rows(size, size)):
        assert min(matrix.shape) >= size
        assert matrix.ctypes.data % simd.VECTOR_BYTES == matrix.strides[0] % simd.VECTOR_BYTES == 0


def test_a_wide_vector_spans_two_cache_lines():
    @numba.njit
    def scaled_roots(matrix, out):
        simd.prefetch(matrix, 1, 0)
        simd.store(out, 0, 0, simd.root(simd.load_wide(matrix, 1, 2)) * simd.broadcast_wide(matrix, 0, 3))

    matrix, out = np.arange(40.0).reshape(2, 20), np.zeros((1, 20))
    scaled_roots(matrix, out)
    assert_array_equal(out[0], [*(3 * np.sqrt(matrix[1, 2:18])), 0, 0, 0, 0])


def test_a_block_holds_four_rows_in_turn():
    @numba.njit
    def copy_block(matrix, out):
        simd.store(out, 0, 0, simd.load_block(matrix, 1, 2))

    matrix, out = np.arange(42, dtype=np.float32).reshape(6, 7), np.zeros((1, 16), np.float32)
    copy_block(matrix, out)
    assert_array_equal(out.reshape(4, 4), matrix[1:5, 2:6])
