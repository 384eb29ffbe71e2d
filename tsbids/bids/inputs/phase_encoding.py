"""The phase encoding of an echo-planar scan, in world terms, so that storage order no longer matters."""

import math
from dataclasses import dataclass

import numpy as np

from tsbids.bids.images import read_header
from tsbids.bids.scans import Scan

READOUT_SECONDS = (0.002, 0.25)
_PARALLEL = math.cos(math.radians(20))
_DIRECTIONS = ("i", "j", "k", "i-", "j-", "k-")


@dataclass(frozen=True, eq=False)
class PhaseEncoding:
    axis: np.ndarray | None = None
    """A world unit vector of arbitrary sign."""
    direction: np.ndarray | None = None
    """The world unit vector along which a positive field displaces the signal; None without a polarity."""
    readout_time: float | None = None
    """Effective total readout time in seconds."""
    mm_per_hz: np.ndarray | None = None
    """The world displacement that 1 Hz causes; None if there is a `problem`."""
    problem: str = ""
    remedy: str = ""

    def _cosine(self, other: PhaseEncoding) -> float:
        if self.direction is None or other.direction is None:
            return 0.0
        return float(self.direction @ other.direction)

    def matches(self, other: PhaseEncoding) -> bool:
        """Known to share a direction, and not known to differ in how far they are distorted."""
        if self.mm_per_hz is None or other.mm_per_hz is None:
            return self._cosine(other) > _PARALLEL
        sizes = np.linalg.norm([self.mm_per_hz, other.mm_per_hz], axis=1)
        return self._cosine(other) > _PARALLEL and math.isclose(*sizes, rel_tol=0.1)

    def opposes(self, other: PhaseEncoding) -> bool:
        return self._cosine(other) < -_PARALLEL


def sidecar_number(scan: Scan, key: str) -> float:
    """NaN where the value is absent or is not a number."""
    try:
        return float(str(scan.metadata.get(key)))
    except ValueError:
        return math.nan


def _readout_time(scan: Scan, lines: int) -> tuple[float | None, str]:
    """The time in seconds, or None and why."""
    if "TotalReadoutTime" in scan.metadata:
        key, seconds = "TotalReadoutTime", sidecar_number(scan, "TotalReadoutTime")
    elif "EffectiveEchoSpacing" in scan.metadata:
        key, seconds = "EffectiveEchoSpacing", sidecar_number(scan, "EffectiveEchoSpacing") * (lines - 1)
    else:
        return None, "Its sidecar gives neither TotalReadoutTime nor EffectiveEchoSpacing."
    if READOUT_SECONDS[0] <= seconds <= READOUT_SECONDS[1]:
        return seconds, ""
    limits = "{:g} to {:g} s".format(*READOUT_SECONDS)
    return None, f"Its {key}, {scan.metadata[key]!r}, does not give a readout time of {limits}."


def read_phase_encoding(scan: Scan) -> PhaseEncoding:
    """Whatever is missing or implausible stays None; dcm2niix's `Estimated...` values are not trusted."""
    code = scan.metadata.get("PhaseEncodingDirection")
    signed = code in _DIRECTIONS
    axis_code = code if signed else scan.metadata.get("PhaseEncodingAxis")
    unsigned = (
        "Its sidecar gives no PhaseEncodingDirection, so the polarity of the distortion is unknown."
        if code is None
        else f"Its PhaseEncodingDirection, {code!r}, is not one of {', '.join(_DIRECTIONS)}.",
        "Take it from the scan protocol and put it in the sidecar.",
    )
    if axis_code not in _DIRECTIONS:
        return PhaseEncoding(None, None, None, None, *unsigned)
    header, index = read_header(scan.path), "ijk".index(axis_code[0])
    step = header.affine[:3, index] * (-1 if axis_code.endswith("-") else 1)
    axis = step / np.linalg.norm(step)
    seconds, problem = _readout_time(scan, header.shape[index])
    if not signed:
        return PhaseEncoding(axis, None, seconds, None, *unsigned)
    if seconds is None:
        return PhaseEncoding(axis, axis, None, None, problem, "Give TotalReadoutTime in seconds.")
    return PhaseEncoding(axis, axis, seconds, step * seconds)
