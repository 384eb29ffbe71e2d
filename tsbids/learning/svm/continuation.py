"""Warm starts for the linear SVM along the path of feature elimination.

Pairwise steps crawl on a linear kernel of low rank, so the solution is carried from one feature set to
the next by exact pivots instead. The people on the margin form a basis, whose bordered kernel matrix
`[[0, 1'], [1, K]]` is kept inverted by rank-one updates (Cauwenberghs and Poggio 2001). Dropping a feature
is the constraint that its weight be zero, and enters like one more, unbounded, coefficient.

The solver has the last word on every start, so rounding in the inverse can cost time but not accuracy.
Slot 0 of `inverse`, `members` and the direction belongs to the intercept; `size` counts it.
"""

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import broadcast, lane_count, load, maximum, splat, store, total, where_less
from tsbids.learning.svm.solver import (
    DUAL,
    FAST_MATH,
    LOWER,
    NUMBER,
    RESIDUAL,
    UPPER,
    add_rows,
    decide,
    extremes,
    first_largest,
    recompute_residual,
    remember_dual,
    solve,
    update_residual,
)

WORK_ROWS = 2
_DIRECTION, _SPARE = range(WORK_ROWS)
_FEATURE = -1
_FLAT = 1e-9
_MOST_PIVOTS_A_PERSON = 20


@kernel(allocates=False, forceinline=True)
def _add_outer(matrix: np.ndarray, vectors: np.ndarray, which: int, factor: float, size: int) -> None:
    """Add `factor` times the outer product of `vectors[which, :size]` with itself."""
    lanes = lane_count(matrix)
    for row in range(size):
        scaled = splat(factor) * broadcast(vectors, which, row)
        for column in range(0, size, lanes):
            store(matrix, row, column, load(matrix, row, column) + scaled * load(vectors, which, column))


@kernel(allocates=False, forceinline=True)
def _restart(gram: np.ndarray, inverse: np.ndarray, members: np.ndarray, person: int) -> int:
    members[1] = person
    inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -gram[person, person], 1.0, 1.0, 0.0
    return 2


@kernel(allocates=False, forceinline=True)
def _leave(inverse: np.ndarray, members: np.ndarray, size: int, slot: int, work: np.ndarray) -> int:
    """Take the member in `slot` out of the basis; the last member moves there."""
    last = size - 1
    pivot = inverse[slot, slot]
    for k in range(0, size, lane_count(inverse)):
        store(work, _SPARE, k, load(inverse, slot, k))
        store(inverse, slot, k, load(inverse, last, k))
    for k in range(last):
        inverse[k, slot] = inverse[k, last]
    work[_SPARE, slot], members[slot] = work[_SPARE, last], members[last]
    _add_outer(inverse, work, _SPARE, -1 / pivot, last)
    return last


@kernel(allocates=False, forceinline=True)
def _first_at_bound(
    state: np.ndarray, members: np.ndarray, size: int, sign: float, work: np.ndarray
) -> tuple[int, float]:
    """The slot of the member who first meets a bound along the direction, and the step that it takes."""
    zero, never = splat(0.0), splat(-np.inf)
    for k in range(np.uint64(1), np.uint64(size)):
        side, member = np.uint64(LOWER if sign * work[_DIRECTION, k] > 0 else UPPER), members[k]
        work[_SPARE, k] = -abs(state[side, member] - state[DUAL, member])
    work[_SPARE, 0] = -np.inf
    nearest, slots = never, zero
    for k in range(0, size, lane_count(work)):
        direction, slot = load(work, _DIRECTION, k), load(state, NUMBER, 0) + splat(float(k))
        speed = where_less(slot, splat(float(size)), maximum(direction, zero - direction), zero)
        closeness = where_less(splat(_FLAT), speed, load(work, _SPARE, k) / speed, never)
        slots, nearest = where_less(nearest, closeness, slot, slots), maximum(closeness, nearest)
    first, closest = first_largest(nearest, slots)
    return first, -closest


@kernel(allocates=False, fastmath=FAST_MATH)
def _enter(
    gram: np.ndarray,
    state: np.ndarray,
    inverse: np.ndarray,
    members: np.ndarray,
    size: int,
    person: int,
    column: np.ndarray,
    slope: float,
    work: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Move one coefficient to its optimum while the basis stays on the margin; return the new `size`.

    `column` is the person's row of `gram`, or the values of the feature if `person` is `_FEATURE`.
    `slope` is how fast the objective falls as the coefficient rises. The residual is left as it was.
    """
    border, diagonal = (0.0, 1.0) if person == _FEATURE else (1.0, column[person])
    sign = 1.0 if slope > 0 else -1.0
    slope = abs(slope)
    direction, spare = work[_DIRECTION], work[_SPARE]
    while True:
        spare[0] = border
        for k in range(1, size):
            spare[k] = column[members[k]]
        for k in range(0, size, lane_count(work)):
            store(work, _DIRECTION, k, splat(0.0))
        add_rows(work, _DIRECTION, _SPARE, size, inverse, slots[:size])
        curvature, excess = diagonal, -border - direction[0]
        for k in range(size):
            curvature -= direction[k] * spare[k]
            excess += direction[k]
        # Whatever the rounding in the inverse, the coefficients must keep summing to zero.
        direction[1] -= excess

        step = slope / curvature if curvature > _FLAT * diagonal else np.inf
        blocker, stop = 0, 0.0
        if person != _FEATURE:
            bound = state[UPPER if sign > 0 else LOWER, person]
            if abs(bound - state[DUAL, person]) <= step:
                step, blocker, stop = abs(bound - state[DUAL, person]), -1, bound
        first, reach = _first_at_bound(state, members, size, sign, work)
        if reach < step:
            step, blocker, stop = (
                reach,
                first,
                state[LOWER if sign * direction[first] > 0 else UPPER, members[first]],
            )
        if not step < np.inf:
            step = 0.0

        move = sign * step
        slope -= step * curvature
        for k in range(1, size):
            state[DUAL, members[k]] -= move * direction[k]
        if person != _FEATURE:
            state[DUAL, person] += move

        if blocker < 0:
            state[DUAL, person] = stop
            return size
        if blocker == 0:
            break
        state[DUAL, members[blocker]] = stop
        if size == 2:
            return _restart(gram, inverse, members, np.int64(members[1]) if person == _FEATURE else person)
        size = _leave(inverse, members, size, blocker, work)

    if person != _FEATURE:
        members[size], direction[size] = person, -1.0
        size += 1
        for k in range(size):
            inverse[k, size - 1] = inverse[size - 1, k] = 0.0
    _add_outer(inverse, work, _DIRECTION, 1 / curvature, size)
    return size


@kernel(allocates=False, forceinline=True)
def _worst_violator(state: np.ndarray, level: float, least: float) -> int:
    """Who would gain most from moving, given the intercept `level`; -1 if nobody gains `least`."""
    rising, highest, falling, lowest = extremes(state, 0.0)
    if not max(highest - level, level - lowest) > least:
        return -1
    return rising if highest - level >= level - lowest else falling


@kernel(allocates=False, forceinline=True)
def feature_weight(values: np.ndarray, feature: int, state: np.ndarray) -> float:
    """Its weight in the linear SVM. `values` is (features, people) from `padded_rows`."""
    products = splat(0.0)
    for i in range(0, state.shape[1], lane_count(state)):
        products += load(values, feature, i) * load(state, DUAL, i)
    return total(products)


@kernel(allocates=False)
def new_basis(gram: np.ndarray, state: np.ndarray, inverse: np.ndarray, members: np.ndarray) -> int:
    """Start a basis of the first person who trains, and return its size."""
    anchor = 0
    while state[LOWER, anchor] == state[UPPER, anchor]:
        anchor += 1
    return _restart(gram, inverse, members, anchor)


@kernel(allocates=False, fastmath=FAST_MATH)
def settle(
    gram: np.ndarray,
    state: np.ndarray,
    tolerance: float,
    inverse: np.ndarray,
    size: int,
    work: np.ndarray,
    places: np.ndarray,
) -> int:
    """Pivot to the optimum from a basis of `size`, and return its new size."""
    members, slots, changed = places[0], places[1], places[2]
    for _ in range(_MOST_PIVOTS_A_PERSON * state.shape[1]):
        level = state[RESIDUAL, members[1]]
        person = _worst_violator(state, level, tolerance / 2)
        if person < 0:
            break
        for k in range(1, size):
            if members[k] == person:
                # A member has drifted off the margin, so the inverse is spoilt.
                size = _restart(gram, inverse, members, members[1])
                break
        slope = state[RESIDUAL, person] - level
        remember_dual(state)
        size = _enter(gram, state, inverse, members, size, person, gram[person], slope, work, slots)
        update_residual(gram, state, changed)
    return new_basis(gram, state, inverse, members) if solve(gram, state, tolerance) else size


@kernel(allocates=False, fastmath=FAST_MATH)
def eliminate_singly(
    values: np.ndarray,
    gram: np.ndarray,
    state: np.ndarray,
    tolerance: float,
    order: np.ndarray,
    decisions: np.ndarray,
    inverse: np.ndarray,
    work: np.ndarray,
    places: np.ndarray,
) -> None:
    """Drop the feature with the smallest weight and refit, once for each row of `decisions`.

    `order` lists rows of `values` (features, people), and `gram`, which is used up, is their kernel matrix.
    `order` ends with the survivors first, then the dropped features from last to first. `decisions`
    (fits, people) gets the decision values before each drop. `inverse` and the `WORK_ROWS` of `work` are
    padded scratch for two more than the people; so are the three rows of `places`, which count from 0.
    """
    people, members, slots, changed = decisions.shape[1], places[0], places[1], places[2]
    size = new_basis(gram, state, inverse, members)
    for fit in range(len(decisions)):
        size = settle(gram, state, tolerance, inverse, size, work, places)
        decide(state, decisions[fit])

        remaining = len(order) - fit
        weakest, least = 0, np.inf
        for k in range(remaining):
            weight = feature_weight(values, order[k], state)
            if abs(weight) < abs(least):
                weakest, least = k, weight
        dropped = order[weakest]
        for k in range(weakest, remaining - 1):
            order[k] = order[k + 1]
        order[remaining - 1] = dropped

        entering = np.int64(_FEATURE)
        size = _enter(gram, state, inverse, members, size, entering, values[dropped], -least, work, slots)
        _add_outer(gram, values, dropped, -1.0, people)
        # From nothing, so that the solver judges the true residual.
        recompute_residual(gram, state, changed)
