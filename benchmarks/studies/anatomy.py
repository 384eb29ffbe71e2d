"""Atlas placement on ten brains with manual labels, beside ANTs' SyN by cross-correlation, and brain masks.

`python -m benchmarks.studies.anatomy DATA FOLDER`, after `make bench` has installed ANTs. ANTs needs
about 40 minutes; its results are kept in FOLDER, and reused.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.anatomy import process, register_by_ants
from benchmarks.harness import time_call
from evaluation.registration import carry_labels, caudate_in_ventricles, label_agreement, labelled_brains
from tsbids.atlases import bundled_space
from tsbids.audit import Audit
from tsbids.bids.images import read_volume
from tsbids.imaging.anatomy.regions import native_atlases
from tsbids.imaging.registration.resampling import resample

DEVELOPED_ON = 4
"""The registration's settings were chosen on the first brains."""


def print_masks(data):
    for path in sorted(data.glob("reference/brain-masks/*.nii.gz")):
        name, reference = path.name.split(".")[0], read_volume(path)
        anatomy = process(read_volume(data / f"scans/{name}/sub-01/anat/sub-01_T1w.nii.gz"))
        found, true = resample(anatomy.mask, reference, method="nearest").data, reference.data > 0
        print(f"{name}: mask Dice {2 * np.sum(found & true) / (found.sum() + true.sum()):.3f}")


def print_placement(data, folder):
    space, results = bundled_space(), {"tsbids": [], "ANTs SyN": []}
    for subject, path in labelled_brains(data).items():
        raw, audit = read_volume(path), Audit()
        timing, anatomy = time_call(lambda raw=raw, audit=audit: process(raw, audit))
        results["tsbids"].append((carry_labels(data, subject, anatomy.from_template), timing.cpu))
        labels, seconds = register_by_ants(data, subject, "correlation", folder)
        results["ANTs SyN"].append((labels, seconds["syn_cpu"]))
        share = caudate_in_ventricles(data, subject, space.atlases, native_atlases(space, anatomy, audit))
        print(f"{subject}: {share:.1%} of a caudate in the ventricles, {audit.figures['folding']:g}% folded")
    print("method", "cortex", "deep nuclei", "held-out cortex", "held-out nuclei", "CPU s", sep="\t")
    for method, rows in results.items():
        carried, seconds = zip(*rows, strict=True)
        overlaps = (*label_agreement(carried), *label_agreement(carried[DEVELOPED_ON:]))
        print(method, *(f"{dice:.3f}" for dice in overlaps), f"{np.mean(seconds):.1f}", sep="\t")


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:])
    print_masks(data)
    print_placement(data, folder)
