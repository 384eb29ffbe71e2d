"""Variants through the command line, on small connectomes with a planted difference."""

import json

import numpy as np
import pandas as pd
import pytest

from evaluation.commands import read_tsv, run_tsbids
from tests.datasets import REGIONS, people, write
from tsbids.cli.parser import parse_request
from tsbids.study.assembly import load_study

QUICK = """
models = ["auto"]
repeats = 2
[graph]
nulls = 2
sparsities = [0.14, 0.4]
[stats]
permutations = 999
nbs_permutations = 19
"""


def run_study(folder, effects):
    """`effects` gives, by atlas, how strongly four regions of the patients share a signal."""
    table = people(48).assign(site=np.repeat(["north", "=south"], 24))
    write(folder / "bids/participants.tsv", table)
    for number, person in enumerate(table.itertuples()):
        for seed, (atlas, effect) in enumerate(effects.items()):
            rng = np.random.default_rng([number, seed])
            series = rng.normal(size=(150, len(REGIONS)))
            series[:, :4] += effect * (person.group == "TS") * rng.normal(size=(150, 1))
            name = f"{person.participant_id}_task-rest_atlas-{atlas}_stat-mean_timeseries.tsv"
            columns = [f"{atlas}_{region}" for region in REGIONS]
            write(
                folder / "bids" / person.participant_id / "func" / name, pd.DataFrame(series, columns=columns)
            )
    config = write(folder / "quick.toml", QUICK)
    run_tsbids(folder / "bids", folder / "out", "group", "--atlas", "Main", "--config-file", config)
    return json.loads((folder / "out/group/verdict.json").read_text()), read_tsv(
        folder / "out/group/robustness.tsv"
    )


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robust")
    return folder / "out", *run_study(folder, {"Main": 0.8, "Other": 0.8})


def test_an_effect_that_is_everywhere_is_robust(everywhere):
    out, verdict, table = everywhere
    rows = table[table.result == "verdict"].set_index("variant")
    assert rows.outcome.to_dict() == dict.fromkeys(
        ["main", "atlas-Other", "matched", "without-north", "without-=south"], "holds"
    ) | {"positive-edges": "not affected"}
    assert verdict["robust"] is True
    assert "holds in 4 of 4 variants." in verdict["robustness"]
    assert verdict["robustness"] in (out / "group.html").read_text()
    assert all(phrase in (out / "group/methods.md").read_text() for phrase in rows.description[1:])
    entered = read_tsv(out / "group/robustness_people.tsv").groupby("variant").size()
    assert entered.to_dict() == rows.people.to_dict()


def test_the_main_rows_are_the_findings_of_the_main_analysis(everywhere):
    out, _, table = everywhere
    keys = ["network", "sparsity", "metric", "node"]
    found = read_tsv(out / "group/group_differences.tsv").query("primary and (significant or study_wide)")
    main = table.query("variant == 'main' and result == 'finding'").merge(found, on=keys)
    assert len(main) == len(found) > 4
    np.testing.assert_allclose(main.effect, main.adjusted_d)
    assert table.query("variant == 'atlas-Other'").node.isna().all()


def test_a_variant_equals_the_same_analysis_run_by_hand(everywhere, tmp_path):
    out, _, table = everywhere
    options = ["--atlas", "Main", "--config-file", out.parent / "quick.toml", "--analyses", "stats"]
    run_tsbids(out.parent / "bids", tmp_path, "group", *options, "--edges", "positive")
    keys = ["network", "sparsity", "metric", "node"]
    both = table.query("variant == 'positive-edges' and result == 'finding'").merge(
        read_tsv(tmp_path / "group/group_differences.tsv"), on=keys
    )
    assert len(both) > 4
    np.testing.assert_allclose(both.effect, both.adjusted_d)


def test_a_variant_that_reuses_the_matrices_equals_a_study_loaded_afresh(everywhere):
    out = everywhere[0]
    request = parse_request([str(out.parent / "bids"), str(out), "group", "--atlas", "Main"])
    study, varied = load_study(request), request.varied({"study.only": ("site=north",)})
    reused, fresh = (
        each.modalities["func"] for each in (study.varied(varied, []), load_study(varied).cohort)
    )
    assert reused.participants == fresh.participants
    assert len(fresh.participants) == 24
    pd.testing.assert_frame_equal(reused.covariates, fresh.covariates)
    for one, other in ((reused, fresh), (*reused.other_atlases, *fresh.other_atlases)):
        np.testing.assert_array_equal(one.matrices["fc"], other.matrices["fc"])


def test_an_effect_of_one_atlas_alone_is_not_robust_and_the_variant_is_named(tmp_path):
    verdict, _ = run_study(tmp_path, {"Main": 0.8, "Other": 0})
    assert (verdict["above_chance"], verdict["robust"]) == (True, False)
    assert "holds in 3 of 4 variants, but not on the Other atlas." in verdict["robustness"]
