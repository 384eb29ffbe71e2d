"""An image in memory, placed in world space (RAS+, mm)."""

from dataclasses import dataclass

import numpy as np
from nibabel import affines, orientations


@dataclass(frozen=True, eq=False)
class Volume:
    """`data` has shape (i, j, k) or (i, j, k, volumes); `affine` maps voxel indices to world mm."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The three spatial axes."""
        return self.data.shape[:3]

    @property
    def voxel_size(self) -> np.ndarray:
        return affines.voxel_sizes(self.affine)

    def with_data(self, data: np.ndarray) -> Volume:
        return Volume(data, self.affine)

    def oriented_like(self, affine: np.ndarray) -> Volume:
        """A view of the same voxels, with axes swapped and flipped to run like those of `affine`."""
        change = orientations.ornt_transform(
            orientations.io_orientation(self.affine), orientations.io_orientation(affine)
        )
        return Volume(
            orientations.apply_orientation(self.data, change),
            self.affine @ orientations.inv_ornt_aff(change, self.shape),
        )

    def canonical(self) -> Volume:
        """Axes closest to RAS. Computing in this order makes results independent of how a scan is stored."""
        return self.oriented_like(np.eye(4))
