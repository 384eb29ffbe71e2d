"""Sums of the same values under thousands of draws of signs, several times faster than a matrix product.

A few families can be signed in only a few ways. Each way is summed once, and a draw then takes one look-up
for those families in place of a multiplication for each (Arlazarov et al. 1970).
"""

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import PADDING, load, padded_rows, splat, store

_GROUP = 5
_WAYS = 2**_GROUP
_GROUPS_AT_ONCE = 16
"""Their table fills the first-level cache."""


def encode_signs(signs: np.ndarray) -> np.ndarray:
    """From the signs of (families, draws) to (draws, groups) of rows in the table."""
    negative = np.pad(signs.T < 0, ((0, 0), (0, -len(signs) % _GROUP))).reshape(signs.shape[1], -1, _GROUP)
    starts = np.arange(negative.shape[1]) % _GROUPS_AT_ONCE * _WAYS
    return (negative @ 2 ** np.arange(_GROUP) + starts).astype(np.uint16)


def empty_table() -> np.ndarray:
    return padded_rows(_GROUPS_AT_ONCE * _WAYS, PADDING, np.float32)


@kernel
def sum_with_signs(
    values: np.ndarray, column: int, codes: np.ndarray, table: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` (draws, lanes) for the vector of `values` (families, outcomes) that starts at `column`."""
    zero = splat(np.float32(0))
    for first in range(0, codes.shape[1], _GROUPS_AT_ONCE):
        last = min(first + _GROUPS_AT_ONCE, codes.shape[1])
        for group in range(first, last):
            start = (group - first) * _WAYS
            store(table, start, 0, zero)
            for bit in range(_GROUP):
                family = group * _GROUP + bit
                value = load(values, family, column) if family < len(values) else zero
                for way in range(start, start + (1 << bit)):
                    store(table, way + (1 << bit), 0, load(table, way, 0) - value)
                    store(table, way, 0, load(table, way, 0) + value)
        for draw in range(np.uint64(len(codes))):
            summed = load(sums, draw, 0) if first else zero
            for group in range(np.uint64(first), np.uint64(last)):
                summed += load(table, codes[draw, group], 0)
            store(sums, draw, 0, summed)
