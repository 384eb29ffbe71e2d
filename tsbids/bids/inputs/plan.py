"""What to compute for each subject: its runs, grouped and paired with a T1w."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tsbids.bids.datasets import Dataset
from tsbids.bids.inputs.fieldmaps import assign_fieldmaps
from tsbids.bids.inputs.fmriprep import find_fmriprep_runs
from tsbids.bids.inputs.qsiprep import find_qsiprep_runs
from tsbids.bids.inputs.query import KINDS, RawFiles, find_raw_files
from tsbids.bids.inputs.selection import Selection
from tsbids.bids.scans import Run, Scan, join_entities
from tsbids.errors import Finding, TsbidsError
from tsbids.settings import Settings
from tsbids.wording import listing

_CHOOSE = "Choose another with --bids-filter-file."


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


@dataclass
class SubjectPlan:
    subject: str
    runs: dict[str, list[Run]] = field(default_factory=dict)
    """Under `t1w`, `bold` and `dwi`."""
    findings: list[Finding] = field(default_factory=list)
    refused: dict[Path, Finding] = field(default_factory=dict)
    """By image, the error that keeps it from being processed."""
    sidecars: dict[Path, list[Path]] = field(default_factory=dict)
    """By raw image, the JSON files that apply to it."""
    simulated: bool = False

    def warn(self, file: Path | str, cause: str, remedy: str) -> None:
        self.findings.append(Finding("warning", str(file), cause, remedy))

    def refusal(self, run: Run) -> Finding | None:
        return next((self.refused[scan.path] for scan in run.scans if scan.path in self.refused), None)

    def usable(self, kind: str) -> list[Run]:
        return [run for run in self.runs[kind] if not self.refusal(run)]

    @property
    def scans(self) -> list[Scan]:
        return [scan for runs in self.runs.values() for run in runs for scan in (*run.scans, *run.fieldmaps)]

    def anatomy_for(self, session: str | None) -> Run | None:
        """All usable T1w scans as one run. The session's own come first, else the first session's."""
        scans = [run.scans[0] for run in self.usable("t1w")]
        scans.sort(key=lambda scan: scan.entities.get("ses") != session)
        return Run(tuple(scans)) if scans else None

    def anatomies(self, selection: Selection) -> list[Run]:
        """The T1w scans that raw runs need; with no other runs, one for each session."""
        others = self.usable("bold") + self.usable("dwi")
        served = [run for run in others if not run.scans[0].producer]
        if not others:
            served = [run for run in self.usable("t1w") if selection.has_session(run.entities)]
        needed = filter(None, (self.anatomy_for(run.entities.get("ses")) for run in served))
        return list({run.scans[0].path: run for run in needed}.values())


def _without(scan: Scan, *entities: str) -> str:
    return join_entities({key: value for key, value in scan.entities.items() if key not in entities})


def _one_copy_each(scans: list[Scan], plan: SubjectPlan) -> list[Scan]:
    """Other reconstructions, or a .nii beside a .nii.gz, are the same data and must not count twice."""
    kept = []
    magnitudes = [scan for scan in scans if scan.entities.get("part", "mag") == "mag"]
    for copies in grouped(magnitudes, lambda scan: (_without(scan, "rec", "part"), scan.suffix)):
        first, *others = sorted(copies, key=lambda scan: ("rec" in scan.entities, scan.path.suffix != ".gz"))
        kept.append(first)
        for other in others:
            plan.warn(other.path, f"It is another copy of {first.path.name}, which is used instead.", _CHOOSE)
    # A contrast agent changes the T1w's contrast, so such a scan is the last choice.
    return sorted(kept, key=lambda scan: "ce" in scan.entities)


def _raw_runs(kind: str, files: RawFiles, selection: Selection, plan: SubjectPlan) -> list[Run]:
    scans = [scan for scan in files.scans[kind] if selection.passes_filter(kind, scan.path)]
    if kind != "t1w":
        scans = [scan for scan in scans if selection.covers(scan.entities)]
    echoes = grouped(_one_copy_each(scans, plan), lambda scan: (_without(scan, "echo"), scan.suffix))
    return [Run(tuple(group if kind == "bold" else group[:1])) for group in echoes]


def _plan_raw(plan: SubjectPlan, files: RawFiles, kinds: Sequence[str], selection: Selection) -> None:
    plan.findings += files.findings
    plan.sidecars = files.sidecars
    fieldmaps = [scan for scan in files.scans["fmap"] if selection.passes_filter("fmap", scan.path)]
    for scan in fieldmaps:
        if finding := files.unreadable.get(scan.path):
            plan.warn(finding.file, f"{finding.cause} The field map is not used.", finding.remedy)
    fieldmaps = [scan for scan in fieldmaps if scan.path not in files.unreadable]
    runs = [run for kind in kinds for run in _raw_runs(kind, files, selection, plan)]
    for run in assign_fieldmaps(runs, fieldmaps):
        plan.runs[KINDS[run.scans[0].path.parent.name]].append(run)
        plan.refused |= {
            scan.path: files.unreadable[scan.path] for scan in run.scans if scan.path in files.unreadable
        }
    tasks = sorted(
        {scan.entities["task"] for scan in files.scans["bold"] if not selection.has_task(scan.entities)}
    )
    if "bold" in kinds and tasks and not plan.runs["bold"]:
        cause = f"No BOLD run is selected; its tasks are {listing(tasks)}."
        plan.warn(plan.subject, cause, "To use one of them, name it with --task-id.")


def _plan_preprocessed(plan: SubjectPlan, dataset: Dataset, selection: Selection, settings: Settings) -> None:
    kind = "bold" if dataset.kind == "fmriprep" else "dwi"
    try:
        if kind == "bold":
            runs = find_fmriprep_runs(dataset.root, plan.subject, settings.template)
        else:
            runs = find_qsiprep_runs(dataset.root, plan.subject)
    except TsbidsError as error:
        plan.findings.append(error.finding)
        return
    runs = [
        run
        for run in runs
        if selection.covers(run.entities) and selection.passes_filter(kind, run.scans[0].path)
    ]
    single = _one_copy_each([run.scans[0] for run in runs], plan)
    plan.runs[kind] = [run for run in runs if run.scans[0] in single]
    if not plan.runs[kind]:
        cause = f"It has no selected {kind.upper()} run of {plan.subject}."
        plan.warn(dataset.root, cause, f"Check that {dataset.producer} finished this subject.")


def _supplied_kinds(dataset: Dataset) -> set[str]:
    """The raw scans that a derivative takes the place of."""
    if dataset.kind != "connectomes":
        return {"fmriprep": {"bold"}, "qsiprep": {"dwi"}, "raw": set()}[dataset.kind]
    folders = {"bold": "func", "dwi": "dwi"}
    return {kind for kind, folder in folders.items() if any(dataset.root.glob(f"sub-*/**/{folder}/*.tsv"))}


def plan_subjects(
    datasets: Sequence[Dataset], subjects: Sequence[str], selection: Selection, settings: Settings
) -> list[SubjectPlan]:
    """`datasets` is the BIDS folder followed by any derivatives."""
    simulated = any(dataset.simulated for dataset in datasets)
    plans = [
        SubjectPlan(subject, {"t1w": [], "bold": [], "dwi": []}, simulated=simulated) for subject in subjects
    ]
    supplied = {kind for dataset in datasets for kind in _supplied_kinds(dataset)}
    for dataset in datasets:
        if dataset.kind == "raw":
            files = find_raw_files(dataset.root, subjects)
            kinds = [kind for kind in ("t1w", "bold", "dwi") if kind not in supplied]
            for plan in plans:
                _plan_raw(plan, files[plan.subject], kinds, selection)
        elif dataset.kind != "connectomes":
            for plan in plans:
                _plan_preprocessed(plan, dataset, selection, settings)
    return plans
