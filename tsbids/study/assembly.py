"""From files on disk to the cohort that the group level analyses."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from tsbids.audit import Audit
from tsbids.bids.writing import write_table
from tsbids.cohort import Cohort
from tsbids.errors import BadDataError, Finding, TsbidsError, UsageError
from tsbids.modalities import Modality
from tsbids.settings import Settings
from tsbids.settings.request import Request
from tsbids.study.accounts import (
    INCLUSION_COLUMNS,
    balance_table,
    inclusion_table,
    people_meanings,
    people_table,
)
from tsbids.study.description import describe_processing, describe_rules, warnings_of
from tsbids.study.inclusion import TOO_FEW, Pool, admit, shortfall
from tsbids.study.loading import write_connectomes
from tsbids.study.making import settings_as_made
from tsbids.study.matching import BALANCE_COLUMNS
from tsbids.study.pools import Gathering, gather
from tsbids.study.regions import all_regions, common_regions, focus_regions, region_names
from tsbids.study.stacking import stack, stack_other_atlases, subset
from tsbids.study.tabulation import Tabulation
from tsbids.wording import listing

_DESIGN_SETTINGS = ("test", "only", "match", "group_column", "control", "case", "covariates")


@dataclass(frozen=True, eq=False)
class Study:
    cohort: Cohort
    settings: Settings
    """The request's, with those that really made the connectomes in place of unused defaults."""
    inclusion: pd.DataFrame
    people: pd.DataFrame
    people_columns: dict[str, str]
    balance: pd.DataFrame
    """Empty without --match."""
    dropped_regions: dict[Modality, list[str]]
    processing: list[Audit]
    """For each modality, how its connectomes were made."""
    audit: Audit
    findings: list[Finding]
    tabulation: Tabulation
    rows: dict[Modality, pd.DataFrame]
    """The variables of those who entered."""
    pools: dict[Modality, Pool]
    """Everyone who might have."""

    def varied(self, request: Request, remade: Collection[Modality]) -> Cohort:
        """The cohort of another request, which changes the connectomes of the `remade` modalities alone."""
        same = {modality: pool for modality, pool in self.pools.items() if modality not in remade}
        return _load(request, has_question=True, earlier=replace(self, pools=same)).cohort

    def subsample(self, row_ids: Collection[str]) -> Cohort:
        """The cohort of these rows alone, on the same regions and with its covariates coded anew."""
        rows = {modality: own[own.index.isin(list(row_ids))] for modality, own in self.rows.items()}
        if "session" in self.cohort.term:
            rows = {
                modality: own[own.participant_id.duplicated(keep=False)] for modality, own in rows.items()
            }
        reasons = {
            modality: shortfall(self.tabulation.design, modality, own) for modality, own in rows.items()
        }
        rows = {modality: own for modality, own in rows.items() if not reasons[modality]}
        if not rows:
            raise UsageError(" ".join(reasons.values()), "Choose a larger subsample.")
        modalities = {
            modality: subset(self.cohort.modalities[modality], own.index) for modality, own in rows.items()
        }
        return self.tabulation.tabulate(
            replace(self.cohort, modalities=modalities), rows, Audit(), strict=False
        )

    def write_tables(self, folder: Path) -> list[Path]:
        """Write who entered and with which matrices. Returns the files, without their sidecars."""
        tables = {
            "inclusion": (self.inclusion, "Who entered, and why not.", INCLUSION_COLUMNS),
            "participants": (
                self.people,
                "Each connectome's person, quality and acquisition.",
                self.people_columns,
            ),
            "balance": (self.balance, "The groups before and after matching.", BALANCE_COLUMNS),
        }
        return [write_connectomes(folder, self.cohort)] + [
            write_table(
                folder / f"{name}.tsv",
                table,
                {"Description": text},
                {key: meanings[key] for key in table if key in meanings},
            )
            for name, (table, text, meanings) in tables.items()
            if len(table)
        ]


def _why_none(pool: Pool, outcome: pd.DataFrame) -> str:
    last = outcome.reason[outcome.category == TOO_FEW]
    cause = last.iloc[0] if len(last) else shortfall(pool.design, pool.modality, pool.rows.iloc[:0])
    others = outcome.category[outcome.category != TOO_FEW].value_counts()
    return cause + (
        f" Left out: {listing(f'{count} ({why})' for why, count in others.items())}." if len(others) else ""
    )


def _stack_cohort(
    request: Request, found: Gathering, entered: dict[Modality, Pool], earlier: Study | None, audit: Audit
) -> tuple[Cohort, dict[Modality, list[str]]]:
    """The matrices, scores and labels; and the regions that were dropped."""
    modalities, dropped = {}, {}
    for modality, pool in entered.items():
        stacked = earlier.cohort.modalities.get(modality) if earlier and modality in earlier.pools else None
        if stacked and pool.rows.index.isin(stacked.participants).all():
            modalities[modality] = subset(stacked, pool.rows.index)
            continue
        (atlas, *others), connectomes = found.roster.atlases[modality], pool.connectomes
        regions = common_regions(connectomes.values())
        names = region_names(next(iter(connectomes.values())), atlas, request.settings)
        dropped[modality] = [
            names.get(each, each) for each in all_regions(connectomes.values()) if each not in regions
        ]
        modalities[modality] = replace(
            stack(connectomes, atlas, regions, request, audit),
            other_atlases=stack_other_atlases(connectomes, others, request, audit),
        )
    if len(atlases := dict.fromkeys(each.atlas for each in modalities.values())) > 1:
        audit.notes.append(f"The two modalities are on different atlases: {listing(atlases)}.")
    variables = found.variables
    visits = pd.concat(pool.rows.visit for pool in entered.values())
    visits = visits[~visits.index.duplicated()]
    scores = {name: column.numbers()[visits].to_numpy() for name, column in variables.scores.items()}
    cohort = Cohort(
        modalities,
        clinical=pd.DataFrame(scores, visits.index),
        simulated=found.roster.simulated,
        focus=focus_regions(request.settings.study.focus, modalities.values()),
        labels=variables.labels,
        level_labels=variables.level_labels,
    )
    return cohort, dropped


def _load(request: Request, *, has_question: bool, earlier: Study | None = None) -> Study:
    found = gather(request, earlier.pools if earlier else {}, has_question=has_question)
    pools, variables, audit = found.pools, found.variables, Audit(notes=list(found.variables.notes))
    outcomes = {modality: admit(pool) for modality, pool in pools.items()}
    admitted = {modality: outcome.index[outcome.reason.isna()] for modality, outcome in outcomes.items()}
    entered = {modality: pools[modality].keeping(rows) for modality, rows in admitted.items() if len(rows)}
    findings = [
        *found.findings,
        *(each for modality, pool in pools.items() for each in warnings_of(pool, outcomes[modality])),
    ]
    failures = [
        _why_none(pools[modality], outcomes[modality]) for modality in pools if modality not in entered
    ]
    if not entered:
        errors = [str(finding) for finding in findings if finding.severity == "error"]
        remedy = "Check the labels for typos, and the subjects' pages. --case or --only leave a group out."
        raise BadDataError(" ".join(failures), next(iter(errors), remedy), request.bids_dir)
    audit.notes += [f"{failure} These networks were not analysed." for failure in failures]

    sessions, rows = found.in_time({modality: pool.rows for modality, pool in entered.items()})
    tabulation = Tabulation(found.design, sessions, "stats" in request.settings.study.analyses)
    cohort, dropped = _stack_cohort(request, found, entered, earlier, audit)
    cohort = tabulation.tabulate(cohort, rows, audit)
    describe_rules(entered, found.order, audit)
    return Study(
        cohort,
        settings_as_made(request, (each.provenance for each in cohort.modalities.values())),
        inclusion_table(found.roster, variables, pools, outcomes),
        people_table(variables, pools, outcomes),
        people_meanings(pools),
        balance_table(found.design, pools, outcomes),
        dropped,
        describe_processing(entered, audit),
        audit,
        list(dict.fromkeys(findings)),
        tabulation,
        rows,
        pools,
    )


def load_study(request: Request) -> Study:
    """Graph metrics alone need no question. They take the study's people if it has one, and else everyone."""
    try:
        return _load(request, has_question=True)
    except TsbidsError as error:
        is_asked = any(f"study.{name}" in request.given for name in _DESIGN_SETTINGS)
        if is_asked or set(request.settings.study.analyses) != {"graph"}:
            raise
        study = _load(request, has_question=False)
        fault = replace(error.finding, remedy="")
        study.audit.notes.append(f"No groups could be compared, so everyone was taken. {fault}")
        return study
