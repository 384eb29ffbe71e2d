"""Folds, scores, intervals, the two tests and the rules of the verdict."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from tsbids.errors import UsageError
from tsbids.learning.folds import blind_folds, shuffles, stratified_folds
from tsbids.learning.inference.confounding import partial_association_p
from tsbids.learning.inference.permutation import holm, sequential_p
from tsbids.learning.inference.scores import (
    auc_interval,
    auc_within_folds,
    balanced_accuracy_interval,
    performance,
    roc_curve,
)
from tsbids.learning.inference.verdict import Answer, answer_groups, reach_verdict
from tsbids.learning.recipes import Effort, plan_effort
from tsbids.learning.sample import MOTION
from tsbids.settings import LearningSettings
from tsbids.settings.models import MODELS


@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 6))
def test_folds_spread_groups_and_sites_evenly(cases, controls, sites):
    random = np.random.default_rng(cases)
    positive, strata = (
        random.permutation(cases + controls) < cases,
        random.integers(sites, size=cases + controls),
    )
    folds = stratified_folds(positive, strata, np.arange(len(strata)), 10, random)

    assert pd.crosstab(folds, positive).to_numpy().min() >= 1
    assert folds.max() + 1 == min(10, cases, controls)
    for cells in (positive, positive * 10 + strata):
        assert np.ptp(pd.crosstab(folds, cells).to_numpy(), axis=0).max() <= 1


def test_shuffles_keep_people_in_their_stratum_and_reach_every_order():
    random, strata = np.random.default_rng(0), np.array([1, 0, 1, 0, 1])
    orders = set(map(tuple, shuffles(strata, np.arange(5), 200, random)))
    assert len(orders) == 3 * 2 * 2
    assert all((strata[list(order)] == strata).all() for order in orders)


def draw_families(seed):
    random = np.random.default_rng(seed)
    families = random.permutation(np.repeat(np.arange(20), random.integers(1, 4, 20)))
    return random, families, random.integers(2, size=len(families))


@given(st.integers(0, 1000))
def test_no_family_crosses_a_fold_and_every_fold_has_both_groups(seed):
    random, families, strata = draw_families(seed)
    positive = random.permutation(len(families)) < 9
    stratified = stratified_folds(positive, strata, families, 10, random)
    for folds in (stratified, blind_folds(families, 10, random)):
        assert pd.Series(folds).groupby(families).nunique().max() == 1
    assert pd.crosstab(stratified, positive).to_numpy().min() >= 1


@given(st.integers(0, 1000))
def test_shuffles_move_whole_families_within_strata(seed):
    random, families, strata = draw_families(seed)
    for order in shuffles(strata, families, 5, random):
        assert sorted(order) == list(range(len(families))) and (strata[order] == strata).all()
        assert pd.Series(families[order]).groupby(families).nunique().max() == 1


def test_siblings_trade_places_with_each_other_and_with_other_pairs():
    orders = shuffles(np.zeros(4, int), np.array([0, 0, 1, 1]), 200, np.random.default_rng(0))
    assert len(set(map(tuple, orders))) == 2 * 2 * 2


def test_the_tested_auc_is_the_mean_over_folds_when_they_are_alike():
    random, folds, positive = np.random.default_rng(0), np.arange(30) % 5, np.arange(30) < 10
    scores = random.normal(size=30) + positive + 10 * folds
    expected = np.mean([metrics.roc_auc_score(positive[folds == k], scores[folds == k]) for k in range(5)])
    assert auc_within_folds(scores[None], positive[None], folds) == pytest.approx([expected])


@given(st.integers(0, 1000))
def test_entering_everyone_twice_adds_no_evidence_beyond_confounds(seed):
    random = np.random.default_rng(seed)
    positive, confounds = np.arange(50) < 22, pd.DataFrame({("age", "age"): random.normal(size=50)})
    scores = random.normal(size=50) + positive

    def p(rows):
        return partial_association_p(scores[rows], positive[rows], confounds.iloc[rows], 0 * rows, rows, 0.7)

    assert norm.isf(p(np.tile(np.arange(50), 2))) == pytest.approx(
        norm.isf(p(np.arange(50))), rel=0.1, abs=0.05
    )


@given(st.integers(0, 1000))
def test_scores_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    positive = np.arange(30) < 11
    scores = np.round(random.normal(size=30) + positive, 1)
    ours = performance(scores, positive)

    assert ours["auc"] == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert ours["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(positive, scores > 0))
    assert ours["sensitivity"] == pytest.approx(metrics.recall_score(positive, scores > 0))
    assert metrics.auc(*roc_curve(scores, positive)) == pytest.approx(ours["auc"])


def test_intervals_count_each_person_as_a_half():
    expected = proportion_confint(0.8 * 30, 30, method="wilson")
    assert balanced_accuracy_interval(0.8, 30, 30) == pytest.approx(expected, abs=2e-4)
    low, high = auc_interval(1.0, 6, 6)
    assert 0.4 < low < 0.8 and high == 1


def test_sequential_test_stops_early_and_holds_its_level():
    random = np.random.default_rng(1)
    tests = [sequential_p(random.random(), random.random(199), 199) for _ in range(4000)]
    for level in (0.01, 0.05, 0.2):
        assert np.mean([test.p <= level for test in tests]) == pytest.approx(level, rel=0.25, abs=0.005)
    assert np.median([len(test.null) for test in tests]) < 50
    assert sequential_p(2.0, random.random(199), 199).p == 1 / 200
    assert sequential_p(2.0, random.random(100), 199) is None
    assert sequential_p(0.5, np.full(30, 0.5), 199).p == 1


def test_holm_equals_statsmodels_and_skips_untested_models():
    p = np.array([0.04, np.nan, 0.01, 0.03, 0.9])
    tested = ~np.isnan(p)
    np.testing.assert_allclose(holm(p)[tested], multipletests(p[tested], method="holm")[1])
    assert np.isnan(holm(p)[1])


def rejection_rate(liability, score, measured=lambda motion, random: motion, reliability=0.7, people=120):
    rejected = []
    for run in range(100):
        random = np.random.default_rng(run)
        motion, site = random.normal(size=people), random.integers(3, size=people)
        hidden = liability(motion, site) + 0.5 * random.normal(size=people)
        positive = hidden > np.median(hidden)
        scores = score(motion, site, positive) + 0.3 * random.normal(size=people)
        confounds = pd.DataFrame({(MOTION, "func"): np.exp(measured(motion, random) / 2)})
        rejected.append(
            partial_association_p(scores, positive, confounds, site, np.arange(people), reliability) <= 0.05
        )
    return np.mean(rejected)


@pytest.mark.parametrize(
    "shape",
    [
        lambda motion, site: motion,
        lambda motion, site: np.abs(motion) * 2,
        lambda motion, site: np.exp(motion),
        lambda motion, site: site == 1,
        lambda motion, site: motion * (site - 1),
    ],
    ids=["linear", "u-shaped", "long-tailed", "site", "differing by site"],
)
def test_a_confound_of_any_shape_is_not_taken_for_an_effect(shape):
    assert rejection_rate(shape, lambda motion, site, positive: shape(motion, site)) <= 0.05


def test_mismeasured_motion_is_allowed_for():
    def noisy(motion, random):
        return motion + random.normal(0, np.sqrt(0.3 / 0.7), len(motion))

    arguments = (lambda motion, site: motion, lambda motion, site, positive: motion, noisy)
    assert rejection_rate(*arguments) <= 0.05
    assert rejection_rate(*arguments, reliability=1) > 0.5


def test_an_effect_beside_a_confound_is_found():
    assert (
        rejection_rate(lambda motion, site: motion / 4, lambda motion, site, positive: motion / 4 + positive)
        > 0.95
    )


def test_a_pair_whom_motion_fits_perfectly_does_not_hide_an_effect():
    random = np.random.default_rng(0)
    positive, batches = np.arange(52) % 2 == 0, np.repeat([0, 1, 2], [25, 25, 2])
    confounds = pd.DataFrame({(MOTION, "func"): random.lognormal(size=52)})
    scores = positive + 0.2 * random.normal(size=52)
    assert partial_association_p(scores, positive, confounds, batches, np.arange(52), 0.7) < 1e-4


def test_groups_that_coincide_with_sites_cannot_be_tested():
    site = np.arange(40) % 2
    assert np.isnan(
        partial_association_p(site + np.arange(40) / 40, site == 1, pd.DataFrame(), site, np.arange(40), 0.7)
    )


def test_effort_is_the_papers_at_their_size_and_falls_by_the_stated_rule():
    default = LearningSettings()
    assert plan_effort(MODELS["auto"], 66, 116, default) == Effort(20, 999, 20)
    assert plan_effort(MODELS["sc-combined"], 92, 90, default) == Effort(5, 199, 1)
    assert plan_effort(MODELS["fc-edges"], 66, 116, default) == Effort(20, 0, 1)
    assert plan_effort(MODELS["fc-fused"], 200, 116, default) == Effort(5, 49, 1)
    assert plan_effort(MODELS["fc-fused"], 516, 116, default) == Effort(2, 39, 1)
    assert plan_effort(MODELS["fc-fused"], 1000, 116, default) == Effort(2, 0, 1)
    assert plan_effort(MODELS["fc-edges"], 516, 116, LearningSettings(None, 7, 50)) == Effort(7, 0, 1)
    assert plan_effort(MODELS["fc-edges"], 516, 116, LearningSettings(("fc-edges",), 7, 50)) == Effort(
        7, 50, 1
    )
    assert plan_effort(MODELS["auto"], 66, 116, LearningSettings(permutations=0)).permutations == 0


def test_an_empty_grid_is_refused():
    with pytest.raises(UsageError, match="functional_log2_costs is empty"):
        LearningSettings(functional_log2_costs=())


def row(model="auto", p=0.001, **changes):
    scores = {"balanced_accuracy": 0.7, "balanced_accuracy_low": 0.55, "balanced_accuracy_high": 0.82}
    scores |= {"auc": 0.8, "auc_low": 0.6, "auc_high": 0.9, "n_case": 29, "n_control": 37}
    scores |= {"n": 66, "n_case_effective": 29, "n_control_effective": 37, "contrast": "TS - control"}
    tests = {
        "permutation_auc": 0.65,
        "permutations": 999,
        "p": p,
        "p_corrected": p,
        "p_beyond_confounds": 0.01,
    }
    return {"model": model} | scores | tests | changes


@pytest.mark.parametrize(
    "rows, confounds, answers, words",
    [
        ([row()], ["age", "head motion"], (True, True), "beyond age and head motion"),
        ([row()], ["age"], (True, True), "Head motion is unknown"),
        ([row()], [], (True, None), "unknown or the same"),
        ([row(p_beyond_confounds=0.2)], ["age", "site"], (True, False), "age or site could explain"),
        ([row(p_beyond_confounds=np.nan)], ["age"], (True, None), "too few comparable"),
        ([row(p=0.3)], ["age"], (False, False), "a weak effect may exist"),
        ([row(auc=0.45)], ["age"], (False, False), "on average"),
        ([row(p=np.nan, permutations=0)], ["age"], (None, None), "not permuted"),
        ([row(p=0.1, permutations=9)], ["age"], (None, None), "9 are too few"),
        ([row(p=0.3), row("fc-fused")], ["age"], (False, False), "fc-fused did beat"),
        (
            [row("fc-edges", 0.5), row("fc-fused", p_beyond_confounds=0.03)],
            ["age"],
            (True, False),
            "fc-fused model",
        ),
        ([row("confounds")], ["age"], (None, None), "No model of the connectomes"),
    ],
)
def test_verdict_follows_its_rules(rows, confounds, answers, words):
    asked, known = Answer("TS - control", "group", "auc", ""), {each["model"]: confounds for each in rows}
    verdict = reach_verdict([answer_groups(asked, pd.DataFrame(rows), known, 0.05)], False)
    assert (verdict.above_chance, verdict.beyond_confounds) == answers
    assert words in verdict.text
