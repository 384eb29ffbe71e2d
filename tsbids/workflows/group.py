"""The group level's workflow, and running the parts of it that are not yet done."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nipype import Merge, Node, Workflow

from tsbids import FORMAT_VERSION
from tsbids.bids.outputs.fingerprints import hash_code, hash_values
from tsbids.bids.outputs.group_folder import REPORT, SUMMARY, GroupFolder, Published
from tsbids.bids.outputs.store import files_in
from tsbids.bids.writing import plain, write_json
from tsbids.cohort import Cohort
from tsbids.errors import ExitCode
from tsbids.interfaces.group_stage import GroupResult, Stored
from tsbids.progress import logger as progress_logger
from tsbids.reports.group import write_group_report
from tsbids.settings import Settings, from_record
from tsbids.settings.request import Request
from tsbids.study.assembly import Study
from tsbids.wording import listing
from tsbids.workflows.analyses import (
    TABLE,
    fingerprints,
    inputs_of,
    settings_of,
    study_facts,
    with_prerequisites,
)
from tsbids.workflows.engine import LOST_JOB, outputs_of, run_jobs
from tsbids.workflows.pages import redraw_review
from tsbids.workflows.resources import available_cores
from tsbids.workflows.scratch import locked, scratch_folder

logger = logging.getLogger(__name__)


def init_group_wf(
    analyses: Sequence[str], published: Mapping[str, GroupResult], settings: Settings, **inputs: Any
) -> Workflow:
    """A node for each analysis, named after it. What one needs comes from another node, or is `published`."""
    workflow, nodes = Workflow("group_wf"), {}
    for name in analyses:
        nodes[name] = Node(TABLE[name].stage(settings=settings, **inputs), name=name)
        workflow.add_nodes([nodes[name]])
        if needs := TABLE[name].needs(settings):
            earlier = Node(Merge(len(needs)), name=f"before_{name}", run_without_submitting=True)
            workflow.connect(earlier, "out", nodes[name], "earlier")
            for number, need in enumerate(needs, 1):
                if need in nodes:
                    workflow.connect(nodes[need], "result", earlier, f"in{number}")
                else:
                    setattr(earlier.inputs, f"in{number}", published[need])
    return workflow


def _compute(
    request: Request, study: Study, pending: list[str], folder: GroupFolder, scratch: Path
) -> list[GroupResult]:
    if request.run.nprocs or not request.run.plugin:
        os.environ["TSBIDS_THREADS"] = str(available_cores(request.run))
    # The graph metrics are handed on as arrays, which that stage takes from its cache.
    needs_graph = any("graph" in TABLE[name].needs(request.settings) for name in pending)
    analyses = [name for name in TABLE if name in pending or (name == "graph" and needs_graph)]
    published = {
        name: GroupResult(name, folder.folder, entry.audit, verdict=entry.verdict)
        for name, entry in folder.published.items()
    }
    large = {"cohort": study.cohort, "study": replace(study, cohort=Cohort({}))}
    stored = {name: Stored.save(value, scratch / f"{name}.pickle") for name, value in large.items()}
    workflow = init_group_wf(analyses, published, study.settings, request=request, **stored)
    run_jobs(workflow, scratch, request)
    outputs = {name: outputs_of(workflow, name) for name in pending}
    return [
        output.result if output else GroupResult(name, scratch, error=LOST_JOB, exit_code=ExitCode.UNEXPECTED)
        for name, output in outputs.items()
    ]


def _still_stands(entry: Published, facts: dict[str, str], current: Mapping[str, Published]) -> bool:
    """Whether an earlier analysis, with the settings and columns that it chose, is still of these data."""
    known = facts | {"code": hash_code()}
    return (
        bool(entry.inputs)
        and all(
            known.get(fact, value if "/" in fact else "") == value for fact, value in entry.inputs.items()
        )
        and all(need in current and current[need].fingerprint == entry.needs[need] for need in entry.needs)
    )


def _current(
    folder: GroupFolder, results: list[GroupResult], facts: dict[str, str], settings: Settings
) -> dict[str, Published]:
    """The analyses that hold after this run: those that it finished, and earlier ones that still stand."""
    finished = {result.analysis: result for result in results if not result.error}
    prints, current = fingerprints(facts, settings), {}
    for name, analysis in TABLE.items():
        if result := finished.get(name):
            needs = {need: prints[need] for need in analysis.needs(settings)}
            own = plain(settings_of(name, settings))
            current[name] = Published(
                prints[name], result.audit, inputs_of(name, facts), own, needs, plain(result.verdict)
            )
        elif folder.is_intact(name) and _still_stands(folder.published[name], facts, current):
            current[name] = folder.published[name]
    return current


def _write_summary(study: Study, current: Mapping[str, Published], folder: Path) -> dict[str, Path]:
    study.write_tables(folder)
    if verdict := {key: value for entry in current.values() for key, value in entry.verdict.items()}:
        robust = {"robust": verdict.get("robust")}
        write_json(folder / "verdict.json", verdict | robust | {"FormatVersion": FORMAT_VERSION})
    return files_in(folder, "group/")


def _settings_in_use(made: Settings, current: Mapping[str, Published]) -> Settings:
    """Those that made the connectomes and each analysis, which need not be this command's."""
    sections = {name: value for entry in current.values() for name, value in entry.settings.items()}
    settings = from_record(made, sections)
    return replace(settings, study=replace(settings.study, analyses=tuple(current)))


def _describe_run(
    request: Request, study: Study, settings: Settings, errors: dict[str, str]
) -> dict[str, Any]:
    groups = study.cohort.groups
    return {
        "Command": request.command,
        "Settings": settings,
        "Control": groups[0] if groups else "",
        "Case": groups[1] if len(groups) == 2 else "",
        "Term": ":".join(study.cohort.term),
        "Simulated": study.cohort.simulated,
        "DroppedRegions": study.dropped_regions,
        "Notes": study.audit.notes,
        "Errors": errors,
    }


def _publish_report(folder: GroupFolder, study: Study, about: dict[str, Any], scratch: Path) -> None:
    sources = [folder.published[name] for name in (SUMMARY, *TABLE) if name in folder.published]
    pages = sorted(path.name for path in folder.root.glob("sub-*.html"))
    fingerprint = hash_values(
        sources, about | {"Command": None}, study.processing, study.audit, pages, hash_code()
    )
    if not folder.holds(REPORT, fingerprint):
        progress_logger.info("Writing the report")
        audits = [*study.processing, study.audit, *(entry.audit for entry in sources)]
        write_group_report(study.cohort, about["Settings"], folder.root, audits, scratch)
        folder.publish({REPORT: (Published(fingerprint), files_in(scratch))}, (), about)


def run_group(request: Request, study: Study) -> tuple[GroupFolder, list[GroupResult]]:
    """Earlier analyses that still hold stay in the folder and the report. Returns those that ran."""
    facts, settings = study_facts(request, study), request.settings
    prints = fingerprints(facts, settings)
    with locked(request, "group"), scratch_folder(request, "group") as scratch:
        folder = GroupFolder(request)
        asked = with_prerequisites(settings.study.analyses, settings)
        pending = [name for name in asked if not folder.holds(name, prints[name])]
        results = _compute(request, study, pending, folder, scratch) if pending else []
        current = _current(folder, results, facts, settings)
        errors = {result.analysis: result.error for result in results if result.error}
        about = _describe_run(request, study, _settings_in_use(study.settings, current), errors)
        new = {SUMMARY: (Published(""), _write_summary(study, current, scratch / SUMMARY))} | {
            result.analysis: (current[result.analysis], files_in(result.folder, "group/"))
            for result in results
            if not result.error
        }
        stale = [name for name in TABLE if name not in current]
        superseded = folder.publish(new, stale, about)
        if gone := [name for name in superseded if name in stale]:
            logger.warning("The earlier results of %s no longer hold, and were set aside.", listing(gone))
        _publish_report(folder, study, about, scratch / REPORT)
    redraw_review(request)
    return folder, results
