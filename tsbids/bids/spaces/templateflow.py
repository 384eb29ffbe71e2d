"""Finding files in the local TemplateFlow folder, and downloading those that it only lists.

The templateflow package is imported only to fill an empty folder or to download: importing it can write
thousands of files, and its index takes seconds.
"""

import gzip
import io
import logging
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from tsbids.atlases import TEMPLATE_ENDINGS
from tsbids.bids.scans import name_entities
from tsbids.errors import BadDataError, MissingInputError, UsageError
from tsbids.settings.names import find_name, suggest
from tsbids.wording import listing

logger = logging.getLogger(__name__)

_OFFLINE_REMEDY = (
    "Run the same command with --dry-run on a machine with a network, then copy its TemplateFlow folder here "
    "and set TEMPLATEFLOW_HOME to it."
)
_OTHER_ENDINGS = {"desc-brain_mask": "label-brain_mask"} | {
    f"label-{tissue}_probseg": f"desc-{tissue}_probseg" for tissue in ("CSF", "GM", "WM")
}
_QUERY_NAMES = {"res": "resolution", "seg": "segmentation", "den": "density"}


def home() -> Path:
    return Path(os.environ.get("TEMPLATEFLOW_HOME") or platformdirs.user_cache_dir("templateflow")).absolute()


def _client() -> Any:
    from templateflow import TemplateFlowClient

    return TemplateFlowClient(home())


def listed_home() -> Path:
    """The folder, with an empty placeholder for each of TemplateFlow's files if it was new."""
    try:
        if not any(home().glob("tpl-*")):
            _client().cache.update(local=True, overwrite=False, silent=True)
    except OSError as error:
        cause = f"There is no TemplateFlow folder here, and one cannot be made ({error.strerror})."
        raise MissingInputError(
            cause, "Set TEMPLATEFLOW_HOME to a folder that you can write to.", home()
        ) from error
    return home()


def split_name(spelled: str, option: str) -> tuple[str, dict[str, str]]:
    """`NAME:key-value:key-value` as the name and its entities."""
    name, *parts = (part.strip() for part in spelled.split(":"))
    if not all("-" in part for part in parts):
        remedy = "Write NAME or NAME:key-value, as in MNIPediatricAsym:cohort-3 or HOCPA:desc-th25."
        raise UsageError(f"{option} cannot be {spelled!r}.", remedy)
    return name, dict(part.split("-", 1) for part in parts)


def has_entities(path: Path, wanted: dict[str, str]) -> bool:
    """Letter case and leading zeros, as in res-02, do not matter."""
    found = name_entities(path)
    return all(
        found.get(key, "").lower().lstrip("0") == value.lower().lstrip("0") for key, value in wanted.items()
    )


def is_absent(path: Path) -> bool:
    """A placeholder is an empty file, or in a DataLad clone a link to nowhere."""
    return not path.exists() or path.stat().st_size == 0


def by_preference(path: Path) -> tuple[bool, bool, str]:
    """Sorts first what is already here, then res-2, which is 2 mm in the common templates."""
    return is_absent(path), not has_entities(path, {"res": "2"}), path.name


def _ending(path: Path) -> str:
    parts = path.name.split(".")[0].split("_")
    return "_".join(part for part in parts if not part.startswith(("tpl-", "cohort-", "res-")))


def find_template(spelled: str, root: Path) -> tuple[str, dict[str, Path]]:
    """A template's tidy name, and the file of each image that it has, by role. Nothing is downloaded."""
    typed, wanted = split_name(spelled, "--template")
    known = sorted(folder.name.removeprefix("tpl-") for folder in root.glob("tpl-*"))
    if not (name := find_name(typed.removeprefix("tpl-"), known)):
        remedy = f"{suggest(typed, known)} `templateflow update` lists further templates in the folder."
        raise MissingInputError(f"This TemplateFlow folder has no template named {typed}.", remedy, root)
    folder = root / f"tpl-{name}"
    images = [path for path in folder.rglob("tpl-*.nii*") if has_entities(path, wanted)]
    cohorts = {name_entities(path).get("cohort") for path in images} - {None}
    if len(cohorts) > 1 or (wanted and not images):
        choices = [f"{name}:{cohort.name}" for cohort in sorted(folder.glob("cohort-*"))] or [name]
        cause = f"{name} has several cohorts." if images else f"{name} has no files that match {spelled}."
        raise UsageError(cause, f"Give --template one of: {listing(choices, 12, 'or')}.")
    files = {}
    for role, ending in TEMPLATE_ENDINGS.items():
        if matches := [path for path in images if _ending(path) in (ending, _OTHER_ENDINGS.get(ending))]:
            files[role] = min(matches, key=by_preference)
    if not {"t1w", "mask"} <= files.keys():
        raise MissingInputError(
            f"{name} lacks a T1w image or a brain mask.", "Choose another template.", folder
        )
    return name + "".join(f":cohort-{cohort}" for cohort in cohorts), files


def is_whole(path: Path) -> bool:
    """TemplateFlow has no checksums, and a download that broke off looks complete; gzip's checksum tells."""
    if is_absent(path):
        return False
    if path.suffix != ".gz":
        return True
    try:
        with gzip.open(path) as file:
            while file.read(2**22):
                pass
    except OSError, EOFError, zlib.error:
        return False
    return True


def _download(paths: Iterable[Path]) -> None:
    client = _client()
    for path in paths:
        logger.info("Downloading %s from TemplateFlow.", path.name)
        entities = {_QUERY_NAMES.get(key, key): value for key, value in name_entities(path).items()}
        suffix, _, extension = path.name.rpartition("_")[2].partition(".")
        query = {"desc": None, "atlas": None, **entities, "suffix": suffix, "extension": extension}
        try:
            with redirect_stderr(io.StringIO()):
                client.get(query.pop("tpl"), **query)
        finally:
            if not is_absent(path) and not is_whole(path):
                path.write_bytes(b"")


def fetch(paths: Sequence[Path]) -> None:
    """Make sure that these files of the folder are here and whole."""
    unsound = [path for path in paths if not is_whole(path)]
    if not unsound:
        return
    failure = "it arrived damaged"
    try:
        # Another job may be halfway through the same download.
        with FileLock(home() / ".tsbids.lock"):
            if absent := list(filter(is_absent, unsound)):
                _download(absent)
    except (OSError, RuntimeError) as error:
        logger.debug("The download failed", exc_info=True)
        failure = getattr(error, "strerror", None) or "TemplateFlow could not be reached, or broke off"
    for path in unsound:
        if is_absent(path):
            cause = f"This file is not on this machine, and downloading it failed ({failure})."
            raise MissingInputError(cause, _OFFLINE_REMEDY, path)
        if not is_whole(path):
            remedy = "Replace it, or make it an empty file to have it downloaded again."
            raise BadDataError("This file is damaged, probably by a download that broke off.", remedy, path)
