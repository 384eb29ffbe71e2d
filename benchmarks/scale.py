"""Inputs about ten times the usual size: many subjects to check, a fine DWI grid, a large atlas."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.cluster import KMeans

from benchmarks.harness import PROGRAMS, Comparison, time_command
from tsbids.atlases import BUNDLED_ATLAS_IMAGES, BUNDLED_TEMPLATE
from tsbids.bids.datasets import open_inputs
from tsbids.bids.outputs.recipes import describe_stage
from tsbids.bids.outputs.records import SubjectRecord, record_path
from tsbids.bids.writing import plain, write_json
from tsbids.cli.parser import parse_request
from tsbids.cli.participant import plan_tasks
from tsbids.workflows.parts import Survey, split_into_parts

FINE_SHAPE, FINE_VOXEL_MM, FINE_VOLUMES = (336, 336, 75), (0.76, 0.76, 2.0), 31
LARGE_ATLAS, MANY_VOLUMES = 400, 310
PARTICIPANT = ("participant", "--task-id", "fa")


def write_linked_subjects(data, root, subjects):
    """Every subject links to the same real scans."""
    source = data / "scans" / "siemens-xa30"
    root.mkdir()
    shutil.copy(source / "dataset_description.json", root)
    for number in range(subjects):
        for path in (source / "sub-01").glob("*/*"):
            link = root / str(path.relative_to(source)).replace("sub-01", f"sub-{number:04d}")
            link.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".json":
                link.write_text(path.read_text().replace("sub-01", f"sub-{number:04d}"))
            else:
                link.symlink_to(path)


def time_dry_run(root, subjects):
    timing = time_command(PROGRAMS / "tsbids", root, root / "derivatives", *PARTICIPANT, "--dry-run")
    return Comparison(f"`--dry-run`, {subjects:,} subjects with 18 files each", timing)


def copy_first_subject(request):
    """Publish the first subject's record for all others, with a short text in the place of each file."""
    first, *others = plan_tasks(request, open_inputs(request))
    original = Survey(first)
    stored = json.dumps(plain(original.folder.record))
    checksums = {path.resolve(): original.checksum(path) for path in original.files.values()}
    for task in others:
        survey, label = Survey(task), task.plan.subject.removeprefix("sub-")
        for path in survey.files.values():
            survey.checksum.remember(path, checksums[path.resolve()])
        text = stored.replace("sub-0000", task.plan.subject).replace('"0000"', f'"{label}"')
        record = SubjectRecord.from_dict(json.loads(text))
        stages = iter(record.stages)
        for part in split_into_parts(task.plan, task.selection):
            for (kind, runs), stage in zip(part.stages(request.settings), stages, strict=False):
                planned = describe_stage(kind, runs, request.settings, survey.checksum, stage.inputs)
                stage.fingerprint = planned.fingerprint
                for name in stage.checksums:
                    (request.output_dir / name).parent.mkdir(parents=True, exist_ok=True)
                    (request.output_dir / name).write_text("<svg/>")
                    stage.checksums[name] = survey.checksum(request.output_dir / name)
        write_json(record_path(request.output_dir, task.plan.subject), record)
        survey.checksum.save()


def time_idle_rerun(root, subjects):
    """One subject is really processed. A rerun reads no output twice, so their size plays no part."""
    arguments = [str(root), str(root / "derivatives"), *PARTICIPANT]
    time_command(PROGRAMS / "tsbids", *arguments, "--participant-label", "0000")
    copy_first_subject(parse_request(arguments))
    time_command(PROGRAMS / "tsbids", *arguments)  # Draws the copies' pages.
    timing = time_command(PROGRAMS / "tsbids", *arguments)
    return Comparison(f"A rerun of {subjects:,} subjects with nothing to do", timing)


def time_fine_dwi(data, root):
    """A real scan, interpolated to paper 2's grid."""
    source = data / "scans" / "philips-dwi32"
    folder = root / "sub-01" / "dwi"
    folder.mkdir(parents=True)
    shutil.copy(source / "dataset_description.json", root)
    for ending in ("bval", "bvec"):
        table = np.loadtxt(source / f"sub-01/dwi/sub-01_dwi.{ending}", ndmin=2)
        np.savetxt(folder / f"sub-01_dwi.{ending}", table[:, :FINE_VOLUMES], fmt="%g")
    real = nib.load(source / "sub-01/dwi/sub-01_dwi.nii.gz")
    steps = np.divide(FINE_VOXEL_MM, real.header.get_zooms()[:3])
    offset = (np.array(real.shape[:3]) - steps * FINE_SHAPE) / 2
    values = real.get_fdata(dtype=np.float32)[..., :FINE_VOLUMES]
    fine = np.empty((*FINE_SHAPE, FINE_VOLUMES), np.int16, order="F")
    for index, volume in enumerate(np.moveaxis(values * (30000 / values.max()), 3, 0)):
        fine[..., index] = ndimage.affine_transform(volume, steps, offset, FINE_SHAPE, order=1)
    affine = real.affine @ nib.affines.from_matvec(np.diag(steps), offset)
    nib.Nifti1Image(fine, affine).to_filename(folder / "sub-01_dwi.nii")
    timing = time_command(PROGRAMS / "tsbids", root, root / "derivatives", "participant")
    return Comparison("Whole command: DWI of 336 x 336 x 75 x 31", timing)


def time_many_directions(data, root):
    """A real scan's volumes, repeated with noise of their own."""
    source, folder = data / "scans" / "philips-dwi32", root / "sub-01" / "dwi"
    folder.mkdir(parents=True)
    shutil.copy(source / "dataset_description.json", root)
    real, rng = nib.load(source / "sub-01/dwi/sub-01_dwi.nii.gz"), np.random.default_rng(0)
    tables = {end: np.loadtxt(source / f"sub-01/dwi/sub-01_dwi.{end}", ndmin=2) for end in ("bval", "bvec")}
    chosen = np.resize(np.arange(real.shape[3]), MANY_VOLUMES)
    tables = {ending: table[:, chosen] for ending, table in tables.items()}
    turned = tables["bvec"] + rng.normal(0, 0.05, tables["bvec"].shape) * tables["bvec"].any(axis=0)
    tables["bvec"] = turned / np.maximum(np.linalg.norm(turned, axis=0), 1e-9)
    for ending, table in tables.items():
        np.savetxt(folder / f"sub-01_dwi.{ending}", table, fmt="%g")
    values = real.get_fdata(dtype=np.float32)[..., chosen]
    values *= 1 + 0.02 * rng.standard_normal(values.shape, np.float32)
    nib.Nifti1Image(values, real.affine).to_filename(folder / "sub-01_dwi.nii")
    for name, bids in ((f"{real.shape[3]} volumes", source), (f"{MANY_VOLUMES} volumes", root)):
        out = root.with_name(f"csd-{name.split()[0]}")
        timing = time_command(PROGRAMS / "tsbids", bids, out, "participant", "--tracking", "csd")
        yield Comparison(f"Whole command with `--tracking csd`: DWI of {name}", timing)


def time_large_atlas(data, root):
    """The bundled atlas's voxels, divided anew among 400 regions."""
    labels = nib.load(BUNDLED_ATLAS_IMAGES["AAL"])
    voxels = np.argwhere(labels.get_fdata())
    regions = np.zeros(labels.shape, np.int16)
    regions[tuple(voxels.T)] = 1 + KMeans(LARGE_ATLAS, max_iter=10, random_state=0).fit_predict(voxels)
    root.mkdir()
    stem = root / f"tpl-{BUNDLED_TEMPLATE}_atlas-Large_dseg"
    nib.Nifti1Image(regions, labels.affine).to_filename(f"{stem}.nii.gz")
    numbers = np.arange(1, LARGE_ATLAS + 1)
    table = pd.DataFrame({"index": numbers, "name": [f"region{number}" for number in numbers]})
    table.to_csv(f"{stem}.tsv", sep="\t", index=False)
    source, out = data / "scans" / "philips-elition", root.with_name("atlas-out")
    timing = time_command(PROGRAMS / "tsbids", source, out, "participant", "--atlas", root)
    return Comparison(f"One real subject, an atlas of {LARGE_ATLAS} regions", timing)


def run(data: Path, scratch: Path):
    for subjects in (100, 1000):
        write_linked_subjects(data, scratch / f"raw{subjects}", subjects)
        yield time_dry_run(scratch / f"raw{subjects}", subjects)
    yield time_idle_rerun(scratch / "raw1000", 1000)
    yield time_fine_dwi(data, scratch / "fine")
    yield from time_many_directions(data, scratch / "directions")
    yield time_large_atlas(data, scratch / "atlas")
