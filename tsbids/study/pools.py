"""Gathering all that the rules of inclusion go by: connectomes, variables, families and the design."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from tsbids.errors import BadDataError, Finding, MissingInputError, UsageError
from tsbids.modalities import Modality
from tsbids.settings.request import Request
from tsbids.study.design import Design, read_design, tested_names
from tsbids.study.exclusions import load_exclusions
from tsbids.study.families import find_likenesses, name_families
from tsbids.study.inclusion import FEWEST_IN_A_GROUP, Pool
from tsbids.study.participants import Participants, Visit
from tsbids.study.roster import Roster, read_roster
from tsbids.study.stacking import variables_of
from tsbids.study.standing import Standing
from tsbids.study.variables import Variables
from tsbids.study.visits import VisitOrder
from tsbids.wording import listing

_LIFELONG = ("sex", "group")
"""A table of visits may give these only once for a person."""


@dataclass(frozen=True, eq=False)
class Gathering:
    roster: Roster
    order: VisitOrder
    variables: Variables
    design: Design
    pools: dict[Modality, Pool]
    findings: list[Finding]

    def in_time(
        self, rows: dict[Modality, pd.DataFrame]
    ) -> tuple[tuple[str, ...], dict[Modality, pd.DataFrame]]:
        """Where visits are tested: the sessions in order, and the rows with their `time`."""
        if "session" not in self.design.term:
            return (), rows
        table = pd.concat(rows.values()).drop_duplicates("visit")
        sessions, sizes = self.order.of_study(set(table.session)), table.session.value_counts()
        if rare := [label for label in sessions if sizes[label] < FEWEST_IN_A_GROUP]:
            cause = f"Fewer than {FEWEST_IN_A_GROUP} people have the session {listing(rare, word='or')}."
            remedy = "Choose sessions with --session-label. The same visit needs the same label for everyone."
            raise BadDataError(cause, remedy, self.order.root)
        for name in self.design.term[:-1]:
            values = table.groupby("participant_id")[name].nunique()
            if name in self.design.factors and (values > 1).any():
                cause = f"The {name} of {listing(values.index[values > 1])} changes between visits."
                raise BadDataError(cause, "Give each person one, or use --test session.", self.design.path)
        times = pd.Series(
            self.order.elapsed(list(map(Visit, table.participant_id, table.session, strict=True))),
            table.index,
        )
        return tuple(sessions), {modality: own.assign(time=times) for modality, own in rows.items()}


def _require_table(participants: Participants, roster: Roster) -> None:
    if not participants.exists:
        remedy = "Add it, with the columns participant_id and group, or run --analyses graph alone."
        raise MissingInputError("This file does not exist.", remedy, participants.path)
    if set(participants.listed).isdisjoint(roster.selected):
        cause = (
            f"None of its ids ({listing(participants.listed, 3) or 'it has no rows'}) matches "
            f"a subject folder ({listing(roster.selected, 3)})."
        )
        raise BadDataError(cause, "Give each subject a row, with the id of their folder.", participants.path)


def _across_visits(rows: pd.DataFrame) -> pd.DataFrame:
    """Age is that at the first visit: its growth is the time that is tested, and no confound of it."""
    first = rows.groupby("participant_id")[["age", *_LIFELONG]].transform("first")
    return rows.assign(age=first.age, **{name: rows[name].fillna(first[name]) for name in _LIFELONG})


def gather(request: Request, known: Mapping[Modality, Pool], *, has_question: bool) -> Gathering:
    """The connectomes of the `known` pools are not read and compared again."""
    study, roster = request.settings.study, read_roster(request)
    participants = Participants(request.bids_dir, roster.subjects)
    by_visit = has_question and "session" in tested_names(study)
    if has_question and tested_names(study) != ["session"]:
        _require_table(participants, roster)
    everyone = map(Visit, [*roster.subjects, *participants.listed])
    exclusions = load_exclusions(request, roster.output_folders, {*everyone, *roster.visits})
    order = VisitOrder(roster.visits, participants, request.run.session_label)
    if by_visit and all(len(sessions) < 2 for sessions in order.sessions.values()):
        cause = f"--test {study.test} needs people with several sessions, and no one has more than one."
        raise UsageError(cause, "Process every visit, and check --session-label.", request.bids_dir)

    standing = Standing(request, roster, order, exclusions)
    read = standing.by_visit if by_visit else standing.by_person
    connectomes = {m: known[m].connectomes if m in known else read(m) for m in roster.candidates}
    wanted = {
        modality: {
            row: each for row, each in own.items() if not exclusions.reason(each.source.visit, modality)
        }
        for modality, own in connectomes.items()
    }
    visits, wanted_visits = (
        {each.source.visit for own in found.values() for each in own.values()}
        for found in (connectomes, wanted)
    )
    variables = Variables(participants, sorted(visits), study)
    design = (
        read_design(variables, [str(visit) for visit in visits - wanted_visits])
        if has_question
        else Design(participants.path)
    )

    rows = {modality: variables_of(modality, own, variables.table) for modality, own in connectomes.items()}
    likenesses = {
        m: known[m].likenesses if m in known else find_likenesses(wanted[m], own.site)
        for m, own in rows.items()
    }
    families = name_families(variables.table, (each for own in likenesses.values() for each in own))
    pools = {}
    for modality, own in rows.items():
        own = (_across_visits(own) if by_visit else own).assign(family=own.participant_id.map(families))
        pools[modality] = Pool(
            modality,
            connectomes[modality],
            own,
            likenesses[modality],
            design,
            variables,
            exclusions,
            request.output_dir,
        )
    findings = [
        *participants.unmatched_ids(roster.selected),
        *order.warnings(),
        *exclusions.findings,
        *variables.findings,
        *participants.findings,
    ]
    return Gathering(roster, order, variables, design, pools, findings)
