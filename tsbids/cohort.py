"""The people and connectomes that enter a group analysis."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from tsbids.modalities import Modality


@dataclass(frozen=True, eq=False)
class Connectomes:
    """One modality's networks for everyone included in it, sorted by participant id."""

    participants: tuple[str, ...]
    regions: tuple[str, ...]
    """Node names in atlas order, without those dropped as missing."""
    matrices: dict[str, np.ndarray]
    """(people, regions, regions) without NaN, under `fc` (signed r) or any of `fn`, `fa`, `fl`, `binary`."""
    confounds: pd.DataFrame
    """By participant, whichever are known of `age`, `sex` (1 male, 0 female), `motion` and `brain_volume`.

    Single values may be NaN. The covariates that the user named are here too, coded. What is tested is not.
    """
    covariates: pd.DataFrame
    """By participant, the numeric columns to adjust statistics for, with factors dummy-coded.

    No intercept and no NaN; of full rank together with an intercept and the tested term.
    """
    sites: pd.Series | None = None
    """By participant, the site (for DWI, site and protocol); None unless there are several."""
    coordinates: np.ndarray | None = None
    """(regions, 3) centroids in template mm, where the atlas is known."""
    abbreviations: tuple[str, ...] = ()
    """Short region names for figures, where the atlas has them."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Atlas, producer and the settings that made the matrices. Connectomes that differ here do not mix."""
    atlas: str = ""
    systems: tuple[str, ...] = ()
    """Each region's system, such as Default or Subcortex, where the atlas has them."""
    other_atlases: tuple[Connectomes, ...] = ()
    """The same people in the same order, less any who lack it, on each other atlas at hand."""
    full_names: tuple[str, ...] = ()
    """Region names in words, where the atlas has them."""
    named_confounds: dict[str, str] = field(default_factory=dict)
    """The columns of `confounds` that code a covariate other than age, sex and motion, with its name."""


@dataclass(frozen=True)
class Contrast:
    """One comparison that the tested term asks for."""

    name: str
    """As tables give it: `TS - control`, `omnibus`, `ygtss`, `post - pre`, `session` or `group:age`."""
    kind: Literal["pair", "omnibus", "slope", "change", "interaction"]
    """Two levels of a factor; all its levels; a number; visits within a person; or a product of two."""
    columns: tuple[str, ...]
    """The column of `Cohort.table` that is tested, or the two of an interaction."""
    levels: tuple[str, ...] = ()
    """The levels that are compared, the reference first. Empty for a slope and an interaction."""


@dataclass(frozen=True, eq=False)
class Cohort:
    modalities: dict[Modality, Connectomes]
    clinical: pd.DataFrame = field(default_factory=pd.DataFrame)
    """By participant, one numeric column for each clinical score, with NaN where it is unknown."""
    simulated: bool = False
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each person, or for each person and visit, indexed like `Connectomes.participants`.

    `participant_id` is the person. `family` is the same for all rows that are not independent: a person's
    visits, relatives and look-alikes. `group`, where there is one, is categorical with the controls first.
    Where visits are tested, `session` is categorical in the order of time, and `time` is a number. Each
    column of `term` and each covariate is here too, uncoded: factors are categorical, the reference first.
    """
    term: tuple[str, ...] = ()
    """The column of `table` that is tested, or the two whose interaction is; empty if nothing is."""
    has_controls: bool = True
    """False where the first group is not one of controls, as when only patients have the tested score."""
    focus: tuple[str, ...] = ()
    """The regions that were chosen beforehand."""
    labels: dict[str, str] = field(default_factory=dict)
    """What participants.json calls a column of `table` or `clinical`, with any unit: `Age (years)`."""
    level_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column, what participants.json calls each level."""
    covariate_names: tuple[str, ...] = ()
    """The uncoded covariates: columns of `table`, or `motion` and `brain_volume` of the confounds."""

    def levels(self, column: str) -> tuple[str, ...]:
        """A factor's levels, the reference first. Empty for numbers, and if the table has no such column."""
        is_factor = column in self.table and isinstance(self.table[column].dtype, pd.CategoricalDtype)
        return tuple(self.table[column].cat.categories) if is_factor else ()

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups' labels, the controls first."""
        return self.levels("group")

    def rows(self, modality: Modality) -> pd.DataFrame:
        """The rows of `table` that have this modality, in the order of its matrices."""
        return self.table.loc[list(self.modalities[modality].participants)]

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        """What is tested. Three levels or more give the omnibus test, then each pair."""
        if len(self.term) != 1:
            return (Contrast(":".join(self.term), "interaction", self.term),) if self.term else ()
        column = self.term[0]
        levels = self.levels(column)
        if not levels:
            return (Contrast(column, "slope", self.term),)
        if column == "session":
            name = f"{levels[1]} - {levels[0]}" if len(levels) == 2 else column
            return (Contrast(name, "change", self.term, levels),)
        pairs = [Contrast(f"{b} - {a}", "pair", self.term, (a, b)) for a, b in combinations(levels, 2)]
        return (Contrast("omnibus", "omnibus", self.term, levels), *pairs) if pairs[1:] else (*pairs,)
