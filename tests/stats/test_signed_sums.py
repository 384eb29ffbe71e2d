import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tsbids.stats.signed_sums import empty_table, encode_signs, sum_with_signs


@given(st.integers(0, 1000), st.integers(1, 250), st.integers(1, 40))
def test_sums_equal_the_matrix_product(seed, families, draws):
    rng = np.random.default_rng(seed)
    values, signs = rng.normal(size=(families, 32)).astype(np.float32), rng.choice([-1, 1], (families, draws))
    sums = np.full((draws, 16), np.nan, np.float32)
    sum_with_signs(values, 16, encode_signs(signs), empty_table(), sums)
    assert_allclose(sums, signs.T @ values[:, 16:], atol=1e-4)
