"""The T1w stage, and how later stages take up its result."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File

from tsbids.atlases import Space
from tsbids.audit import Audit
from tsbids.bids.images import read_header
from tsbids.bids.inputs.magnitudes import iter_magnitudes
from tsbids.bids.outputs.segmentations import write_atlas, write_segmentation
from tsbids.bids.outputs.steps import read_step
from tsbids.bids.outputs.transforms import write_transform
from tsbids.bids.writing import write_image
from tsbids.imaging.anatomy.choice import process_best_t1w
from tsbids.imaging.anatomy.regions import native_atlases
from tsbids.imaging.anatomy.t1w import Anatomy, corrected_t1w
from tsbids.imaging.registration.filters import paste
from tsbids.imaging.registration.transforms import Transform
from tsbids.interfaces.results import StageResult
from tsbids.interfaces.spaces import load_space
from tsbids.interfaces.stage import Stage, StageOutputSpec
from tsbids.volume import Volume

_TISSUE_NAMES = ("CSF", "Grey matter", "White matter")


class AnatomyOutputSpec(StageOutputSpec):
    mask = File(desc="the brain mask")
    tissues = File(desc="1 for CSF, 2 for grey and 3 for white matter")
    atlas = File(desc="the main atlas on the T1w")
    to_template = File(desc="ITK transform that resamples an image from the T1w to the template")
    from_template = File(desc="ITK transform that resamples an image from the template to the T1w")
    t1w = File(desc="the bias-corrected T1w, if the settings ask for it")


class ProcessAnatomy(Stage):
    """Bias correction, brain extraction, tissue classes and registration, for the best of the T1w scans."""

    output_spec = AnatomyOutputSpec
    kind = "anat"
    title = "Registering the T1w"

    def process(self, result: StageResult) -> None:
        settings, runs, record = self.inputs.settings, self.inputs.runs, result.record
        paths = {scan.path.name: scan.path for run in runs for scan in run.scans}
        preferred = [scan.path.name for run in runs for scan in run.preferred]
        reserves = [name for name in paths if name not in preferred]
        space = load_space(settings, self.inputs.cache_dir or None)
        read_last = lru_cache(maxsize=1)(_read_t1w)

        def read(name: str, audit: Audit) -> Volume:
            raw, notes = read_last(paths[name])
            audit.notes += notes
            return raw

        chosen, anatomy = result.step(
            "anatomy",
            lambda audit: process_best_t1w(
                preferred, reserves, read, space.template, settings.anatomy, audit
            ),
        )
        raw = read_last(paths[chosen])[0]
        record.sources = [str(paths[chosen])]
        record.acquisition["voxel_size"] = raw.canonical().voxel_size.round(3).tolist()
        record.audit.describe(space.description, *space.citations)
        atlases = native_atlases(space, anatomy, record.audit)
        _save_images(result, raw, anatomy, atlases, space)
        _save_transforms(result, anatomy, space)
        if settings.anatomy.save_preprocessed_t1w:
            sidecar = result.sidecar("The T1w, corrected for intensity bias.", SkullStripped=False)
            write_image(
                result.output("t1w", "desc-preproc_T1w.nii.gz"), corrected_t1w(raw, anatomy, raw), sidecar
            )
        others = zip(space.other_atlases, atlases[1:], strict=True)
        result.save_preview(
            affine=anatomy.tissues.affine,
            t1w=corrected_t1w(raw, anatomy, anatomy.tissues).data,
            mask=anatomy.mask.data,
            atlas=atlases[0].data,
            tissues=anatomy.tissues.data,
            normalized=anatomy.match.t1w.data,
            **{f"atlas_{atlas.name}": labels.data for atlas, labels in others},
        )


def _read_t1w(path: Path) -> tuple[Volume, list[str]]:
    """Read the first volume, with notes on it."""
    audit = Audit()
    if (volumes := read_header(path).volumes) > 1:
        audit.notes.append(f"The T1w holds {volumes} volumes; only the first was used.")
    return next(iter_magnitudes(path, audit)), audit.notes


def _save_images(
    result: StageResult, raw: Volume, anatomy: Anatomy, atlases: list[Volume], space: Space
) -> None:
    tissues = paste(anatomy.tissues, raw)
    sidecar = result.sidecar("The brain, with its ventricles and sulci.", Type="Brain")
    write_image(result.output("mask", "desc-brain_mask.nii.gz"), raw.with_data(tissues.data > 0), sidecar)
    result.output("tissue_table", "dseg.tsv")
    sidecar = result.sidecar("Tissue classes.")
    write_segmentation(result.output("tissues", "dseg.nii.gz"), tissues, sidecar, name=_TISSUE_NAMES)
    for atlas, labels in zip(space.atlases, atlases, strict=True):
        path = result.atlas_output(atlas, "atlas", "dseg.nii.gz")
        result.atlas_output(atlas, "atlas_table", "dseg.tsv")
        write_atlas(path, paste(labels, raw), atlas, result.sidecar("The atlas on the T1w."))


def _save_transforms(result: StageResult, anatomy: Anatomy, space: Space) -> None:
    def save(role: str, source: str, target: str, transform: Transform) -> None:
        path = result.output(role, f"from-{source}_to-{target}_mode-image_xfm.h5")
        description = f"ITK composite transform that resamples an image from {source} to {target}."
        write_transform(path, transform, result.sidecar(description))

    # An image is resampled by taking points the other way.
    label = space.template.label
    save("to_template", "T1w", label, anatomy.from_template)
    save("from_template", label, "T1w", anatomy.to_template)


def load_anatomy(result: Any, audit: Audit) -> Anatomy | None:
    """Load the anatomy from a later stage's optional `anatomy` input, or None if there is no usable one.

    A T1w that failed keeps that stage out of the group too, through the exclusions of its `audit`.
    """
    if not isinstance(result, StageResult):
        return None
    audit.exclusions += [f"The T1w failed. {reason}" for reason in result.record.reasons]
    return None if result.record.reasons else _read_anatomy(result.handover["anatomy"])


@lru_cache(maxsize=1)
def _read_anatomy(path: Path) -> Anatomy:
    """Every run of a subject needs it. The file's name holds a hash of all that it depends on."""
    (_, anatomy), _ = read_step(path)
    return anatomy
