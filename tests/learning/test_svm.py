"""The solver, the elimination path and the grid search, against scikit-learn's libsvm."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import RFE, RFECV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from tsbids.learning.folds import stratified_folds, training_masks
from tsbids.learning.svm.elimination import eliminate, feature_rows, subset_sizes
from tsbids.learning.svm.rfe import (
    Grid,
    fit_rbf,
    fit_svm_rfe,
    grid_accuracies,
    rank_features,
    select_features,
    tune_rbf,
)
from tsbids.learning.svm.solver import (
    DUAL,
    RESIDUAL,
    balanced_bounds,
    decide,
    initial_state,
    padded_gram,
    solve,
)
from tsbids.settings import LearningSettings

SETTINGS = LearningSettings()


def problem(seed, people=40, features=25, effect=0.8, case_share=0.43):
    random = np.random.default_rng(seed)
    positive = random.permutation(people) < case_share * people
    values = random.normal(size=(people, features)) + random.normal(size=(people, 1))
    values[:, :3] += effect * positive[:, None]
    return scale(values), positive


def inner_folds(positive, folds=5):
    masks = training_masks(
        stratified_folds(
            positive, np.zeros(len(positive), int), np.arange(len(positive)), folds, np.random.default_rng(0)
        )
    )
    return masks, [(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]


def libsvm(**options):
    return SVC(class_weight="balanced", tol=1e-8, **options)


def follow_path(features, positive, training, single_step_features=200):
    signs, sizes = np.where(positive, 1.0, -1.0), subset_sizes(features.shape[1], single_step_features)
    bounds = balanced_bounds(signs, training[None])
    (ranking,), (decisions,) = eliminate(*feature_rows(features), signs, *bounds, sizes)
    return sizes, ranking, decisions


@given(st.integers(0, 1000), st.integers(-2, 8), st.integers(-8, 0))
def test_solver_reaches_libsvms_optimum(seed, log2_cost, log2_gamma):
    features, positive = problem(seed, features=6)
    gram, signs = rbf_kernel(features, gamma=2.0**log2_gamma), np.where(positive, 1.0, -1.0)
    lower, upper = np.multiply(balanced_bounds(signs, np.ones(40, bool)), 2.0**log2_cost)
    state, ours = initial_state(signs, lower, upper), np.empty(40)
    solve(padded_gram(gram), state, 1e-8)
    decide(state, ours)
    dual, residual = state[[DUAL, RESIDUAL], :40]

    reference = libsvm(kernel="precomputed", C=2.0**log2_cost).fit(gram, positive)
    np.testing.assert_allclose(residual, signs - gram @ dual, atol=1e-9)
    # libsvm keeps its kernel in single precision, and where no one is on the margin any intercept in a
    # range is optimal.
    difference = ours - reference.decision_function(gram)
    assert np.ptp(difference) < 2e-3
    if np.any((dual > lower + 1e-6) & (dual < upper - 1e-6)):
        assert np.abs(difference).max() < 2e-3


@pytest.mark.parametrize("people, features", [(30, 60), (80, 20), (45, 45)])
def test_ranking_and_held_out_decisions_equal_scikit_learns(people, features):
    values, positive = problem(people, people, features)
    training = np.arange(people) % 5 > 0
    sizes, ranking, decisions = follow_path(values, positive, training)

    reference = RFE(libsvm(kernel="linear"), n_features_to_select=1).fit(values[training], positive[training])
    np.testing.assert_array_equal(ranking, np.argsort(reference.ranking_))
    for size, ours in list(zip(sizes, decisions, strict=True))[:-3:4]:
        subset = values[:, ranking[:size]]
        refit = libsvm(kernel="linear").fit(subset[training], positive[training])
        np.testing.assert_allclose(ours, refit.decision_function(subset), atol=1e-3)


def test_tenths_are_dropped_alike_where_people_outnumber_features():
    values, positive = problem(2, 90, 45)
    sizes, ranking, decisions = follow_path(values, positive, np.ones(90, bool), single_step_features=20)
    for size, ours in zip(sizes[:8], decisions, strict=False):
        subset = values[:, ranking[:size]]
        theirs = libsvm(kernel="linear").fit(subset, positive).decision_function(subset)
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_many_features_go_a_tenth_at_a_time():
    values, positive = problem(1, 30, 150)
    sizes, ranking, _ = follow_path(values, positive, np.ones(30, bool), single_step_features=90)
    assert list(sizes[:8]) == [150, 135, 122, 110, 99, 90, 89, 88]

    alive = np.arange(150)
    for size in sizes[1:]:
        weights = libsvm(kernel="linear").fit(values[:, alive], positive).coef_[0]
        alive = alive[np.argsort(-np.abs(weights))[:size]]
        assert set(alive) == set(ranking[:size])
    for keep in (150, 122, 90, 7, 1):
        short = rank_features(
            feature_rows(values), positive, np.ones(30, bool), keep, LearningSettings(single_step_features=90)
        )
        assert set(short) == set(ranking[:keep])


def test_paths_that_run_together_equal_those_run_alone_even_with_tied_weights():
    values, positive = problem(0, features=700)
    values[:, 100:300], values[:, 300:400] = 0, values[:, :100]
    signs, sizes = np.where(positive, 1.0, -1.0), subset_sizes(700, 200)
    masks = np.arange(40) % 4 != np.arange(4)[:, None]
    rankings, decisions = eliminate(*feature_rows(values), signs, *balanced_bounds(signs, masks), sizes)
    for mask, ranking, own in zip(masks, rankings, decisions, strict=True):
        assert sorted(ranking) == list(range(700)) and set(ranking[630:]) == set(range(100, 170))
        np.testing.assert_array_equal(own, follow_path(values, positive, mask)[2])


@given(st.integers(0, 1000))
def test_path_stays_optimal_with_tied_constant_and_repeated_data(seed):
    random = np.random.default_rng(seed)
    values = random.poisson(0.5, (24, 12)).astype(float)
    values[:, 3], values[:, 4], values[:6] = 0, values[:, 5], values[6:12]
    positive = random.permutation(24) < 12
    sizes, ranking, decisions = follow_path(values, positive, np.ones(24, bool))

    assert sorted(ranking) == list(range(12))
    for size, ours in zip(sizes, decisions, strict=True):
        subset = values[:, ranking[:size]]
        theirs = libsvm(kernel="linear").fit(subset, positive).decision_function(subset)
        assert np.ptp(ours - theirs) < 1e-3


def test_subset_size_equals_scikit_learns_on_the_same_folds():
    features, positive = problem(3)
    masks, splits = inner_folds(positive)
    ours = select_features(features, positive, masks, SETTINGS)
    reference = RFECV(libsvm(kernel="linear"), cv=splits, scoring="balanced_accuracy").fit(features, positive)
    np.testing.assert_allclose(ours.accuracies[::-1], reference.cv_results_["mean_test_score"])
    assert set(ours.columns) == set(np.flatnonzero(reference.support_))


# With everyone at a bound, a range of intercepts is optimal. libsvm takes its middle, as we do, unless
# rounding in unequal class weights frees someone; so small costs are compared on equal groups.
@pytest.mark.parametrize("case_share, log2_costs", [(0.5, [-4, -1, 4]), (0.43, [1, 2, 4])])
def test_grid_search_equals_scikit_learns_on_the_same_folds(case_share, log2_costs):
    features, positive = problem(4, people=50, features=5, case_share=case_share)
    masks, splits = inner_folds(positive)
    grid = Grid.of_powers(log2_costs, [-6, -4, -2, 0])
    reference = GridSearchCV(
        libsvm(), {"C": grid.costs, "gamma": grid.gammas}, cv=splits, scoring="balanced_accuracy"
    ).fit(features, positive)

    gaps = np.abs(
        grid_accuracies(features, positive, masks, grid).ravel() - reference.cv_results_["mean_test_score"]
    )
    assert gaps.sum() <= 0.025, "at most one decision may lie within the solver's tolerance of zero"
    ours = tune_rbf(features, positive, masks, np.arange(5), grid)
    assert {"C": ours.cost, "gamma": ours.gamma} == reference.best_params_
    np.testing.assert_allclose(ours.decide(features), reference.decision_function(features), atol=5e-3)


def test_ties_go_to_the_simplest_model():
    features, positive = problem(5, effect=50)
    masks, _ = inner_folds(positive)
    selection = select_features(features, positive, masks, SETTINGS)
    svm = tune_rbf(features, positive, masks, selection.columns, Grid.of_powers([3, 1, 2], [-1, -2]))
    assert (len(svm.columns), svm.cost, svm.gamma) == (1, 2, 0.25)


def test_joined_blocks_are_selected_from_again():
    informative, positive = problem(6, effect=6)
    blocks = [scale(np.random.default_rng(0).normal(size=(40, 10))), informative]
    masks, _ = inner_folds(positive)
    selections = [select_features(block, positive, masks, SETTINGS) for block in blocks]
    svm = fit_svm_rfe(blocks, selections, positive, masks, Grid.of_powers([0], [-3]), SETTINGS)

    pool = {*selections[0].columns, *(selections[1].columns + 10)}
    assert set(svm.columns) < pool
    assert svm.columns[0] in (10, 11, 12)


def test_contribution_is_the_change_from_the_training_mean():
    features, positive = problem(7)
    svm, person = fit_rbf(features, positive, np.array([4, 0, 9]), 1.0, 0.2), features[0]
    without = person * (1 - np.eye(25))
    np.testing.assert_allclose(
        svm.contributions(person), svm.decide(person[None]) - svm.decide(without), atol=1e-12
    )
