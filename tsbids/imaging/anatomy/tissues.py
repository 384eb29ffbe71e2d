"""Tissue classes and the bias field of a T1w, estimated together by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from tsbids.imaging.registration.filters import smooth
from tsbids.volume import Volume

CSF, GREY, WHITE = range(3)
PURE_TISSUE = 0.7
"""Below this `tissue_share`, a place counts as CSF. Voxels on the border hold some of both."""
_ROUNDS = 12
_PRIOR_FLOOR = 0.08
"""Lets a voxel's intensity overrule the template, whose folds are not this brain's."""
_OUTLIER_DENSITY = 0.01
"""Of fat and vessels, per unit of white matter intensity."""
_WAVES = 6
"""Cosines along each axis of the bias field: the shortest half wave is about 40 mm."""
_STIFFNESS = 2e-5


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Gaussian for each of CSF, grey and white matter."""

    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, shares: np.ndarray) -> Mixture:
        """From `values` (n,) and their `shares` (3, n) in each class."""
        totals = np.maximum(shares.sum(axis=1), 1e-6)
        means = shares @ values / totals
        variances = (shares * (values - means[:, None]) ** 2).sum(axis=1) / totals
        return cls(means, np.sqrt(variances + (0.01 * means.max()) ** 2))

    def densities(self, values: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """(3, n): each class's likelihood times its prior."""
        deviations = self.deviations[:, None]
        return (
            (priors + _PRIOR_FLOOR)
            * np.exp(-0.5 * ((values - self.means[:, None]) / deviations) ** 2)
            / deviations
        )

    def shares(self, values: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """(3, n) posterior probabilities. What they leave to 1 is the probability of an outlier."""
        densities = self.densities(values, priors)
        return densities / (densities.sum(axis=0) + _OUTLIER_DENSITY / self.means.max())

    def classify(self, values: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """(n,) classes. A broad class does not claim the far tail of a narrow one."""
        return self.densities(np.clip(values, self.means.min(), self.means.max()), priors).argmax(axis=0)


def tissue_share(classes: Volume) -> Volume:
    """The share of grey and white matter around each voxel, given classes that count from 1."""
    return smooth(classes.with_data(classes.data > 1 + CSF), 0.8)


def _along_axes(data: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply each axis of a 3D array by a matrix of its own."""
    for matrix in matrices:
        data = np.tensordot(data, matrix, (0, 0))
    return data


def _fit_smooth_field(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Fit a sum of low cosines to the 3D `target` by weighted least squares, with a cost on bending."""
    waves = np.arange(_WAVES)
    bases = [np.cos(np.pi * np.outer((np.arange(size) + 0.5) / size, waves)) for size in target.shape]
    pairs = [basis[:, :, None] * basis[:, None, :] for basis in bases]
    normal = _along_axes(weight, pairs).transpose(0, 2, 4, 1, 3, 5).reshape(_WAVES**3, -1)
    moments = _along_axes(weight * target, bases)
    bending = (np.indices((_WAVES,) * 3) ** 2).sum(axis=0).ravel() ** 2
    coefficients = np.linalg.solve(normal + np.diag(_STIFFNESS * weight.sum() * bending), moments.ravel())
    return _along_axes(coefficients.reshape(moments.shape), [basis.T for basis in bases])


def estimate_bias(
    image: Volume, mask: np.ndarray, priors: np.ndarray, floor: float = 0.0
) -> tuple[Volume, Mixture]:
    """The smooth field by which to divide `image`, and the classes of the result.

    `priors` (3, n) are for the n voxels of `mask`, whose intensities must be positive. Voxels darker than
    `floor` times their median are no tissue whatever the priors say, and so have no say in the field.
    """
    values = observed = image.data[mask]
    lit = observed > floor * np.median(observed)
    shares = priors * lit
    target, weight = np.zeros(image.shape), np.zeros(image.shape)
    for _ in range(_ROUNDS):
        mixture = Mixture.fit(values, shares)
        # CSF is too dark, and too mixed with its neighbours, to say much about the field.
        precision = lit * shares[GREY:] * (mixture.means / mixture.deviations)[GREY:, None] ** 2 + 1e-9
        weight[mask] = precision.sum(axis=0)
        target[mask] = np.log(observed) - np.log(mixture.means[GREY:]) @ precision / weight[mask]
        logarithm = _fit_smooth_field(target, weight)
        inside = logarithm[mask]
        values = observed / np.exp(inside - inside.mean()).astype(np.float32)
        shares = Mixture.fit(values, shares).shares(values, priors)
    return image.with_data(np.exp(logarithm - inside.mean()).astype(np.float32)), Mixture.fit(values, shares)
