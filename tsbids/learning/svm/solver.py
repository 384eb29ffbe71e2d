"""The SVM solver: sequential minimal optimisation from any feasible start.

It minimises `b'Kb / 2 - y'b` over signed dual coefficients `b` that sum to zero and lie between a lower and
an upper bound. The state is `b` with its residual `y - Kb`. A held-out person has both bounds at zero, so
all inner folds share one kernel matrix and their decision values `y - residual + intercept` come free.
The padding that fills the last vector of a row is held out in the same way.
"""

import math
from typing import Any

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import (
    PADDING,
    broadcast,
    broadcast_wide,
    lane_count,
    largest,
    load,
    load_wide,
    maximum,
    padded,
    padded_rows,
    smallest,
    splat,
    store,
    where_less,
)

FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
"""Lets sums be vectorised, and keeps infinities meaningful."""

SIGN, LOWER, UPPER, DUAL, RESIDUAL, NUMBER, _DIAGONAL, _FALLS, _BEFORE = range(9)
"""The rows of a state, which has a column for each person."""

_AT_BOUND = 1e-10
_LEAST_CURVATURE = 1e-12
_MOST_STEPS = 10_000_000


def balanced_bounds(signs: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds for C = 1, with both classes weighted equally.

    `signs` is (people,) of 1 and -1, and `training` is boolean (..., people), as are the bounds.
    """
    half = training.sum(axis=-1, keepdims=True) / 2
    controls, cases = training & (signs < 0), training & (signs > 0)
    return (
        controls * (-half / controls.sum(axis=-1, keepdims=True)),
        cases * (half / cases.sum(axis=-1, keepdims=True)),
    )


def initial_state(
    signs: np.ndarray, lower: np.ndarray | float = 0, upper: np.ndarray | float = 0
) -> np.ndarray:
    """Make a state with every coefficient at zero, or one for each row of the bounds."""
    people, stack = len(signs), np.shape(lower)[:-1]
    state = padded_rows(math.prod(stack) * (_BEFORE + 1), people).reshape(*stack, _BEFORE + 1, -1)
    state[..., SIGN, :people] = state[..., RESIDUAL, :people] = signs
    state[..., LOWER, :people], state[..., UPPER, :people] = lower, upper
    state[..., NUMBER, :] = np.arange(state.shape[-1])
    return state


def padded_gram(gram: np.ndarray) -> np.ndarray:
    """A copy of a kernel matrix in the form that the kernels read."""
    (copy,) = padded(1, len(gram), np.float64)
    copy[: len(gram), : len(gram)] = gram
    return copy


@kernel(allocates=False, forceinline=True)
def add_rows(
    target: np.ndarray, row: int, which: int, width: int, matrix: np.ndarray, sources: np.ndarray
) -> None:
    """`target[row, :width] += target[which] @ matrix[sources]`, and onwards to the end of the padding."""
    last = len(sources) - 1
    for column in range(0, width, PADDING):
        # Two sums, so that each addition need not wait for the last.
        even = load_wide(target, row, column)
        odd = even - even
        for index in range(1, len(sources), 2):
            even += broadcast_wide(target, which, index - 1) * load_wide(matrix, sources[index - 1], column)
            odd += broadcast_wide(target, which, index) * load_wide(matrix, sources[index], column)
        if len(sources) % 2:
            even += broadcast_wide(target, which, last) * load_wide(matrix, sources[last], column)
        store(target, row, column, even + odd)


@kernel(allocates=False, forceinline=True)
def remember_dual(state: np.ndarray) -> None:
    """Call before changing coefficients that `update_residual` is to catch up with."""
    for i in range(0, state.shape[1], lane_count(state)):
        store(state, _BEFORE, i, load(state, DUAL, i))


@kernel(allocates=False, forceinline=True)
def update_residual(gram: np.ndarray, state: np.ndarray, changed: np.ndarray) -> None:
    """`changed` is scratch, with room for everyone."""
    count = np.uint64(0)
    for i in range(state.shape[1]):
        fall = state[_BEFORE, i] - state[DUAL, i]
        changed[count], state[_FALLS, count] = i, fall
        count += np.uint64(fall != 0)
    add_rows(state, RESIDUAL, _FALLS, state.shape[1], gram, changed[:count])


@kernel(allocates=False)
def recompute_residual(gram: np.ndarray, state: np.ndarray, changed: np.ndarray) -> None:
    """As `update_residual`, from nothing."""
    for i in range(0, state.shape[1], lane_count(state)):
        store(state, _BEFORE, i, splat(0.0))
        store(state, RESIDUAL, i, load(state, SIGN, i))
    update_residual(gram, state, changed)


@kernel(allocates=False, forceinline=True)
def first_largest(values: Any, numbers: Any) -> tuple[int, float]:
    """From each lane's best value and who has it."""
    best = largest(values)
    return int(smallest(where_less(values, splat(best), splat(np.inf), numbers))), best


@kernel(allocates=False, forceinline=True)
def extremes(state: np.ndarray, margin: float) -> tuple[int, float, int, float]:
    """Who has the highest residual of those free to rise by over `margin`, and its value; then who has the
    lowest of those free to fall, and its value. The state is optimal if the first is not above the second.
    """
    never, zero = splat(-np.inf), splat(0.0)
    highest, rising, deepest, falling = never, zero, never, zero
    for i in range(0, state.shape[1], lane_count(state)):
        dual, residual, number = load(state, DUAL, i), load(state, RESIDUAL, i), load(state, NUMBER, i)
        height = where_less(dual + splat(margin), load(state, UPPER, i), residual, never)
        depth = where_less(load(state, LOWER, i), dual - splat(margin), zero - residual, never)
        rising, highest = where_less(highest, height, number, rising), maximum(height, highest)
        falling, deepest = where_less(deepest, depth, number, falling), maximum(depth, deepest)
    riser, top = first_largest(highest, rising)
    faller, bottom = first_largest(deepest, falling)
    return riser, top, faller, -bottom


@kernel(allocates=False, forceinline=True)
def _best_partner(gram: np.ndarray, state: np.ndarray, rising: int) -> int:
    """Whose fall gains most, by the second-order rule of Fan, Chen and Lin (2005)."""
    highest, own, zero = broadcast(state, RESIDUAL, rising), broadcast(state, _DIAGONAL, rising), splat(0.0)
    best, falling = zero, zero
    for i in range(0, state.shape[1], lane_count(state)):
        gap = maximum(highest - load(state, RESIDUAL, i), zero)
        gap = where_less(load(state, LOWER, i), load(state, DUAL, i), gap, zero)
        curvature = own + load(state, _DIAGONAL, i) - splat(2.0) * load(gram, rising, i)
        gain = gap * gap / maximum(curvature, splat(_LEAST_CURVATURE))
        falling, best = where_less(best, gain, load(state, NUMBER, i), falling), maximum(gain, best)
    return first_largest(best, falling)[0]


@kernel(allocates=False)
def solve(gram: np.ndarray, state: np.ndarray, tolerance: float, most_steps: int = _MOST_STEPS) -> int:
    """Improve `state` in place until optimal or out of steps, and return the number of steps taken.

    `gram` is from `padded_gram`, and `tolerance` is libsvm's.
    """
    for steps in range(most_steps):
        rising, highest, _, lowest = extremes(state, 0.0)
        if not highest - lowest > tolerance:
            return steps
        if steps == 0:
            for i in range(state.shape[1]):
                state[_DIAGONAL, i] = gram[i, i]
        falling = _best_partner(gram, state, rising)
        curvature = state[_DIAGONAL, rising] + state[_DIAGONAL, falling] - 2 * gram[rising, falling]
        ideal = (highest - state[RESIDUAL, falling]) / max(curvature, _LEAST_CURVATURE)
        above, below = (
            state[UPPER, rising] - state[DUAL, rising],
            state[DUAL, falling] - state[LOWER, falling],
        )
        step = min(ideal, above, below)
        state[DUAL, rising] = state[UPPER, rising] if step == above else state[DUAL, rising] + step
        state[DUAL, falling] = state[LOWER, falling] if step == below else state[DUAL, falling] - step
        for i in range(0, state.shape[1], lane_count(state)):
            change = splat(step) * (load(gram, rising, i) - load(gram, falling, i))
            store(state, RESIDUAL, i, load(state, RESIDUAL, i) - change)
    return most_steps


@kernel(allocates=False)
def decide(state: np.ndarray, decisions: np.ndarray) -> None:
    """Fill `decisions` (people,). Of the optimal intercepts the middle one is taken."""
    # Equal class weights often put everyone at a bound, where rounding must not free one of them.
    _, highest, _, lowest = extremes(state, _AT_BOUND)
    for i in range(len(decisions)):
        decisions[i] = state[SIGN, i] - state[RESIDUAL, i] + (highest + lowest) / 2


@kernel(fastmath=FAST_MATH)
def solve_over_costs(
    gram: np.ndarray,
    state: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    costs: np.ndarray,
    tolerance: float,
    duals: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Fill `duals` and `decisions`, both (folds, costs, people), for ascending `costs`.

    The bounds are (folds, people) from `balanced_bounds`. Each cost starts from the solution before it.
    """
    folds, people = lower.shape
    changed = np.empty(state.shape[1], np.uint32)
    for fold in range(folds):
        for i in range(people):
            state[DUAL, i] = costs[0] * (lower[fold, i] + upper[fold, i])
        recompute_residual(gram, state, changed)
        for index, cost in enumerate(costs):
            # Start from the best feasible multiple of the last solution.
            linear, quadratic = 0.0, _LEAST_CURVATURE
            for i in range(people):
                linear += state[DUAL, i] * state[SIGN, i]
                quadratic += state[DUAL, i] * (state[SIGN, i] - state[RESIDUAL, i])
            scale = min(linear / abs(quadratic), cost / costs[max(index - 1, 0)])
            for i in range(people):
                state[LOWER, i], state[UPPER, i] = cost * lower[fold, i], cost * upper[fold, i]
                state[DUAL, i] *= scale
                state[RESIDUAL, i] = state[SIGN, i] - scale * (state[SIGN, i] - state[RESIDUAL, i])
            solve(gram, state, tolerance)
            decide(state, decisions[fold, index])
            for i in range(people):
                duals[fold, index, i] = state[DUAL, i]
