"""Motion estimation beside niimath's, the BOLD stage of the real subject, and a run of 1,200 volumes."""

import gzip
import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.harness import PEERS, PROGRAMS, Comparison, time_call, time_command
from tsbids.audit import Audit
from tsbids.bids.images import read_volume
from tsbids.bids.inputs.bold import open_scan, read_acquisition
from tsbids.bids.scans import Run, Scan
from tsbids.bids.writing import sidecar_path
from tsbids.imaging.bold.frames import choose_reference, stream_map
from tsbids.imaging.bold.motion import MotionTracker, motion_parameters
from tsbids.imaging.registration.resampling import resample
from tsbids.interfaces.anatomy import ProcessAnatomy
from tsbids.interfaces.bold import ProcessBold
from tsbids.settings import Settings
from tsbids.volume import Volume

LONG_SHAPE, LONG_REPEATS = (104, 104, 72), 16


def frames_of(run):
    return open_scan(run, read_acquisition(run, Settings()), 0, Settings(), Audit()).echoes[0]


def estimate_motion(run):
    """From the file to one matrix a volume. A threshold stands in for the mask that the T1w would give."""
    reference, frames = choose_reference(frames_of(run))
    head = reference.data > 0.25 * np.percentile(reference.data, 98)
    tracker = MotionTracker(reference, reference.with_data(ndimage.binary_opening(head)))
    return np.array(list(stream_map(tracker.locate, frames)))


def compare_motion(run, scratch):
    path, table = run.scans[0].path, scratch / "motion.1D"
    peer = time_command(PEERS / "niimath", path, "-moco", "-estimate", table)
    ours, matrices = time_call(lambda: estimate_motion(run))
    # niimath gives the correction, about the centre of the grid and along its nearest anatomical axes.
    grid = next(frames_of(run)).canonical()
    axes = Rotation.from_matrix(grid.affine[:3, :3] / grid.voxel_size).as_matrix()
    found = motion_parameters(matrices, apply_affine(grid.affine, np.subtract(grid.shape, 1) / 2))
    roll, pitch, yaw, superior, left, posterior = np.loadtxt(table).T
    shift = np.abs(found[:, :3] @ axes - np.column_stack([left, posterior, -superior])).max()
    turn = np.abs(np.degrees(found[:, 3:]) @ axes - np.column_stack([pitch, yaw, -roll])).max()
    accuracy = f"within {shift:.2f} mm and {turn:.2f} degrees of niimath"
    return Comparison("Head motion of 75 volumes, from the file", ours, "niimath -moco", peer, accuracy)


def write_long_dataset(source, run, root):
    """The real run at 2 mm, repeated to 1,200 volumes, with slice timing."""
    shutil.copytree(source / "sub-01" / "anat", root / "sub-01" / "anat", copy_function=shutil.copyfile)
    (root / "dataset_description.json").write_text('{"Name": "Long run", "BIDSVersion": "1.10.0"}')
    real = read_volume(run.scans[0].path)
    corner = apply_affine(real.affine, np.divide(real.shape, 2)) - LONG_SHAPE
    grid = Volume(np.empty(LONG_SHAPE), from_matvec(2 * np.eye(3), corner))
    frames = [resample(real.with_data(frame), grid).data for frame in np.moveaxis(real.data, 3, 0)]
    scale = 30000 / real.data.max()
    block = gzip.compress(b"".join(np.int16(scale * frame).tobytes("F") for frame in frames), 1)
    header = nib.Nifti1Image(
        np.broadcast_to(np.int16(0), (*LONG_SHAPE, LONG_REPEATS * len(frames))), grid.affine
    ).header
    header.set_zooms((2, 2, 2, 0.8))
    header.set_data_offset(352)
    path = root / "sub-01" / "func" / "sub-01_task-rest_bold.nii.gz"
    path.parent.mkdir()
    with path.open("wb") as file:
        file.writelines([gzip.compress(header.binaryblock + bytes(4)), *[block] * LONG_REPEATS])
    times = [0.8 * (4 * index % 9) / 9 for index in range(LONG_SHAPE[2])]
    sidecar_path(path).write_text(
        json.dumps({"TaskName": "rest", "RepetitionTime": 0.8, "SliceTiming": times})
    )


def run(data: Path, scratch: Path) -> list[Comparison]:
    source = data / "scans" / "philips-elition"
    t1w, bold = (
        Run((Scan(path, json.loads(sidecar_path(path).read_text())),))
        for path in (next(source.glob(f"sub-01/{folder}/*.nii.gz")) for folder in ("anat", "func"))
    )
    anatomy = ProcessAnatomy(runs=[t1w]).run(cwd=str(scratch)).outputs.result
    stage = ProcessBold(runs=[bold], anatomy=anatomy)
    stage.run(cwd=str(scratch))  # Compiles the kernels.
    timing, outcome = time_call(lambda: stage.run(cwd=str(scratch)))
    matrix = np.load(outcome.outputs.result.handover["preview"])["matrix"]
    advantage = np.diagonal(matrix, 1)[:108:2].mean() - matrix[np.triu_indices(116, 1)].mean()

    write_long_dataset(source, bold, scratch / "long")
    long_run = time_command(
        PROGRAMS / "tsbids", scratch / "long", scratch / "out", "participant", "--skip-bids-validation"
    )
    return [
        compare_motion(bold, scratch),
        Comparison(
            "BOLD run to matrix", timing, accuracy=f"left-right partners {advantage:.2f} above the mean r"
        ),
        Comparison("Whole command: T1w and 1,200 volumes at 2 mm", long_run),
    ]
