"""Recursive feature elimination with a linear SVM (Guyon et al. 2002)."""

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import (
    TILE_BYTES,
    broadcast_tile,
    lane_count,
    load,
    load_tile,
    padded,
    padded_rows,
    prefetch,
    store,
)
from tsbids.learning.svm.continuation import WORK_ROWS, eliminate_singly, feature_weight, new_basis, settle
from tsbids.learning.svm.solver import decide, initial_state, recompute_residual, solve

TOLERANCE = 1e-6
"""Far tighter than libsvm's default, since one swap in the ranking changes every later step."""
_BLOCK = 64
"""Features whose values fit in the processor's nearer caches together."""
_DROPPED_AT_ONCE = 32


def subset_sizes(features: int, single_step_features: int) -> np.ndarray:
    """The numbers of features along the path, from all of them down to one."""
    sizes = []
    while features > single_step_features:
        sizes.append(features)
        features = max(features - max(features // 10, 1), single_step_features)
    return np.concatenate([np.array(sizes, int), np.arange(features, 0, -1)])


def feature_rows(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `eliminate` takes of (people, features): a padded row for each feature, and the kernel matrix."""
    values = padded_rows(features.shape[1], len(features))
    values[:, : len(features)] = features.T
    return values, features @ features.T


@kernel
def _refit(
    grams: np.ndarray,
    states: np.ndarray,
    decisions: np.ndarray,
    step: int,
    inverse: np.ndarray,
    work: np.ndarray,
    places: np.ndarray,
) -> None:
    """Pairwise steps crawl with fewer features than people, so they get only as long as pivots would take."""
    patience = states.shape[2] ** 2 // 16
    for path in range(len(states)):
        gram, state = grams[path], states[path]
        recompute_residual(gram, state, places[2])
        if solve(gram, state, TOLERANCE, patience) == patience:
            inverse[:], work[:] = 0, 0
            settle(gram, state, TOLERANCE, inverse, new_basis(gram, state, inverse, places[0]), work, places)
        decide(state, decisions[path, step])


@kernel
def _absolute_weights(values: np.ndarray, orders: np.ndarray, alive: int, states: np.ndarray) -> np.ndarray:
    """(paths, alive). The paths go through the features side by side, so each is fetched from memory once."""
    weights, places = np.empty((len(states), alive)), np.zeros(len(states), np.int64)
    for end in range(_BLOCK, len(values) + _BLOCK, _BLOCK):
        for path in range(len(states)):
            place, state = places[path], states[path]
            while place < alive and orders[path, place] < end:
                weights[path, place] = abs(feature_weight(values, orders[path, place], state))
                place += 1
            places[path] = place
    return weights


@kernel
def _drop(order: np.ndarray, weights: np.ndarray, limit: float, count: int) -> None:
    """Move the `count` features whose weight is at most `limit` behind the others."""
    ties = count - np.sum(weights < limit)
    weak, kept, gone = np.empty(count + 1, order.dtype), np.uint64(0), np.uint64(0)
    for place in range(np.uint64(len(weights))):
        goes = (weights[place] < limit) | ((weights[place] == limit) & (ties > 0))
        ties -= weights[place] == limit
        weak[gone] = order[kept] = order[place]
        gone, kept = gone + np.uint64(goes), kept + np.uint64(not goes)
    for row in range(np.uint64(count)):
        order[kept + row] = weak[row]


@kernel
def _subtract_products(
    gram: np.ndarray, people: int, values: np.ndarray, features: np.ndarray, block: np.ndarray
) -> None:
    """Take `features` out of the kernel matrix. BLAS needs a copy of them, and is slow on few people."""
    lanes = lane_count(values)
    for first in range(0, len(features), len(block)):
        count = min(len(block), len(features) - first)
        for slot in range(count):
            for column in range(0, people, lanes):
                store(block, slot, column, load(values, features[first + slot], column))
        coming = first + count
        for row in range(0, people, 4):
            for column in range(0, row + 4, TILE_BYTES // gram.itemsize):
                # The next block's features lie scattered in memory, so they are sent for in good time.
                if coming < min(first + 2 * count, len(features)):
                    for line in range(0, people, lanes):
                        prefetch(values, features[coming], line)
                    coming += 1
                sum0, sum1 = load_tile(gram, row, column), load_tile(gram, row + 1, column)
                sum2, sum3 = load_tile(gram, row + 2, column), load_tile(gram, row + 3, column)
                for slot in range(count):
                    across = load_tile(block, slot, column)
                    sum0 -= broadcast_tile(block, slot, row) * across
                    sum1 -= broadcast_tile(block, slot, row + 1) * across
                    sum2 -= broadcast_tile(block, slot, row + 2) * across
                    sum3 -= broadcast_tile(block, slot, row + 3) * across
                store(gram, row, column, sum0)
                store(gram, row + 1, column, sum1)
                store(gram, row + 2, column, sum2)
                store(gram, row + 3, column, sum3)
    for row in range(np.uint64(people)):
        for column in range(row):
            gram[column, row] = gram[row, column]


@kernel
def _finish(
    values: np.ndarray,
    grams: np.ndarray,
    states: np.ndarray,
    orders: np.ndarray,
    alive: int,
    decisions: np.ndarray,
    step: int,
    inverse: np.ndarray,
    work: np.ndarray,
    places: np.ndarray,
) -> None:
    for path in range(len(states)):
        gram, state = grams[path], states[path]
        recompute_residual(gram, state, places[2])
        inverse[:], work[:] = 0, 0
        eliminate_singly(
            values,
            gram,
            state,
            TOLERANCE,
            orders[path][:alive],
            decisions[path][step:],
            inverse,
            work,
            places,
        )


def eliminate(
    values: np.ndarray,
    gram: np.ndarray,
    signs: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Follow one path along `sizes`, which may be cut short, for each row of the bounds (paths, people).

    `values` and `gram` are from `feature_rows`, and the bounds are as in `solver`.
    Returns each path's features, such that the first `size` are the subset of each size, and everyone's
    decision values (paths, sizes, people).
    """
    paths, people = lower.shape
    decisions, orders = np.empty((paths, len(sizes), people)), np.tile(np.arange(len(values)), (paths, 1))
    states, grams = initial_state(signs, lower, upper), padded(paths, people, np.float64)
    grams[:, :people, :people] = gram
    scratch = padded_rows(_DROPPED_AT_ONCE, people)
    (inverse,), work = padded(1, people + 2, np.float64), padded_rows(WORK_ROWS, people + 2)
    places = np.tile(np.arange(work.shape[1], dtype=np.uint32), (3, 1))

    step = 0
    while step + 1 < len(sizes) and (count := sizes[step] - sizes[step + 1]) > 1:
        _refit(grams, states, decisions, step, inverse, work, places)
        weights = _absolute_weights(values, orders, sizes[step], states)
        for own_gram, order, own in zip(grams, orders, weights, strict=True):
            _drop(order, own, np.partition(own, count - 1)[count - 1], count)
            _subtract_products(own_gram, people, values, order[sizes[step + 1] : sizes[step]], scratch)
        step += 1

    _finish(values, grams, states, orders, sizes[step], decisions, step, inverse, work, places)
    return orders, decisions
