"""The papers' classifier: SVM-RFE picks the features, and a grid search tunes an RBF SVM on them.

Everything here sees one training set only. Features are standardised, and inner folds are boolean
(folds, people) masks of who trains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from tsbids.learning.calibration import calibration_slope
from tsbids.learning.svm.elimination import eliminate, feature_rows, subset_sizes
from tsbids.learning.svm.solver import balanced_bounds, initial_state, padded_gram, solve_over_costs
from tsbids.settings.learning import LearningSettings

_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """Values of C and gamma, ascending."""

    costs: np.ndarray
    gammas: np.ndarray

    @classmethod
    def of_powers(cls, log2_costs: Sequence[int], log2_gammas: Sequence[int]) -> Grid:
        return cls(2.0 ** np.unique(log2_costs), 2.0 ** np.unique(log2_gammas))


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    columns: np.ndarray
    """The features chosen on the whole training set."""
    inner_columns: list[np.ndarray]
    """As many features, as each inner fold ranked them."""
    accuracies: np.ndarray
    """Inner balanced accuracy at each of the `subset_sizes`."""


@dataclass(frozen=True, eq=False)
class RbfSvm:
    columns: np.ndarray
    support_vectors: np.ndarray
    dual: np.ndarray
    intercept: float
    cost: float
    gamma: float

    def decide(self, features: np.ndarray) -> np.ndarray:
        """Decision values for (people, all features); log-odds once calibrated."""
        distances = cdist(features[:, self.columns], self.support_vectors, "sqeuclidean")
        return (np.exp(-self.gamma * distances) * self.dual).sum(axis=1) + self.intercept

    def contributions(self, person: np.ndarray) -> np.ndarray:
        """How much lower the decision value would be with each feature at the training mean."""
        chosen = person[self.columns]
        squares = (chosen - self.support_vectors) ** 2
        distances = squares.sum(axis=1, keepdims=True)
        without = distances - squares + self.support_vectors**2
        change = np.zeros(len(person))
        change[self.columns] = self.dual @ (np.exp(-self.gamma * distances) - np.exp(-self.gamma * without))
        return change

    def scaled(self, factor: float) -> RbfSvm:
        return replace(self, dual=self.dual * factor, intercept=self.intercept * factor)


def _inner_weights(signs: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """(folds, people): what each held-out person adds to the mean balanced accuracy when classed right."""
    lower, upper = balanced_bounds(signs, ~inner)
    return (upper - lower) / ((~inner).sum(axis=1, keepdims=True) * len(inner))


def _first_best(accuracies: np.ndarray) -> int:
    return int(np.argmax(accuracies.ravel() > accuracies.max() - 1e-9))


def _signs(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, 1.0, -1.0)


def rank_features(
    rows: tuple[np.ndarray, np.ndarray],
    positive: np.ndarray,
    training: np.ndarray,
    keep: int,
    settings: LearningSettings,
) -> np.ndarray:
    """The `keep` of the `feature_rows` that survive elimination on the people in `training`."""
    signs, sizes = _signs(positive), subset_sizes(len(rows[0]), settings.single_step_features)
    lower, upper = np.multiply(balanced_bounds(signs, training[None]), settings.elimination_cost)
    # A path ends with a fit and a single drop, so it must go one step past the subset.
    return eliminate(*rows, signs, lower, upper, sizes[: np.sum(sizes >= keep) + 1])[0][0, :keep]


def select_features(
    features: np.ndarray, positive: np.ndarray, inner: np.ndarray, settings: LearningSettings
) -> FeatureSelection:
    """Rank anew in each inner fold, and keep the smallest subset with the best inner accuracy."""
    rows, signs = feature_rows(features), _signs(positive)
    sizes = subset_sizes(features.shape[1], settings.single_step_features)
    lower, upper = np.multiply(balanced_bounds(signs, inner), settings.elimination_cost)
    rankings, decisions = eliminate(*rows, signs, lower, upper, sizes)
    accuracies = np.einsum("fsp,fp->s", (decisions > 0) == positive, _inner_weights(signs, inner))
    size = sizes[::-1][_first_best(accuracies[::-1])]
    columns = rank_features(rows, positive, np.ones_like(positive), size, settings)
    return FeatureSelection(columns, list(rankings[:, :size]), accuracies)


def _solve_rbf(
    distances: np.ndarray, signs: np.ndarray, training: np.ndarray, costs: np.ndarray, gamma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dual coefficients and decision values, both (folds, costs, people)."""
    duals, decisions = np.empty((2, len(training), len(costs), len(signs)))
    lower, upper = balanced_bounds(signs, training)
    gram, state = padded_gram(np.exp(-gamma * distances)), initial_state(signs)
    solve_over_costs(gram, state, lower, upper, costs, _TOLERANCE, duals, decisions)
    return duals, decisions


def _distances(features: np.ndarray) -> np.ndarray:
    """Squared, between all people. Centred features make the product accurate, and it is far quicker."""
    products = features @ features.T
    lengths = np.diagonal(products)
    return np.maximum(lengths[:, None] + lengths - 2 * products, 0)


def grid_accuracies(features: np.ndarray, positive: np.ndarray, inner: np.ndarray, grid: Grid) -> np.ndarray:
    """Inner balanced accuracy (costs, gammas)."""
    signs, distances = _signs(positive), _distances(features)
    weights = _inner_weights(signs, inner)
    accuracies = np.empty((len(grid.costs), len(grid.gammas)))
    for index, gamma in enumerate(grid.gammas):
        _, decisions = _solve_rbf(distances, signs, inner, grid.costs, gamma)
        accuracies[:, index] = np.einsum("fcp,fp->c", (decisions > 0) == positive, weights)
    return accuracies


def fit_rbf(
    features: np.ndarray, positive: np.ndarray, columns: np.ndarray, cost: float, gamma: float
) -> RbfSvm:
    chosen = features.take(columns, axis=1)
    distances, everyone = _distances(chosen), np.ones((1, len(positive)), bool)
    duals, decisions = _solve_rbf(distances, _signs(positive), everyone, np.array([cost]), gamma)
    dual = duals[0, 0]
    intercept = decisions[0, 0, 0] - np.exp(-gamma * distances[0]) @ dual
    return RbfSvm(columns, chosen[dual != 0], dual[dual != 0], float(intercept), float(cost), float(gamma))


def tune_rbf(
    features: np.ndarray, positive: np.ndarray, inner: np.ndarray, columns: np.ndarray, grid: Grid
) -> RbfSvm:
    """The SVM with the best inner accuracy. Ties go to the smaller C, then to the smaller gamma."""
    best = _first_best(grid_accuracies(features.take(columns, axis=1), positive, inner, grid))
    cost, gamma = divmod(best, len(grid.gammas))
    return fit_rbf(features, positive, columns, grid.costs[cost], grid.gammas[gamma])


def calibrate(
    svm: RbfSvm,
    features: np.ndarray,
    positive: np.ndarray,
    inner: np.ndarray,
    inner_columns: list[np.ndarray],
) -> RbfSvm:
    """Scale to log-odds. Each inner fold uses its own features: the final ones have seen its labels."""
    held_out = np.empty(len(positive))
    for training, columns in zip(inner, inner_columns, strict=True):
        distances, cost = _distances(features.take(columns, axis=1)), np.array([svm.cost])
        decisions = _solve_rbf(distances, _signs(positive), training[None], cost, svm.gamma)[1]
        held_out[~training] = decisions[0, 0, ~training]
    return svm.scaled(calibration_slope(held_out, positive).item())


def fit_svm_rfe(
    blocks: Sequence[np.ndarray],
    selections: Sequence[FeatureSelection],
    positive: np.ndarray,
    inner: np.ndarray,
    grid: Grid,
    settings: LearningSettings,
    calibrated: bool = True,
) -> RbfSvm:
    """The classifier for `blocks` of features side by side, given each block's own selection.

    With several blocks, their selections are joined and selected from again.
    """
    features = np.hstack(blocks) if blocks[1:] else blocks[0]
    starts = np.cumsum([0] + [block.shape[1] for block in blocks[:-1]])

    def joined(subsets: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([start + subset for start, subset in zip(starts, subsets, strict=True)])

    columns = joined([selection.columns for selection in selections])
    if len(blocks) > 1:
        columns = columns[select_features(features.take(columns, axis=1), positive, inner, settings).columns]
    svm = tune_rbf(features, positive, inner, columns, grid)
    if not calibrated:
        return svm

    inner_columns = [joined(subsets) for subsets in zip(*(s.inner_columns for s in selections), strict=True)]
    if len(blocks) > 1:
        inner_columns = [
            pool[rank_features(feature_rows(features[:, pool]), positive, training, len(columns), settings)]
            for pool, training in zip(inner_columns, inner, strict=True)
        ]
    return calibrate(svm, features, positive, inner, inner_columns)
