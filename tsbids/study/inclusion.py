"""Who enters the study: one ordered list of rules, each seeing whoever the earlier ones let through."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pandas as pd

from tsbids.errors import BadDataError
from tsbids.modalities import MODALITY_NAMES, Modality
from tsbids.study.candidates import Connectome
from tsbids.study.covariates import are_independent, known_covariates, term_columns, without
from tsbids.study.design import Design, has_value
from tsbids.study.exclusions import Exclusions
from tsbids.study.families import Likeness
from tsbids.study.making import shared_provenance
from tsbids.study.matching import matched_sample
from tsbids.study.plausibility import require_possible
from tsbids.study.regions import required_regions
from tsbids.study.variables import MEASURED, Variables
from tsbids.wording import counted, listing

FEWEST_IN_A_GROUP = 3
FEWEST_WITHOUT_GROUPS = 6
_MAX_SHARE_WITHOUT_COVARIATE = 0.2
COPIED, NO_COVARIATE, UNMATCHED, TOO_FEW = "copied scan", "missing covariate", "not matched", "too few people"


@dataclass(frozen=True, eq=False)
class Pool:
    """One modality's rows, and all that the rules go by."""

    modality: Modality
    connectomes: dict[str, Connectome]
    rows: pd.DataFrame
    """Their variables, indexed alike."""
    likenesses: list[Likeness]
    design: Design
    variables: Variables
    exclusions: Exclusions
    root: Path

    def keeping(self, rows: Collection[str]) -> Pool:
        return replace(
            self, connectomes={row: self.connectomes[row] for row in rows}, rows=self.rows.loc[list(rows)]
        )

    def matching_table(self) -> tuple[pd.DataFrame, pd.Series]:
        """By person, as of their first visit: the known variables of --match, and the group."""
        people = self.rows.drop_duplicates("participant_id").set_index("participant_id")
        return people[list(self.design.match)].dropna(axis=1, how="all"), people[self.design.factors[0]]


Refusals = Iterator[tuple[str, str, str]]
"""The row, category and reason of each whom a rule leaves out."""


def _outside_subsample(pool: Pool) -> Refusals:
    for name, values in pool.design.only.items():
        # The tables' own values, since a structural site's name also tells the protocol.
        known = pool.variables.table[name][pool.rows.visit].set_axis(pool.rows.index)
        for row in known.index[~has_value(known, values)]:
            yield row, "not in the subsample", f"Its {name} is not {listing(values, word='or')} (--only)."


def _unusable(pool: Pool) -> Refusals:
    for row, each in pool.connectomes.items():
        if each.reasons:
            yield row, each.category, " ".join(each.reasons)


def _excluded_by_user(pool: Pool) -> Refusals:
    for row, each in pool.connectomes.items():
        if reason := pool.exclusions.reason(each.source.visit, pool.modality):
            yield row, "left out by the user", reason


def _copied(pool: Pool) -> Refusals:
    rows = {each.source.visit: row for row, each in pool.connectomes.items()}
    for first, second, _ in (each for each in pool.likenesses if each.is_copy):
        for own, other in ((first, second), (second, first)):
            if own in rows:
                yield rows[own], COPIED, f"It is the same scan as that of {other}."


def _outside_the_question(pool: Pool) -> Refusals:
    rows, design = pool.rows, pool.design
    listed = set(pool.variables.participants.listed)
    for name in design.term:
        for row in rows.index[rows[name].isna()]:
            has_row = rows.participant_id[row] in listed or name == "session"
            yield (
                row,
                f"no {name}",
                f"The {name} is missing." if has_row else "No row in participants.tsv has this id.",
            )
    for name, levels in design.levels.items():
        for row, level in rows[name][~rows[name].isin(levels)].dropna().items():
            yield str(row), f"other {name}", f"The {name} {level} is not among those compared."


def _impossible_values(pool: Pool) -> Refusals:
    """Leaves nobody out, but stops the run."""
    variables, visits = pool.variables, pool.rows.visit
    written = variables.table.loc[visits].copy()
    for name in MEASURED:
        # A value that the scan has replaced does no harm.
        written[name] = written[name].where(written[name] == pool.rows[name].to_numpy())
    used = [(name, column, written[name]) for name, column in variables.columns.items()]
    used += [(name, column, column.numbers()[visits]) for name, column in variables.scores.items()]
    require_possible(used if pool.design.term else [], variables.study.confirm)
    yield from ()


def _mixed_making(pool: Pool) -> Refusals:
    """Leaves nobody out, but stops the run."""
    shared_provenance(pool.connectomes, pool.root)
    yield from ()


def _lacking_covariates(pool: Pool) -> Refusals:
    """The few who lack a covariate are left out; many stop the run."""
    rows, design = pool.rows, pool.design
    covariates = known_covariates(design, pool.modality, rows)
    for name in dict.fromkeys([*covariates, *(name for name in design.match if rows[name].notna().any())]):
        lacking = rows.index[rows[name].isna()]
        if len(lacking) > _MAX_SHARE_WITHOUT_COVARIATE * len(rows):
            flag = "leave it out of --match" if name in design.match else without(name, covariates)
            cause = f"The covariate {name} is missing for too many people: {listing(lacking)}."
            raise BadDataError(cause, f"Fill it in, or go on without it: {flag}.", design.path)
        for row in lacking:
            yield row, NO_COVARIATE, f"The covariate {name} is missing."


def lacks_regions(connectome: Connectome, regions: Collection[str]) -> str:
    """The reason, or nothing if it has them all."""
    lacking = [region for region in regions if region not in connectome.present_regions]
    return f"It lacks the regions {listing(lacking)}." if lacking else ""


def _lacking_regions(pool: Pool) -> Refusals:
    regions = required_regions(
        pool.connectomes.values(), pool.variables.study.max_missing_fraction, pool.root
    )
    for row, each in pool.connectomes.items():
        if reason := lacks_regions(each, regions):
            yield row, "missing regions", reason


def _single_visits(pool: Pool) -> Refusals:
    if "session" in pool.design.term:
        for row in pool.rows.index[~pool.rows.participant_id.duplicated(keep=False)]:
            yield row, "only one visit", "No other visit of this person has a usable connectome."


def _unmatched(pool: Pool) -> Refusals:
    if pool.design.match and not shortfall(pool.design, pool.modality, pool.rows):
        variables, groups = pool.matching_table()
        kept = matched_sample(variables, groups) if variables.size else groups.index
        for row in pool.rows.index[~pool.rows.participant_id.isin(kept)]:
            yield row, UNMATCHED, f"Not in the sample that is matched on {listing(variables.columns)}."


def shortfall(design: Design, modality: Modality, rows: pd.DataFrame) -> str:
    """Why these rows cannot carry the design, if they cannot."""
    usable = f"a usable {MODALITY_NAMES[modality]} connectome"
    related = " Relatives count once." if rows.family.nunique() < rows.participant_id.nunique() else ""
    if rows.empty and not design.factors:
        return f"No one has {usable}" + (f" and a value of {listing(design.term)}." if design.term else ".")
    if design.factors:
        cells = product(*(design.levels[name] for name in design.factors))
        members = {"/".join(cell): rows[rows[design.factors].eq(list(cell)).all(axis=1)] for cell in cells}
        sizes = {label: own.family.nunique() for label, own in members.items()}
        if min(sizes.values()) < FEWEST_IN_A_GROUP:
            counts = listing(f"{size} of group {label}" for label, size in sizes.items())
            need = f"each group needs {FEWEST_IN_A_GROUP}"
            return f"A group is too small: {counts} have {usable}, and {need}.{related}"
    elif design.term and rows.family.nunique() < FEWEST_WITHOUT_GROUPS:
        people = counted(rows.family.nunique(), "person has", "people have")
        return f"Only {people} {usable}, and the test needs {FEWEST_WITHOUT_GROUPS}.{related}"
    if design.term and not are_independent(term_columns(rows, design.term)):
        others = [name for name in design.term if name not in design.factors]
        within = f" within each {design.factors[0]}" if design.factors else ""
        fault = f"{listing(others, word='or')} does not vary{within}"
        return f"{':'.join(design.term)} cannot be tested: among those with {usable}, {fault}."
    return ""


def _too_few(pool: Pool) -> Refusals:
    if reason := shortfall(pool.design, pool.modality, pool.rows):
        for row in pool.connectomes:
            yield row, TOO_FEW, reason


RULES: tuple[Callable[[Pool], Refusals], ...] = (
    _outside_subsample,
    _unusable,
    _excluded_by_user,
    _copied,
    _outside_the_question,
    _impossible_values,
    _mixed_making,
    _lacking_covariates,
    _lacking_regions,
    _single_visits,
    _unmatched,
    _too_few,
)


def admit(pool: Pool) -> pd.DataFrame:
    """By row, the `category` and `reason` of the first rule that leaves it out; NaN for those who enter."""
    index = pool.rows.index
    refused: dict[str, tuple[str, str]] = {}
    for rule in RULES:
        for row, category, reason in rule(pool) if pool.connectomes else ():
            refused.setdefault(row, (category, reason))
        pool = pool.keeping([row for row in pool.connectomes if row not in refused])
    return pd.DataFrame(list(refused.values()), list(refused), ["category", "reason"], dtype=object).reindex(
        index
    )
