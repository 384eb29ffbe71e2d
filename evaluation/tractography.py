"""Crossing-fibre tracking beside the truth of a phantom, an atlas of tracts, and MRtrix3."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from dipy.data import default_sphere
from dipy.direction.peaks import peak_directions
from dipy.reconst.shm import order_from_ncoef
from nibabel.affines import apply_affine

from tsbids.atlases import bundled_space
from tsbids.audit import Audit
from tsbids.bids.images import read_volume
from tsbids.bids.inputs.dwi_session import load_session
from tsbids.bids.scans import Run
from tsbids.bids.writing import write_image
from tsbids.imaging.diffusion.connectome import build_networks
from tsbids.imaging.diffusion.crossings import Crossings, nearest_labels, track_crossings, white_shares
from tsbids.imaging.diffusion.deconvolution import (
    deconvolve,
    estimate_response,
    harmonics,
    single_fibre_voxels,
)
from tsbids.imaging.diffusion.fitting import Signals, gather_signals, on_grid
from tsbids.imaging.diffusion.gradients import GradientTable
from tsbids.imaging.diffusion.probabilistic import (
    CSF,
    GREY,
    LENGTH_MM,
    WHITE,
    ProbabilisticTracker,
    tissue_grid,
)
from tsbids.imaging.diffusion.session import DwiSession, correct_runs
from tsbids.imaging.diffusion.stage import DwiFit, fit_dwi
from tsbids.imaging.diffusion.structure import Structure, build_structure
from tsbids.imaging.diffusion.tensor import fit_tensors
from tsbids.imaging.registration.resampling import sample
from tsbids.settings import Settings
from tsbids.settings.diffusion import CsdSettings
from tsbids.volume import Volume

_FINE_SPHERE = default_sphere.subdivide(n=2)
_ARM_MM = 5
"""A streamline has left a crossing by an arm once it is this far from the centre."""


def angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Measure the degrees between axes (..., 3), whatever their signs."""
    sine = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sine, np.abs((first * second).sum(-1))))


def mrtrix(*command: object) -> None:
    words = [*map(str, command), "-quiet", "-force", "-nthreads", "0"]
    subprocess.run(words, check=True, env=os.environ | {"MRTRIX_RNG_SEED": "1"})


def main_peaks(densities: np.ndarray) -> np.ndarray:
    basis = harmonics(order_from_ncoef(densities.shape[1]), _FINE_SPHERE.vertices).astype(np.float32)
    blocks = np.array_split(densities, len(densities) // 2000 + 1)
    return _FINE_SPHERE.vertices[np.concatenate([(block @ basis.T).argmax(axis=1) for block in blocks])]


def peak_error(density: np.ndarray, truth: np.ndarray) -> float:
    """Average the degrees from each true direction to the nearest peak of one density."""
    amplitudes = harmonics(order_from_ncoef(len(density)), _FINE_SPHERE.vertices) @ density
    peaks = peak_directions(amplitudes, _FINE_SPHERE, relative_peak_threshold=0.25)[0][: len(truth)]
    return float(angles(truth[:, None], peaks).min(axis=1).mean())


def ifod2_command(densities: Path, tissues: Volume, count: int, tracts: Path) -> list[object]:
    """Write our tissues beside `tracts`, and give the command that tracks with our seeds and stops."""
    classes = [tissues.data == label for label in (GREY, -1, WHITE, CSF, -1)]
    five = write_image(
        tracts.with_name("5tt.nii"), tissues.with_data(np.stack(classes, -1).astype(np.float32))
    )
    seeds = write_image(tracts.with_name("white.nii"), tissues.with_data(tissues.data == WHITE))
    lengths = ("-minlength", LENGTH_MM[0], "-maxlength", LENGTH_MM[1])
    return ["tckgen", densities, tracts, "-act", five, "-seed_image", seeds, "-select", count, *lengths]


def count_matrix(lines: Iterable[np.ndarray], nodes: Volume, size: int) -> np.ndarray:
    """Count the streamlines whose ends lie in each pair of the nodes 1 to `size`."""
    ends = apply_affine(np.linalg.inv(nodes.affine), np.array([line[[0, -1]] for line in lines]))
    labels = np.pad(nodes.data, 1)[tuple(np.moveaxis(np.rint(ends).astype(int) + 1, -1, 0))]
    count = np.zeros((size + 1, size + 1))
    np.add.at(count, tuple(labels.T), 1)
    return (count + count.T)[1:, 1:] * (1 - np.eye(size))


def log_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate log(1 + count) over all pairs of regions."""
    upper = np.triu_indices(len(first), 1)
    return float(np.corrcoef(np.log1p(first[upper]), np.log1p(second[upper]))[0, 1])


def linked_pairs(count: np.ndarray) -> int:
    """Count AAL's left-right pairs, whose regions follow each other, that any streamline joins."""
    return int((count.diagonal(1)[::2] > 0).sum())


@dataclass(frozen=True, eq=False)
class Crossing:
    """Two straight bundles of the TrackerYoga phantom."""

    centre: np.ndarray
    directions: np.ndarray
    """(2, 3)."""

    @classmethod
    def read(cls, folder: Path, degrees: int) -> Crossing:
        words = (folder / f"phantom_cross{degrees}.vtk").read_text().split()
        start = words.index("POINTS") + 3
        points = np.array(words[start : start + 3 * int(words[start - 2])], float).reshape(-1, 3)
        # Each bundle fills half of the file.
        axes = [np.linalg.svd(half - half.mean(axis=0), False)[2][0] for half in np.array_split(points, 2)]
        return cls(points.mean(axis=0), np.array(axes))

    def holds(self, points: np.ndarray, reach_mm: float) -> np.ndarray:
        offsets = points - self.centre
        beside = np.linalg.norm(np.cross(offsets[..., None, :], self.directions), axis=-1).min(axis=-1)
        return (np.linalg.norm(offsets, axis=-1) < reach_mm) & (beside < 2.5)

    def right_share(self, lines: Iterable[np.ndarray]) -> float:
        """Of the streamlines that run from one arm to another, give the share that stay in their bundle."""
        ends = np.array([line[[0, -1]] for line in lines]) - self.centre
        along = ends @ self.directions.T
        bundle = np.abs(along).argmax(axis=-1)
        reach = np.take_along_axis(along, bundle[..., None], -1)[..., 0]
        same = bundle[:, 0] == bundle[:, 1]
        through = (np.abs(reach) > _ARM_MM).all(axis=1) & (~same | (reach.prod(axis=1) < 0))
        return float(same[through].mean())


class Phantom:
    """One shell of the phantom, deconvolved with a response chosen as in a brain."""

    def __init__(self, folder: Path, b_value: int) -> None:
        stem = folder / f"phantom_{'MULTISHELL' if b_value == 3000 else f'b{b_value}'}_with_noise"
        image, mask = (read_volume(Path(f"{name}.nii.gz")) for name in (stem, folder / "phantom_mask"))
        self.mask = mask.with_data(mask.data > 0)
        # Its vectors follow the voxel axes, without FSL's flip.
        b_values, vectors = np.loadtxt(f"{stem}.bvals"), np.loadtxt(f"{stem}.bvecs").T
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        shell = np.isin(b_values, (0, b_value))
        self.table = GradientTable(b_values, vectors / lengths, b_values == 0)[shell]
        self.image = image.with_data(image.data[..., shell])
        signals = self.image.data[self.mask.data].T
        tensors = fit_tensors(signals, self.table)
        self.single = single_fibre_voxels(tensors.md, tensors.rd)
        single, fibres = signals[:, self.single], tensors.direction[self.single]
        response = estimate_response(single, self.table, np.ones(single.shape, bool), fibres, 8)
        self.densities = deconvolve(signals, self.table, np.ones(signals.shape, bool), response)

    def peak_error(self, crossing: Crossing, densities: np.ndarray) -> float:
        """Give the median error of the voxels in the middle of the crossing."""
        points = apply_affine(self.mask.affine, np.argwhere(self.mask.data))
        middle = densities[crossing.holds(points, 1.2)]
        return float(np.median([peak_error(density, crossing.directions) for density in middle]))

    def tissues(self, crossing: Crossing) -> Volume:
        """Make the crossing white matter, and all else grey."""
        points = apply_affine(self.mask.affine, np.moveaxis(np.indices(self.mask.shape), 0, -1))
        white = np.kron(self.mask.data & crossing.holds(points, 12), np.ones((2, 2, 2), bool))
        return tissue_grid(self.mask).with_data(np.where(white, WHITE, GREY).astype(np.uint8))

    def track(self, crossing: Crossing, count: int) -> list[np.ndarray]:
        measures, tissues = np.zeros((*self.mask.shape, 3)), self.tissues(crossing).data
        tracker = ProbabilisticTracker(self.densities, self.mask, measures, tissues, 0.05, 0)
        return list(tracker.points(tracker.select(count)))

    def deconvolve_by_mrtrix(self, folder: Path) -> Path:
        image = write_image(folder / "dwi.nii", self.image)
        mask = write_image(folder / "mask.nii", self.mask)
        single = write_image(folder / "single.nii", on_grid(self.single, self.mask))
        np.savetxt(folder / "dwi.b", np.column_stack([self.table.directions, self.table.b_values]))
        mrtrix("mrconvert", image, dwi := folder / "dwi.mif", "-grad", folder / "dwi.b")
        mrtrix("dwi2tensor", dwi, folder / "tensor.mif", "-mask", single)
        mrtrix("tensor2metric", folder / "tensor.mif", "-vector", folder / "fibres.mif", "-mask", single)
        shell = ("-shells", self.table.b_values.max())
        mrtrix("amp2response", dwi, single, folder / "fibres.mif", folder / "response.txt", *shell)
        mrtrix("dwi2fod", "csd", dwi, folder / "response.txt", folder / "fod.nii", "-mask", mask)
        return folder / "fod.nii"

    def track_by_ifod2(self, crossing: Crossing, densities: Path, count: int) -> list[np.ndarray]:
        tracts = densities.with_name("ifod2.tck")
        mrtrix(*ifod2_command(densities, self.tissues(crossing), count, tracts))
        return list(nib.streamlines.load(tracts).streamlines)


@dataclass(frozen=True, eq=False)
class Tracked:
    """A DWI without a T1w, tracked both ways by the stages' own functions."""

    session: DwiSession
    fit: DwiFit
    fact: Structure
    crossings: Crossings

    @classmethod
    def of(cls, run: Run, **csd: int) -> Tracked:
        settings, space = Settings(csd=CsdSettings(**csd)), bundled_space()
        session = load_session([run], settings, Audit())
        fit = fit_dwi(session, None, space, settings, Audit())
        crossings = track_crossings(session, fit, None, space, settings, Audit())
        assert crossings
        return cls(session, fit, build_structure(fit, space.atlases, settings.diffusion, Audit()), crossings)

    @property
    def count(self) -> np.ndarray:
        return next(iter(self.crossings.structure.networks.values()))["count"]

    def count_of_other_seeds(self) -> np.ndarray:
        structure = self.crossings.structure
        native, tried = next(iter(structure.networks)), structure.streamlines.seeds[-1] + 1
        streamlines = structure.tracker.track(np.arange(tried, 2 * tried))
        nodes = native.nodes(nearest_labels(native.labels))
        return build_networks(streamlines, nodes, native.coverage > 0, 3)["count"]

    @property
    def pure_white(self) -> np.ndarray:
        """For each voxel that has a density."""
        return white_shares(self.crossings.tissues)[self.crossings.mask.data] == 1

    def write_for_mrtrix(self, folder: Path) -> tuple[Signals, list[object]]:
        """Write the corrected signal and MRtrix3's own response, and give its command for `fod.nii`."""
        mask = self.crossings.mask
        choices = [run.series.table.tensor_volumes(1500) for run in self.session.runs]
        (run,) = correct_runs(self.session, choices, Settings().diffusion, Audit(), self.fit.realignments)
        signals = gather_signals([run.corrected], [run.corrected.series.volumes()], mask)
        dwi = write_image(folder / "dwi.nii", on_grid(signals.values.T, mask))
        np.savetxt(folder / "dwi.b", np.column_stack([signals.table.directions, signals.table.b_values]))
        inputs = ("-grad", folder / "dwi.b", "-mask", write_image(folder / "mask.nii", mask))
        response = folder / "response.txt"
        mrtrix("dwi2response", "fa", dwi, response, *inputs, "-erode", 2, "-number", 1000, "-scratch", folder)
        order = order_from_ncoef(self.crossings.densities.shape[1])
        return signals, ["dwi2fod", "csd", dwi, response, folder / "fod.nii", *inputs, "-lmax", order]

    def peak_differences(self, their_densities: Path) -> np.ndarray:
        """Measure the degrees between main peaks in every tenth voxel of white matter."""
        theirs = read_volume(their_densities).data[self.crossings.mask.data]
        return angles(
            *(main_peaks(each[self.pure_white][::10]) for each in (self.crossings.densities, theirs))
        )


_GATES = {
    "Corpus_Callosum": ((0, -6, -2), (0, 2, 6)),
    "Cortico_Spinal_Tract_L": ((2, -18, -12), (2, 45, 51)),
    "Cortico_Spinal_Tract_R": ((2, -18, -12), (2, 45, 51)),
    "Arcuate_Fasciculus_L": ((1, -14, -8), (2, 0, 8)),
    "Arcuate_Fasciculus_R": ((1, -14, -8), (2, 0, 8)),
}
"""Two slabs of each tract that its streamlines must pass: an axis of the template, from and to in mm."""


def tract_overlaps(folder: Path, fit: DwiFit, lines: list[np.ndarray]) -> pd.DataFrame:
    """Compare the streamlines of five tracts with their masks in the HCP842 atlas.

    `covered` is the share of a mask that they visit, and `strayed` the share of their length outside it.
    """
    names = (folder / "HCP842_tractography.txt").read_text().split()[1::2]
    atlas = nib.load(folder / "HCP842_tractography.nii.gz")
    points, owners = np.concatenate(lines), np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    joined = owners[1:] == owners[:-1]
    steps, owners = np.linalg.norm(np.diff(points, axis=0), axis=1)[joined], owners[1:][joined]
    middles = apply_affine(np.linalg.inv(fit.mask.affine), (points[1:] + points[:-1])[joined] / 2)
    voxels = np.ravel_multi_index(tuple(np.rint(middles).astype(int).T), fit.mask.shape, mode="clip")
    rows = {}
    for name, gates in _GATES.items():
        tract = Volume(np.asarray(atlas.dataobj[..., names.index(name)], np.float32), atlas.affine)
        mask = (sample(tract, fit.template_points, "nearest") > 0).ravel()
        chosen = np.ones(len(lines), bool)
        for axis, low, high in gates:
            along = fit.template_points[..., axis].ravel()
            gate = mask & (along >= low) & (along <= high)
            chosen &= np.bincount(owners, gate[voxels], len(lines)) > 0
        visited, lengths = voxels[chosen[owners]], steps[chosen[owners]]
        strayed = lengths[~mask[visited]].sum() / lengths.sum() if chosen.any() else np.nan
        rows[name] = chosen.sum(), mask[np.unique(visited)].sum() / mask.sum(), strayed
    return pd.DataFrame.from_dict(rows, "index", columns=["streamlines", "covered", "strayed"])
