"""The null distribution of the robust t: Freedman and Lane's permutation, by flipping each family's signs.

Normal scores are symmetric, so where nothing differs a family's residuals are as likely as their opposites.
Unlike shuffling, this holds when spreads differ, when relatives are alike, and for a change over visits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import PADDING, load, maximum, padded_rows, root, splat, store, where_less
from tsbids.stats.linear import CONFIDENCE, LinearModel
from tsbids.stats.signed_sums import empty_table, encode_signs, sum_with_signs

OUTCOMES_AT_ONCE = 256

_TILE_DRAWS = 1000
"""The sums of this many draws stay in the processor's cache."""
_TIE = 1e-4
"""A permuted t within this share of the observed one is a tie, and counts against the finding."""
_LARGEST_T = 100
"""Rounding swamps a permuted variance beyond this."""
_SAME_TAILS = 1e-4
"""Two t distributions whose 1 / df differ by less have tails within 2% of each other, out to t = 5."""


def draw_signs(families: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(people, count). A family's signs depend only on its number and the seed."""
    draws = np.random.default_rng(seed).random((families.max() + 1, count), np.float32)
    return np.sign(draws - np.float32(0.5 - 2**-25))[families]


class Permutations:
    """Refits one model to flipped residuals, for many outcomes and draws at once.

    The robust variance of flipped residuals is a constant, plus products of a few of their weighted sums.
    Products that hardly vary between draws are replaced by their means, so large studies need few sums.
    """

    def __init__(self, model: LinearModel, count: int, seed: int) -> None:
        self.model, self.count = model, count
        self.signs = draw_signs(model.families, count, seed)
        self._members = model.members.astype(np.float32)
        self._codes = encode_signs(self._members @ self.signs)
        self._unshrinker = model.unshrinker(model.nuisance)
        partners, directions, gains = _variance_terms(model)
        steady = np.cumsum(gains**2) < _SAME_TAILS * model.rank**2
        self._gains = gains[~steady].astype(np.float32)
        self._factors = np.hstack([model.tested, partners, directions[:, ~steady]]).T.astype(
            np.float32, order="C"
        )
        one, other = (model.members.T @ model.members).nonzero()
        constant = np.vecdot(model.weights[one], model.weights[other])
        constant += (directions[one] * directions[other]) @ (gains * steady)
        self._constant = sparse.csr_array((constant, (one, other)))

    def residuals(self, outcomes: np.ndarray) -> np.ndarray:
        """What is flipped, as (outcomes, people), scaled so that the constant of the variance is 1."""
        residuals = self._unshrinker @ self.model.adjust(outcomes)
        constant = np.einsum("po,po->o", residuals, self._constant @ residuals)
        return (residuals / np.sqrt(np.maximum(constant, 1e-30))).T.astype(np.float32, order="C")

    def t(self, residuals: np.ndarray, first: int = 0, stop: int | None = None) -> np.ndarray:
        """The robust t as (outcomes, draws), for the draws from `first` up to `stop`."""
        codes, each = self._codes[first:stop], len(self._factors)
        padded = np.pad(residuals.T, ((0, 0), (0, -len(residuals) % PADDING)))
        values = np.stack([self._members @ (factor[:, None] * padded) for factor in self._factors])
        t = np.empty((padded.shape[1], len(codes)), np.float32)
        sums = padded_rows(each * _TILE_DRAWS, PADDING, np.float32).reshape(each, _TILE_DRAWS, PADDING)
        _permuted_t(values, codes, self.model.rank, self._gains, empty_table(), sums, t)
        return t[: len(residuals)]


def _variance_terms(model: LinearModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What fitting the model to x adds to its robust variance, as `partners`, `directions` and `gains`.

    That is (x @ tested) @ (x @ partners) + gains @ (x @ directions)^2, with the smallest gains first.
    """
    flat = model.loadings.reshape(-1, model.basis.shape[1])
    shared = sum(
        weight[:, None] * (model.members.T @ loading)
        for weight, loading in zip(model.weights.T, model.loadings.swapaxes(0, 1), strict=True)
    )
    corrections = model.basis @ (flat.T @ flat) - 2 * shared
    others = np.linalg.qr(np.hstack([model.tested, model.nuisance, corrections]))[0][:, model.rank :]
    axes, rank = np.hstack([model.tested, others]), model.rank
    form = (axes.T @ model.basis) @ (corrections.T @ axes)
    form = (form + form.T) / 2
    gains, vectors = np.linalg.eigh(form[rank:, rank:])
    order = np.abs(gains).argsort()
    partners = model.tested @ form[:rank, :rank] + 2 * others @ form[rank:, :rank]
    return partners, others @ vectors[:, order], gains[order]


@kernel(fastmath=True)
def _permuted_t(
    values: np.ndarray,
    codes: np.ndarray,
    rank: int,
    gains: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    t: np.ndarray,
) -> None:
    """Fill `t`. `values` is (sums, families, outcomes): tested ones, their partners, one for each gain."""
    zero, one = splat(np.float32(0)), splat(np.float32(1))
    flat, stride = sums.reshape(-1, PADDING), _TILE_DRAWS
    for outcome in range(0, len(t), PADDING):
        for first in range(0, len(codes), stride):
            tile = codes[first : first + stride]
            for index in range(len(values)):
                sum_with_signs(values[index], outcome, tile, table, sums[index])
            for draw in range(len(tile)):
                variance, explained = one, zero
                for index in range(rank):
                    tested = load(flat, index * stride + draw, 0)
                    variance += tested * load(flat, (rank + index) * stride + draw, 0)
                    explained += tested * tested
                for index in range(len(gains)):
                    other = load(flat, (2 * rank + index) * stride + draw, 0)
                    variance += gains[index] * other * other
                size = root(explained / maximum(variance, 1e-20))
                store(flat, draw, 0, where_less(zero, load(flat, draw, 0), size, zero - size))
            for block in range(0, len(tile), 64):
                for lane in range(np.uint64(PADDING)):
                    for draw in range(np.uint64(block), np.uint64(min(block + 64, len(tile)))):
                        t[np.uint64(outcome) + lane, np.uint64(first) + draw] = flat[draw, lane]


@dataclass(frozen=True, eq=False)
class Outcome:
    p: np.ndarray
    """(outcomes,), two-sided."""
    critical: np.ndarray
    """(outcomes,): the t beyond which p is at most 0.05. It gives the 95% interval."""
    largest: np.ndarray
    """(draws,): the largest permuted t of the primary outcomes."""


def reachable(t: np.ndarray) -> np.ndarray:
    """The size at which a permuted t counts as being as large as this one."""
    return np.minimum(np.abs(t), _LARGEST_T) * (1 - _TIE)


def permutation_test(
    permutations: Permutations, outcomes: np.ndarray, t: np.ndarray, primary: np.ndarray, alpha: float
) -> Outcome:
    """Test each column of (people, outcomes), whose observed statistic is `t`.

    A test that is not `primary` stops once its p is sure to end above `alpha` (Besag and Clifford).
    """
    count = permutations.count
    residuals, observed = permutations.residuals(outcomes), reachable(t).astype(np.float32)
    p, critical, largest = np.full(len(t), np.nan), np.full(len(t), np.nan), np.zeros(count, np.float32)
    pending = np.flatnonzero(np.isfinite(t))
    null = np.empty((len(pending), 0), np.float32)
    early = () if primary.all() else (each for each in (1000, 2000, 4000) if each < count)
    for stop in (*early, count):
        first = null.shape[1]
        drawn = permutations.t(residuals[pending], first, stop)
        np.abs(drawn, out=drawn)
        largest[first:stop] = drawn.max(axis=0, where=primary[pending, None], initial=0)
        null = np.hstack([null, drawn]) if first else drawn
        reached = 1 + (null >= observed[pending, None]).sum(axis=1, dtype=np.int32)
        done = (stop == count) | ((reached > alpha * (count + 1)) & ~primary[pending])
        finished, null = (null, null[:0]) if done.all() else (null[done], null[~done])
        place = stop - int((1 - CONFIDENCE) * (stop + 1))
        finished.partition(place, axis=1)
        p[pending[done]], critical[pending[done]] = reached[done] / (stop + 1), finished[:, place]
        pending = pending[~done]
    return Outcome(p, critical / (1 - _TIE), largest)
