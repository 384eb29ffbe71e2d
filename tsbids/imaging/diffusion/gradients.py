"""Gradient tables: their frame, their shells, and which volumes a tensor is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

TENSOR_ELEMENTS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))

_SHELL_GAP = 100.0
_SAME_DIRECTION_COSINE = np.cos(np.radians(5))
# Usual schemes of six directions have condition numbers under 3; directions on one cone have none.
_MAX_CONDITION = 50.0


def bvec_frame(affine: np.ndarray) -> np.ndarray:
    """The orthogonal 3 x 3 matrix that takes a bvec to world axes, for an image stored with `affine`.

    In BIDS, as in FSL, a bvec follows the stored voxel axes, except that its first component is negated
    when those axes are right-handed.
    """
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    left, _, right = np.linalg.svd(axes)
    frame = left @ right
    return frame * [-1, 1, 1] if np.linalg.det(frame) > 0 else frame


def quadratic_terms(directions: np.ndarray) -> np.ndarray:
    """(n, 6): what multiplies each of `TENSOR_ELEMENTS` in g'Dg, for (n, 3) directions g."""
    return np.column_stack([directions[:, i] * directions[:, j] * (1 + (i != j)) for i, j in TENSOR_ELEMENTS])


@dataclass(frozen=True, eq=False)
class GradientTable:
    b_values: np.ndarray
    """(n,), s/mm²."""
    directions: np.ndarray
    """(n, 3) unit vectors in world axes; zero for a volume without a direction."""
    is_b0: np.ndarray

    def __len__(self) -> int:
        return len(self.b_values)

    def __getitem__(self, volumes: np.ndarray) -> GradientTable:
        return GradientTable(self.b_values[volumes], self.directions[volumes], self.is_b0[volumes])

    @classmethod
    def concatenate(cls, tables: Sequence[GradientTable]) -> GradientTable:
        columns = zip(*((table.b_values, table.directions, table.is_b0) for table in tables), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def is_weighted(self) -> np.ndarray:
        return ~self.is_b0 & self.directions.any(axis=1)

    @property
    def is_trace(self) -> np.ndarray:
        """Volumes with a b-value but no direction: averages that the scanner computed."""
        return ~self.is_b0 & ~self.is_weighted

    @property
    def shells(self) -> np.ndarray:
        """(n,): the median b-value of each weighted volume's shell, and 0 for the others."""
        weighted = np.flatnonzero(self.is_weighted)
        ordered = weighted[np.argsort(self.b_values[weighted])]
        shells = np.zeros(len(self))
        start = 0
        while start < len(ordered):
            # Measured from a shell's lowest value, so that a ramp of b-values does not chain into one shell.
            lowest = self.b_values[ordered[start]]
            stop = np.searchsorted(self.b_values[ordered], lowest + max(_SHELL_GAP, 0.1 * lowest), "right")
            shells[ordered[start:stop]] = np.median(self.b_values[ordered[start:stop]])
            start = int(stop)
        return shells

    @property
    def direction_count(self) -> int:
        """Distinct directions; repeats and opposites count once."""
        directions = self.directions[self.is_weighted]
        repeated = np.tril(np.abs(directions @ directions.T) > _SAME_DIRECTION_COSINE, -1).any(axis=1)
        return int((~repeated).sum())

    @property
    def determines_tensor(self) -> bool:
        terms = quadratic_terms(self.directions[self.is_weighted])
        return self.direction_count >= 6 and bool(np.linalg.cond(terms) < _MAX_CONDITION)

    def tensor_volumes(self, max_b_value: float) -> np.ndarray:
        """(n,) bool: the b0s and the shells up to `max_b_value`, with higher ones only as far as needed."""
        shells = self.shells
        # A nominal 1500 may be recorded as 1505.
        limit = max_b_value * 1.05
        for highest in (limit, *np.unique(shells[shells > limit])):
            chosen = ~self.is_trace & (shells <= highest)
            if self[chosen].determines_tensor:
                break
        return chosen

    def rotated(self, rotations: np.ndarray) -> GradientTable:
        """With directions turned by one orthogonal 3 x 3 matrix, or by one for each volume."""
        return replace(self, directions=(rotations @ self.directions[:, :, None])[:, :, 0])
