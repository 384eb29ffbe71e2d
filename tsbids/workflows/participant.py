"""Running subjects: reusing the stages that are finished, and supervising the rest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tsbids.bids.images import read_header
from tsbids.bids.outputs.records import StageRecord, SubjectRecord
from tsbids.errors import TsbidsError
from tsbids.interfaces.stage import History
from tsbids.workflows.engine import OverlapPlugin, outputs_of, run_workflow
from tsbids.workflows.pages import publish
from tsbids.workflows.parts import SubjectTask, Survey
from tsbids.workflows.resources import available_cores, available_memory_mb
from tsbids.workflows.scratch import discard_scratch, locked, scratch_folder
from tsbids.workflows.subject import init_subject_wf
from tsbids.workflows.supervisor import Job, supervise

_BASE_MEMORY_MB = 1300
_BYTES_PER_DWI_VALUE = 10


def memory_mb(task: SubjectTask) -> int:
    """An estimate of the peak. BOLD runs are streamed; a session's DWI is held whole."""
    headers = [read_header(run.scans[0].path) for run in task.plan.usable("dwi")]
    values = sum(math.prod(header.shape) * header.volumes for header in headers)
    return _BASE_MEMORY_MB + values * _BYTES_PER_DWI_VALUE // 2**20


def _run_parts(survey: Survey, scratch: Path) -> list[StageRecord]:
    """The stages of every part. A finished part is left out of the workflow, unless another needs it."""
    request = survey.task.request
    needed = [part.t1w for part, stages in survey.parts if not all(stages)]
    pending = [part for part, stages in survey.parts if not all(stages) or part.runs[0] in needed]
    records = [
        stage for part, stages in survey.parts if part not in pending for stage in survey.located(stages)
    ]
    if not pending:
        return records
    history = History(
        {path: survey.checksum(path) for path in survey.files.values()},
        {stage.fingerprint: stage for _, stages in survey.parts for stage in survey.located(stages)},
    )
    workflow = init_subject_wf(
        pending,
        request.settings,
        simulated=survey.task.plan.simulated,
        cache_dir=request.cache_dir,
        history=history,
    )
    run_workflow(workflow, scratch, OverlapPlugin())
    for number in range(len(pending)):
        records += outputs_of(workflow, f"draw_{number}").records
    return records


def _process(task: SubjectTask) -> SubjectRecord:
    with locked(task.request, task.plan.subject), scratch_folder(task.request, task.plan.subject) as scratch:
        survey = Survey(task)
        return publish(survey, survey.attempt(_run_parts(survey, scratch)))


def record_failure(task: SubjectTask, error: str, exit_code: int) -> SubjectRecord:
    """Give a subject whose workflow did not finish its record and its page."""
    subject = task.plan.subject
    try:
        with locked(task.request, subject, wait=False):
            discard_scratch(task.request, subject)
            survey = Survey(task)
            return publish(survey, replace(survey.attempt([]), error=error, exit_code=exit_code))
    except TsbidsError, OSError:
        # The disk is full, or another job has the subject; the caller still reports the first failure.
        return SubjectRecord(subject, error=error, exit_code=exit_code)


def run_subjects(tasks: Sequence[SubjectTask]) -> Iterator[SubjectRecord]:
    """Each subject's record as it ends. All tasks share one request."""
    run = tasks[0].request.run
    by_subject = {task.plan.subject: task for task in tasks}
    jobs = [Job(subject, partial(_process, task), memory_mb(task)) for subject, task in by_subject.items()]
    for job, outcome in supervise(
        jobs, available_cores(run), available_memory_mb(run), run.timeout_minutes * 60
    ):
        yield outcome.value or record_failure(by_subject[job.name], outcome.error, outcome.exit_code)
