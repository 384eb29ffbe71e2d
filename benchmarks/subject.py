"""The whole participant command on the real subject, beside ANTs; and the command's fixed costs."""

from pathlib import Path

from benchmarks.harness import PEERS, PROGRAMS, Comparison, time_command
from tsbids.atlases import BUNDLED_TEMPLATE_FILES


def run(data: Path, scratch: Path) -> list[Comparison]:
    source = data / "scans" / "philips-elition"

    def participant(folder):
        kernels = str(scratch / "kernels")
        return time_command(
            PROGRAMS / "tsbids", source, scratch / folder, "participant", NUMBA_CACHE_DIR=kernels
        )

    first, usual, rerun = participant("first"), participant("usual"), participant("usual")
    scans = (source / "sub-01/anat/sub-01_T1w.nii.gz", source / "sub-01/dwi/sub-01_dwi.nii.gz")
    chain = Path(__file__).parent / "peers" / "ants_chain.py"
    peer = time_command(PEERS / "python", chain, *scans, BUNDLED_TEMPLATE_FILES["t1w"])
    name = "ANTs N4, SyN and 16 affines alone"
    return [
        Comparison("One real subject, whole command with report", usual, name, peer),
        Comparison("The same, first run after installing", first, name, peer),
        Comparison("The same, with nothing left to do", rerun),
        Comparison("`tsbids --help`", time_command(PROGRAMS / "tsbids", "--help")),
    ]
