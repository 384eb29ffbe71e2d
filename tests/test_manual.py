"""The manual's commands, flags, settings, file names, links and examples, against the product."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from evaluation.commands import run_command, run_tsbids
from tests.datasets import write
from tsbids.bids.inputs.validator import run_validator
from tsbids.cli import simulate
from tsbids.cli.options import SETTINGS
from tsbids.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
PARSERS = {"tsbids": build_parser(), "tsbids-simulate": simulate.build_parser()}
FILE_NAME = re.compile(
    r"[\w*/.-]*\w\.(tsv|json|html|nii\.gz|npz|bib|svg|tck|h5|log)|[\w*/-]*\*\.\w+|(methods|results)\.md"
)
# These pages name what users bring, or what the simulator writes.
INPUT_PAGES = {"inputs.md", "derivatives.md", "atlases.md", "simulation.md", "distortion.md", "inclusion.md"}
OTHER_FILES = {"exclude.tsv", "boutiques.json", "invocation.json"}
OTHER_PROGRAMS_FLAGS = {
    "--build-arg",
    "--entrypoint",
    "--level",
    "--user",
    "--network",
    "--read-only",
    "--memory",
    "--cpus",
    "--cleanenv",
    "--no-container",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def inline_code(page):
    return re.findall(r"`([^`\n]+)`", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL))


def commands(page):
    for block in code_blocks(page, "(?:bash|sh)"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.strip().startswith(tuple(f"{name} " for name in PARSERS)):
                yield shlex.split(line, comments=True)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One raw subject with every optional file, and a whole group run with predictions."""
    folder = tmp_path_factory.mktemp("manual")
    raw, cohort, out = folder / "study/bids", folder / "cohort", folder / "out"
    run_command("tsbids-simulate", raw, "--patients", 1, "--controls", 0)
    config = write(folder / "save.toml", "[anatomy]\nsave_preprocessed_t1w = true\n[csd]\nstreamlines = 5000")
    run_tsbids(
        raw,
        out,
        "participant",
        "--save-preprocessed-bold",
        "--save-tractogram",
        "--tracking",
        "csd",
        "--config-file",
        config,
    )
    run_command("tsbids-simulate", cohort, "--connectomes", "--patients", 14, "--controls", 14, "--sites", 2)
    quick = write(folder / "quick.toml", "repeats = 1\npermutations = 19\n[graph]\nnulls = 8")
    models = ("--models", "auto", "confounds", "fc-fused", "sc-fn-degree")
    run_tsbids(
        cohort,
        folder / "results",
        "group",
        "--clinical",
        "ygtss",
        "--match",
        "age",
        "--config-file",
        quick,
        *models,
    )
    run_tsbids(cohort, folder / "results", "predict", "--model", folder / "results/group/models/auto")
    return folder


@pytest.fixture(scope="module")
def written(study):
    paths = (path for name in ("out", "results") for path in (study / name).rglob("*") if path.is_file())
    return [path for path in paths if not any(part.startswith(".") for part in path.relative_to(study).parts)]


def file_names(page):
    names = [name for name in inline_code(page) if FILE_NAME.fullmatch(name) and name not in OTHER_FILES]
    return [name.replace("sub-X", "sub-*").removeprefix("study/out/").removeprefix("OUT/") for name in names]


def test_the_walk_through_a_study_has_commands():
    assert len(list(commands(ROOT / "docs/study.md"))) > 5


@each_page
def test_commands_and_flags_exist(page):
    for name, *arguments in commands(page):
        PARSERS[name].parse_args(arguments)
    flags = {flag for parser in PARSERS.values() for flag in parser._option_string_actions}
    named = {code.split()[0].partition("=")[0] for code in inline_code(page) if code.startswith("--")}
    assert named - OTHER_PROGRAMS_FLAGS <= flags


@each_page
def test_settings_exist(page):
    tables = {path.partition(".")[0] for path in SETTINGS if "." in path} - {"run"}
    named = {
        match[0] for code in inline_code(page) if (match := re.match(rf"({'|'.join(tables)})\.\w+", code))
    }
    assert {name for name in named if not name.endswith((".py", ".toml"))} <= set(SETTINGS)


@each_page
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert set(re.findall(r"(?m)(?:^|`)make (\w+)", text)) <= set(
        re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in INPUT_PAGES], ids=lambda page: page.name
)
def test_named_files_are_written(page, written):
    assert [name for name in file_names(page) if not any(path.match(name) for path in written)] == []


def test_written_files_are_named(written):
    names = file_names(ROOT / "docs/outputs.md")
    stems = {path.parent / path.name.split(".")[0] for path in written if any(map(path.match, names))}
    assert [path for path in written if path.parent / path.name.split(".")[0] not in stems] == []


def test_the_outputs_are_valid_bids(study, tmp_path):
    assert run_validator(study / "out", tmp_path) == []


def test_the_python_examples_run(study):
    # Not as a file, whose other examples MultiProc's workers would run again.
    examples = "\n".join(code_blocks(ROOT / "docs/python.md", "python"))
    finished = subprocess.run(
        [sys.executable, "-c", examples], cwd=study, capture_output=True, text=True, timeout=900
    )
    assert finished.returncode == 0, finished.stderr
