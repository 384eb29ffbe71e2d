"""A test of whether held-out scores tell anything about the outcome that the confounds do not.

Confounds are regressed out of both the scores and the outcome, and what is left is tested for a positive
association. That holds its level if the regression suits either of the two (Shah and Peters 2020).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg, stats

from tsbids.learning.inference.scores import DEPENDENCE
from tsbids.learning.sample import MOTION, Sample
from tsbids.modalities import Modality
from tsbids.settings.learning import LearningSettings

_LEAST_DEGREES_OF_FREEDOM = 4
_PEOPLE_FOR_A_BEND = 20
_MOST_BENDS = 8
_PEOPLE_FOR_A_SITE_SLOPE = 15


def _curve(values: pd.Series, bends: int) -> list[np.ndarray]:
    """Columns for a flexible function of one confound. Ranks tame the long tail of motion."""
    filled = values.fillna(values.median())
    columns = [((filled - filled.mean()) / filled.std()).to_numpy(), values.isna().to_numpy(float)]
    if bends and values.nunique() > 2:
        ranks = filled.rank(pct=True).to_numpy()
        columns += [np.maximum(ranks - knot, 0) for knot in np.arange(bends) / bends]
    return columns


def _bases(confounds: pd.DataFrame, batches: np.ndarray, people: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal bases of the confounds without motion, and with it."""
    bends = min(people // _PEOPLE_FOR_A_BEND, _MOST_BENDS)
    indicators = [(batches == batch).astype(float) for batch in np.unique(batches)]
    large = [indicator for indicator in indicators if indicator.sum() >= _PEOPLE_FOR_A_SITE_SLOPE]
    still = list(indicators)
    moving: list[np.ndarray] = []
    for name in list(confounds):
        values = confounds[name]
        columns = _curve(values, bends)
        if values.nunique() > 2 and len(indicators) > 1:
            ranks = values.fillna(values.median()).rank(pct=True).to_numpy()
            columns += [indicator * ranks for indicator in large]
        (moving if name[0] == MOTION else still).extend(columns)
    return linalg.orth(np.column_stack(still), 1e-9), linalg.orth(np.column_stack(still + moving), 1e-9)


def _shrinkage(basis: np.ndarray, outcome_left: np.ndarray) -> np.ndarray:
    """How much of each person's error is left after fitting `basis` and the outcome, as in HC2."""
    leverage = np.sum(basis**2, axis=1) + outcome_left**2 / (outcome_left @ outcome_left)
    return np.sqrt(np.maximum(1 - leverage, 1e-9))


def partial_association_p(
    scores: np.ndarray,
    outcome: np.ndarray,
    confounds: pd.DataFrame,
    batches: np.ndarray,
    families: np.ndarray,
    reliability: float,
) -> float:
    """One-sided p; NaN where the confounds leave too little to test.

    `confounds` is from `Sample.confounds` and `batches` numbers the sites. A family counts once.

    Measured motion is an imperfect guide to the motion that marks the images, and adjusting for it removes
    only the share `reliability` of the association that motion causes. The rest is taken off too.
    """
    independent = families.max() + 1
    still, everything = _bases(confounds, batches, independent)
    freedom = independent - everything.shape[1] - 1
    pair = np.column_stack([scores, outcome - np.mean(outcome)])
    score_left, outcome_left = (pair - everything @ (everything.T @ pair)).T
    spread = outcome_left @ outcome_left
    if freedom < _LEAST_DEGREES_OF_FREEDOM or spread <= 1e-9 * np.sum(pair[:, 1] ** 2):
        return np.nan
    if score_left @ score_left <= 1e-18 * (scores @ scores):
        return 1.0

    shares, but_for_motion = score_left * outcome_left, pair - still @ (still.T @ pair)
    errors = score_left - shares.sum() / spread * outcome_left
    with_motion = np.prod(but_for_motion, axis=1)
    missed = (1 / reliability - 1) * (with_motion.sum() > shares.sum())
    shares *= 1 + missed
    slope = (shares.sum() - missed * with_motion.sum()) / spread

    influence = (shares - slope * outcome_left**2) / _shrinkage(everything, outcome_left)
    influence -= missed * with_motion / _shrinkage(still, but_for_motion[:, 1])
    robust = np.sum(np.bincount(families, influence) ** 2) / spread**2
    # Few people may carry the comparison, and then the robust variance alone is too noisy to trust.
    variance = DEPENDENCE * max(robust, errors @ errors / freedom / spread, np.finfo(float).tiny)
    return float(stats.t.sf(slope / np.sqrt(variance), freedom))


def beyond_confounds_p(
    scores: np.ndarray,
    outcome: np.ndarray,
    sample: Sample,
    modalities: Sequence[Modality],
    settings: LearningSettings,
) -> float:
    """Test held-out scores against all that is known of the sample in those modalities; NaN if nothing is."""
    if not sample.confound_names(modalities):
        return np.nan
    confounds, batches = sample.confounds(modalities), sample.batches(modalities)
    return partial_association_p(
        scores, outcome, confounds, batches, sample.families, settings.motion_reliability
    )
