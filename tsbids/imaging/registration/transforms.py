"""Mappings of world points from one image to another."""

import numpy as np

from tsbids.imaging.registration.resampling import apply_matrix, sample
from tsbids.volume import Volume


class Transform:
    """A chain of steps, applied in the order given.

    A step is a 4 x 4 matrix, another Transform, or a Volume of displacements (i, j, k, 3) in world mm that
    are added to a point, and are zero outside that Volume.
    """

    def __init__(self, *steps: np.ndarray | Volume | Transform) -> None:
        self.steps: list[np.ndarray | Volume] = []
        for step in steps:
            self.steps.extend(step.steps if isinstance(step, Transform) else [step])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Where `points` (..., 3) go, as float32."""
        points = np.asarray(points, dtype=np.float32)
        for step in self.steps:
            points = points + sample(step, points) if isinstance(step, Volume) else apply_matrix(step, points)
        return points
