"""Settings of BOLD processing."""

from dataclasses import dataclass, replace
from typing import Any

from tsbids.errors import UsageError
from tsbids.settings.fields import setting

STRATEGIES = ("paper", "24P", "36P", "aCompCor")
DENOISING = (
    "as_published",
    "censor_fd",
    "max_translation_mm",
    "max_rotation_degrees",
    "max_kept_fd_mm",
    "max_censored_share",
    "high_pass_hz",
    "low_pass_hz",
    "strategy",
    "global_signal",
    "min_coverage",
)
"""The settings that act on a run's stored series, and so can change without the scans."""
_PUBLISHED_RULE = {"censor_fd": 0.0, "max_translation_mm": 2.0, "max_rotation_degrees": 2.0}
_DEFAULT_RULE = {
    "censor_fd": 0.5,
    "max_translation_mm": 10.0,
    "max_rotation_degrees": 10.0,
    "max_kept_fd_mm": 0.3,
    "max_censored_share": 0.5,
}


@dataclass(frozen=True)
class BoldSettings:
    dummy_volumes: int = setting(10, "Volumes dropped from the start of each run.", minimum=0)
    slice_timing: bool = setting(True, "Correct slice timing where the sidecar gives it.")
    repair_frames: bool = setting(
        True,
        "Even out lasting steps in brightness, drop blank volumes that end a run, and keep slice timing from "
        "mixing a damaged frame or a jerk into its neighbours.",
        formerly=False,
    )
    as_published: bool = setting(
        False,
        "Judge head motion by the paper's rule: no censoring, and a run fails past 2 mm or 2 degrees.",
        formerly=True,
    )
    censor_fd: float | None = setting(
        None,
        "Leave out frames whose framewise displacement exceeds this many mm, with their neighbours; 0 for "
        "none. By default 0.5. With as_published the default is 0, and neighbours stay.",
        minimum=0,
    )
    max_kept_fd_mm: float | None = setting(
        None,
        "A run fails if its kept frames have a higher mean framewise displacement. By default 0.3, or no "
        "limit with as_published.",
        minimum=0,
    )
    max_censored_share: float | None = setting(
        None,
        "A run fails if more of its frames are censored. By default 0.5, or no limit with as_published.",
        minimum=0,
        maximum=1,
    )
    max_translation_mm: float | None = setting(
        None,
        "A run fails if the head shifts further than this along any axis. By default 10, or 2 with "
        "as_published.",
        minimum=0,
    )
    max_rotation_degrees: float | None = setting(
        None,
        "A run fails if the head turns further than this about any axis. By default 10, or 2 with "
        "as_published.",
        minimum=0,
    )
    voxel_size_mm: float = setting(3.0, "Voxel size of the run in template space.", minimum=1.5, maximum=6)
    smoothing_fwhm_mm: float = setting(
        8.0, "Full width at half maximum of the Gaussian smoothing; 0 for none.", minimum=0, maximum=20
    )
    high_pass_hz: float = setting(0.01, "Remove slower fluctuations; 0 keeps them.", minimum=0, maximum=1)
    low_pass_hz: float = setting(0.1, "Remove faster fluctuations; 0 keeps them.", minimum=0, maximum=10)
    strategy: str = setting(
        "paper",
        "Confounds to regress. paper: 6 motion parameters and the global, white matter and CSF means. "
        "24P: motion parameters, their derivatives and the squares of both. 36P: the same expansion of all "
        "nine. aCompCor: motion parameters, their derivatives, and 5 white matter and 5 CSF components.",
        choices=STRATEGIES,
    )
    global_signal: bool | None = setting(
        None, "Regress the global signal. By default paper and 36P do, and 24P and aCompCor do not."
    )
    tissue_threshold: float = setting(
        0.8, "White matter and CSF are the voxels whose prior exceeds this.", minimum=0.5, maximum=0.99
    )
    min_coverage: float = setting(
        0.5, "A region is n/a if a smaller share of it has BOLD signal.", minimum=0.01, maximum=1
    )
    save_preprocessed_bold: bool = setting(
        False, "Save each run in template space, before and after smoothing and denoising."
    )

    def __post_init__(self) -> None:
        if 0 < self.low_pass_hz <= self.high_pass_hz:
            raise UsageError(
                f"bold.high_pass_hz is {self.high_pass_hz:g} and bold.low_pass_hz is {self.low_pass_hz:g}, "
                "which leaves no frequencies.",
                "The high-pass limit is the lower edge of the band, as in 0.01 and 0.1.",
            )

    def resolved(self) -> BoldSettings:
        """Fill in the settings whose default depends on another. A limit that stays None does not apply."""
        rule = _PUBLISHED_RULE if self.as_published else _DEFAULT_RULE
        defaults: dict[str, Any] = {"global_signal": self.strategy in ("paper", "36P"), **rule}
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, **unset)
