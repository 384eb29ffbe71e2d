"""The quality of each run of a session, and which of them are fitted together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsbids.audit import Audit, Check
from tsbids.imaging.bold.confounds import framewise_displacement
from tsbids.imaging.bold.motion import motion_parameters
from tsbids.imaging.diffusion.coherence import MAX_GAIN, Coherence, measure_coherence
from tsbids.imaging.diffusion.fitting import CorrectedRun, fit_maps
from tsbids.imaging.diffusion.gain import find_gains
from tsbids.imaging.diffusion.motion import Realignment, leave_in_place, realign
from tsbids.imaging.diffusion.overview import load_overview
from tsbids.imaging.diffusion.series import DwiSeries
from tsbids.imaging.registration.linear import LinearRegistration
from tsbids.settings.diffusion import DiffusionSettings
from tsbids.volume import Volume

MIN_RUN_FIT = 0.4


@dataclass(frozen=True, eq=False)
class ExaminedRun:
    corrected: CorrectedRun
    outline: Volume
    motion: np.ndarray
    """(volumes, 6) shifts in mm and turns in radians since the first volume; NaN if corrected elsewhere."""
    displacement: np.ndarray
    """Framewise, in mm."""
    coherence: Coherence
    """Of the gradient table as it was given."""
    gains: np.ndarray
    """What each volume was divided by."""

    @property
    def name(self) -> str:
        return self.corrected.series.name

    @property
    def undistorted_b0(self) -> Volume:
        b0, distortion = self.corrected.realignment.b0, self.corrected.distortion
        return b0 if distortion is None else distortion.unwarp(b0)

    def with_corrections(self, **changes: object) -> ExaminedRun:
        return replace(self, corrected=replace(self.corrected, **changes))  # type: ignore[arg-type]


def examine_run(
    series: DwiSeries,
    settings: DiffusionSettings,
    displacement: np.ndarray | None = None,
    known: Realignment | None = None,
) -> ExaminedRun:
    """Realign a run and check its gradients. One that comes with its `displacement` is realigned already."""
    overview, gains = load_overview(series), np.ones(len(series.table))
    if settings.match_gains and displacement is None:
        gains = find_gains(overview.volumes, series.table, overview.outline.data, series.slice_axis)
    if np.ptp(gains):
        series = series.divided_by(gains)
        overview = load_overview(series)
    if displacement is None:
        realignment = known or realign(series, overview)
        motion = motion_parameters(realignment.head_motion, realignment.centre)
        displacement = framewise_displacement(motion)
    else:
        realignment, motion = leave_in_place(series, overview), np.full((len(series.table), 6), np.nan)
    maps = fit_maps([CorrectedRun(series, realignment)], [overview.volumes], overview.outline)
    coherence = measure_coherence(maps.fa, maps.directions, series.bvec_frame)
    if coherence.is_wrong and settings.wrong_gradients == "fix":
        series = replace(
            series, table=series.table.rotated(series.bvec_frame @ coherence.change @ series.bvec_frame.T)
        )
    return ExaminedRun(
        CorrectedRun(series, realignment), overview.outline, motion, displacement, coherence, gains
    )


def motion_checks(runs: Sequence[ExaminedRun], settings: DiffusionSettings) -> list[Check]:
    """Check the runs taken together; a figure that is unknown is left out."""
    displacement = np.concatenate([run.displacement for run in runs])
    loss = np.concatenate([run.corrected.realignment.dropout.ravel() for run in runs])
    advice = "The head moved too much during the DWI."
    checks = []
    if (known := displacement[np.isfinite(displacement)]).size:
        label = "Mean framewise displacement"
        checks.append(Check("mean_fd", label, known.mean(), "mm", None, settings.max_mean_fd, advice))
    if (known := loss[np.isfinite(loss)]).size:
        label = "The share of slices with signal dropout"
        checks.append(
            Check("dropout", label, 100 * (known > 0).mean(), "%", None, 100 * settings.max_dropout, advice)
        )
    return checks


def report_gradients(runs: Sequence[ExaminedRun], settings: DiffusionSettings, audit: Audit) -> None:
    """Report a wrong table in any run, used or not, since it casts doubt on the session's conversion."""
    label = "Gain in fibre coherence from flipping or swapping gradient axes"
    audit.checks.append(Check("gradient_gain", label, 100 * max(run.coherence.gain for run in runs), "%"))
    for run in runs:
        if not run.coherence.is_wrong:
            continue
        ending = run.corrected.series.table_file
        fix = run.coherence.fix("column" if ending == ".b" else "row")
        finding = (
            f"The gradient table of {run.name} seems wrong: fibres are {run.coherence.gain:.0%} more "
            f"coherent if you {fix} of its {ending} file."
        )
        if settings.wrong_gradients == "exclude":
            audit.exclusions.append(f'{finding} Do that, or set diffusion.wrong_gradients to "fix".')
        else:
            done = "That was done" if settings.wrong_gradients == "fix" else "It was kept as it is"
            audit.notes.append(f"{finding} {done}, as diffusion.wrong_gradients asks.")
    outcome = {"exclude": "the subject was excluded", "fix": "that change was made", "keep": "this was noted"}
    audit.describe(
        "Each gradient table was tried with its axes flipped and swapped; where that raised fibre coherence "
        f"by more than {MAX_GAIN:.0%}, {outcome[settings.wrong_gradients]}.",
        "schilling2019",
    )


def _faults(run: ExaminedRun, settings: DiffusionSettings) -> list[str]:
    faults = [check.reason for check in motion_checks([run], settings) if not check.passed]
    if run.coherence.is_wrong and settings.wrong_gradients == "exclude":
        faults.append("Its gradient table seems wrong.")
    return faults


def choose_runs(
    runs: Sequence[ExaminedRun],
    distorted_alike: np.ndarray,
    settings: DiffusionSettings,
    audit: Audit,
) -> list[int]:
    """Choose the runs that can be merged and have the most weighted volumes; of equals, the first.

    Runs that fail a check count only if all do. `distorted_alike` (runs, runs) compares uncorrected runs.
    """
    sound = [index for index, run in enumerate(runs) if not _faults(run, settings)] or list(range(len(runs)))

    def can_merge(first: int, second: int) -> bool:
        corrected = [runs[index].corrected.distortion is not None for index in (first, second)]
        return first == second or all(corrected) or (not any(corrected) and distorted_alike[first, second])

    chosen = max(
        ([other for other in sound if can_merge(index, other)] for index in sound),
        key=lambda group: sum(runs[index].corrected.series.table.is_weighted.sum() for index in group),
    )
    names = " and ".join(runs[index].name for index in chosen)
    unlike = "They may differ in phase encoding, and were not both corrected for distortion."
    for index, run in enumerate(runs):
        if index not in chosen:
            reason = unlike if index in sound else " ".join(_faults(run, settings))
            audit.notes.append(f"The networks come from {names}, without {run.name}. {reason}")
    return chosen


def place_runs(runs: Sequence[ExaminedRun], b0: Volume, brain: Volume, audit: Audit) -> list[ExaminedRun]:
    """Give each run the placement that brings it into the pose of an undistorted `b0`."""
    if not runs:
        return []
    registration = LinearRegistration(b0, brain, spacings=(16, 8, 4, 2.5))
    fits = [registration.fit(run.undistorted_b0) for run in runs]
    advice = "Check that they show the same head, and choose one with --bids-filter-file."
    audit.checks.append(
        Check(
            "run_fit",
            "Fit of the merged DWI runs to each other",
            min(fit.score for fit in fits),
            minimum=MIN_RUN_FIT,
            advice=advice,
        )
    )
    audit.describe(
        "The DWI runs of a session were registered rigidly and fitted together if they shared a "
        "phase-encoding direction or had been corrected for distortion."
    )
    return [run.with_corrections(placement=fit.matrix) for run, fit in zip(runs, fits, strict=True)]
