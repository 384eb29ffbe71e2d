"""Distortion correction of the real AP and PA scans, judged on weighted volumes that no method sees."""

import json
from pathlib import Path

from benchmarks.harness import PEERS, Comparison, Timing, time_call, time_command
from evaluation.distortion import Siemens, estimate, unwarped
from tsbids.bids.images import read_volume
from tsbids.bids.writing import write_image
from tsbids.imaging.distortion.fieldmap import head_mask

NIIMATH = PEERS / "niimath"


def _niimath_fieldmap(siemens, scratch):
    """Unwrap once, then align the field to each scan and apply it. Its fast engine is affine only."""
    magnitude, _, phase = siemens.fieldmap
    head = read_volume(magnitude.path)
    masked = write_image(scratch / "magnitude.nii", head.with_data(head.data * head_mask(head)))
    gap_ms = 1000 * (phase.metadata["EchoTime2"] - phase.metadata["EchoTime1"])
    field, pose = scratch / "field.nii.gz", scratch / "pose.json"
    commands = [(phase.path, "-fmapprep", masked, gap_ms, field)]
    for index, scan in enumerate(siemens.scans):
        b0, moved = scratch / f"b0_{index}.nii", scratch / "moved.nii.gz"
        fugue = (
            "-fugue",
            moved,
            *(scan.metadata[k] for k in ("EffectiveEchoSpacing", "PhaseEncodingDirection")),
        )
        commands += [
            (magnitude.path, "-allineate", b0, "-savemat", pose, moved),
            (field, "-allineate", b0, "-applymat", pose, "-linear", moved),
            (scratch / f"weighted_{index}.nii", *fugue, scratch / f"niimath_{index}.nii.gz"),
        ]
    timings = [time_command(NIIMATH, *command) for command in commands]
    total = Timing(sum(t.wall for t in timings), sum(t.cpu for t in timings), max(t.peak_mb for t in timings))
    return total, [read_volume(scratch / f"niimath_{index}.nii.gz") for index in range(2)]


def run(data, scratch):
    siemens = Siemens(data)
    for index in range(2):
        write_image(scratch / f"b0_{index}.nii", siemens.b0[index])
        write_image(scratch / f"weighted_{index}.nii", siemens.weighted[index])
    by_pair = unwarped(siemens.distortions("pair"), siemens.weighted)

    def accuracy(ours, theirs):
        values = (siemens.agreement(*images) for images in (ours, theirs, siemens.weighted))
        return "AP against PA: r {:.3f}; peer {:.3f}; uncorrected {:.3f}".format(*values)

    fieldmap, by_fieldmap = time_call(lambda: unwarped(siemens.distortions("field map"), siemens.weighted))
    niimath, by_niimath = _niimath_fieldmap(siemens, scratch)
    pair, _ = time_call(lambda: estimate(siemens.scans[0], siemens.b0[0], siemens.scans[1:]))
    peak_mb = time_command(PEERS / "python", Path(__file__).parent / "peers/ants_pair.py", scratch).peak_mb
    ants = Timing(*json.loads((scratch / "ants.json").read_text()), peak_mb)
    by_ants = siemens.weighted[0], read_volume(scratch / "ants_weighted.nii")
    return [
        Comparison(
            "Distortion by field map, two runs",
            fieldmap,
            "niimath (no Jacobian; aligns poorly here)",
            niimath,
            accuracy(by_fieldmap, by_niimath),
        ),
        Comparison(
            "Distortion by a reversed pair", pair, "ANTs SyN along y", ants, accuracy(by_pair, by_ants)
        ),
    ]
