"""Repeated cross-validation and leave-one-site-out, for models that use the same people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tsbids.compute.threads import thread_map
from tsbids.learning.folds import Stream, smaller_group, stratified_folds
from tsbids.learning.inference.scores import on_one_scale, performance
from tsbids.learning.learners import HeldOut, by_learner
from tsbids.learning.recipes import Recipe
from tsbids.learning.sample import Sample
from tsbids.learning.training import LEAST_TO_LEARN, TrainingSet
from tsbids.settings.learning import LearningSettings


@dataclass(frozen=True, eq=False)
class CrossValidation:
    folds: np.ndarray
    """(repeats, people): the fold in which each person was held out."""
    log_odds: np.ndarray
    """(repeats, people)."""
    selected: list[np.ndarray]
    """The features chosen in each training set, if the learner chooses any."""

    def by_repeat(self, positive: np.ndarray) -> pd.DataFrame:
        """A row of scores for each repeat, averaged over its folds."""
        rows = [
            {"repeat": repeat} | performance(log_odds[folds == fold], positive[folds == fold])
            for repeat, (folds, log_odds) in enumerate(zip(self.folds, self.log_odds, strict=True))
            for fold in np.unique(folds)
        ]
        return pd.DataFrame(rows).groupby("repeat").mean()

    def mean_scores(self) -> np.ndarray:
        """Each person's score over the repeats, with every fold on the same scale."""
        return np.mean(list(map(on_one_scale, self.log_odds, self.folds, strict=True)), axis=0)


def outer_folds(
    positive: np.ndarray, families: np.ndarray, repeats: int, folds: int, seed: int
) -> np.ndarray:
    """(repeats, people). They depend on labels and families alone, so models on the same people share them.

    They are not balanced for group within site: that would copy each site's chance excess of cases into
    both the training set and the held-out fold, and flatter any model that can tell the sites apart.
    """
    random, one_stratum = np.random.default_rng((seed, Stream.OUTER_FOLDS)), np.zeros(len(positive), int)
    return np.array(
        [stratified_folds(positive, one_stratum, families, folds, random) for _ in range(repeats)]
    )


def hold_out(fold: TrainingSet, recipes: Sequence[Recipe], positive: np.ndarray) -> dict[str, HeldOut]:
    """Fit each model to the training set, and score the others. `positive` labels everyone."""
    return {
        recipe.name: result
        for learner, own in by_learner(recipes).items()
        for recipe, result in zip(own, learner.hold_out(fold, own, positive[fold.training]), strict=True)
    }


def cross_validate(
    sample: Sample, positive: np.ndarray, repeats: dict[Recipe, int], settings: LearningSettings, seed: int
) -> dict[str, CrossValidation]:
    for learner, recipes in by_learner(repeats).items():
        learner.prepare(recipes, sample)
    folds = outer_folds(positive, sample.families, max(repeats.values()), settings.folds, seed)
    jobs = [(repeat, fold) for repeat in range(len(folds)) for fold in range(folds.max() + 1)]

    def run(job: tuple[int, int]) -> dict[str, HeldOut]:
        repeat, fold = job
        training_set = TrainingSet(sample, folds[repeat] != fold, settings, (seed, Stream.INNER_FOLDS, *job))
        return hold_out(
            training_set, [recipe for recipe, count in repeats.items() if count > repeat], positive
        )

    validations = {
        recipe.name: CrossValidation(folds[:count], np.empty((count, len(sample))), [])
        for recipe, count in repeats.items()
    }
    task = f"Cross-validation ({len(sample)} people)"
    for (repeat, fold), results in zip(jobs, thread_map(run, jobs, task), strict=True):
        for name, (log_odds, columns) in results.items():
            validations[name].log_odds[repeat, folds[repeat] == fold] = log_odds
            if columns is not None:
                validations[name].selected.append(columns)
    return validations


def leave_sites_out(
    sample: Sample, positive: np.ndarray, recipes: Sequence[Recipe], settings: LearningSettings, seed: int
) -> dict[str, list[dict]]:
    """By model, a row for each site, scored after training on neither that site nor its relatives."""
    by_sites: dict[tuple[str, ...], list[Recipe]] = {}
    for recipe in recipes:
        sites = max(map(sample.sites, recipe.modalities), key=lambda names: np.sum(names != ""))
        by_sites.setdefault(tuple(sites), []).append(recipe)
    jobs = []
    for names, sharing in by_sites.items():
        sites = np.array(names)
        for site in sorted(set(names) - {""}):
            training = ~np.isin(sample.families, sample.families[sites == site]) & (sites != "")
            if smaller_group(positive[training], sample.families[training]) >= LEAST_TO_LEARN:
                jobs.append((str(site), sites == site, training, sharing))

    def run(job: tuple[str, np.ndarray, np.ndarray, list[Recipe]]) -> dict[str, dict]:
        site, scored, training, sharing = job
        fold, labels = TrainingSet(sample, training, settings, (seed, Stream.SITE_INNER)), positive[scored]
        counts = {"site": site, "n": len(labels), "n_case": labels.sum(), "n_control": np.sum(~labels)}
        return {
            name: counts | performance(result.log_odds[scored[~training]], labels)
            for name, result in hold_out(fold, sharing, positive).items()
        }

    sites_left_out = thread_map(run, jobs, "Sites left out" if jobs else "")
    return {r.name: [rows[r.name] for rows in sites_left_out if r.name in rows] for r in recipes}
