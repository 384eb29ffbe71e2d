"""The T1w stage beside ANTs' N4 and default SyN, and beside dipy's SyN, on one pair of brains.

Accuracy is the Dice of the two people's manual labels on the template. dipy is handed our affine fit.
ANTs' slower SyN by cross-correlation is compared in benchmarks/studies/anatomy.py.
"""

import json
import logging
from pathlib import Path

import numpy as np

from benchmarks.harness import PEERS, Comparison, Timing, time_call, time_command
from evaluation.registration import carry_labels, label_agreement, labelled_brains, labels_path
from tsbids.atlases import bundled_template
from tsbids.audit import Audit
from tsbids.bids.images import read_volume
from tsbids.bids.writing import write_image
from tsbids.imaging.anatomy.t1w import corrected_t1w, process_t1w
from tsbids.imaging.registration.filters import bounding_box, crop
from tsbids.settings.anatomy import AnatomySettings

TEMPLATE = bundled_template()
TEMPLATE_BRAIN = TEMPLATE.t1w.with_data(TEMPLATE.t1w.data * TEMPLATE.mask.data)


def register_by_ants(data, subject, metric, folder):
    """Return the labels on the template and the seconds of each step. A result in `folder` is reused."""
    seconds = folder / f"{subject}.json"
    if not seconds.exists():
        images = write_image(folder / "template.nii", TEMPLATE_BRAIN), labelled_brains(data)[subject]
        script = Path(__file__).parent / "peers/ants_t1w.py"
        time_command(PEERS / "python", script, metric, *images, labels_path(data, subject), folder / subject)
    return read_volume(folder / f"{subject}_labels_nn.nii.gz").data, json.loads(seconds.read_text())


def register_by_dipy(raw, anatomy):
    from dipy.align.imwarp import SymmetricDiffeomorphicRegistration
    from dipy.align.metrics import CCMetric

    logging.getLogger("dipy").setLevel(logging.WARNING)
    fixed, moving = (
        crop(TEMPLATE_BRAIN, bounding_box(TEMPLATE.mask, 8)),
        corrected_t1w(raw, anatomy, anatomy.mask),
    )
    mapping = SymmetricDiffeomorphicRegistration(CCMetric(3)).optimize(
        fixed.data,
        moving.data,
        static_grid2world=fixed.affine,
        moving_grid2world=moving.affine,
        prealign=anatomy.matrix,
    )
    return lambda points: mapping.transform_points(points.reshape(-1, 3).astype(float)).reshape(points.shape)


def process(raw, audit=None):
    return process_t1w(raw, TEMPLATE, AnatomySettings(), audit or Audit())


def run(data, scratch):
    raws = {subject: read_volume(path) for subject, path in list(labelled_brains(data).items())[:2]}
    process(next(iter(raws.values())))  # Compiles the kernels.
    ours, anatomies = time_call(lambda: [process(raw) for raw in raws.values()])
    dipy, mappings = time_call(lambda: list(map(register_by_dipy, raws.values(), anatomies, strict=True)))
    by_ants, seconds = zip(
        *(register_by_ants(data, name, "default", scratch / "ants-t1w") for name in raws), strict=True
    )
    ants = Timing(
        *(np.mean([s[f"n4_{clock}"] + s[f"syn_{clock}"] for s in seconds]) for clock in ("wall", "cpu")),
        np.nan,
    )

    def carried(transforms):
        return [carry_labels(data, *pair) for pair in zip(raws, transforms, strict=True)]

    def accuracy(peer):
        figures = (
            *label_agreement(carried(each.from_template for each in anatomies)),
            *label_agreement(peer),
        )
        return "Dice in cortex / nuclei {:.3f} / {:.3f}, peer {:.3f} / {:.3f}".format(*figures)

    job, ours = "T1w: bias, brain, tissues and registration", ours.scaled(1 / len(raws))
    return [
        Comparison(job, ours, "ANTs N4 and SyN", ants, accuracy(by_ants)),
        Comparison(job, ours, "dipy SyN alone", dipy.scaled(1 / len(raws)), accuracy(carried(mappings))),
    ]
