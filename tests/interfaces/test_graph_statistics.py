import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tsbids.bids.outputs import profile_cache
from tsbids.cohort import Cohort, Connectomes
from tsbids.errors import ExitCode
from tsbids.interfaces import graph
from tsbids.interfaces.group_stage import Stored
from tsbids.interfaces.statistics import CompareGroups
from tsbids.networks.fusion import fuse_thresholds
from tsbids.settings import Settings
from tsbids.settings.graph import GraphSettings
from tsbids.settings.request import Request
from tsbids.settings.run import RunSettings
from tsbids.settings.stats import StatsSettings

SETTINGS = Settings(
    graph=GraphSettings(sparsities=(0.14, 0.3), nulls=3),
    stats=StatsSettings(permutations=400, nbs_permutations=200, nbs_threshold=2),
)
REGIONS = tuple(f"region {number}" for number in range(14))


def make_cohort(count=16):
    people = pd.Index([f"sub-{number:02d}" for number in range(count)])
    fc = np.stack([np.corrcoef(np.random.default_rng(seed).normal(size=(14, 30))) for seed in range(count)])
    known = pd.DataFrame(np.random.default_rng(0).random((count, 3)), people, ["age", "motion", "tics"])
    confounds = known[["age", "motion"]]
    modalities = {
        "func": Connectomes(tuple(people), REGIONS, {"fc": fc}, confounds, confounds),
        "dwi": Connectomes(tuple(people), REGIONS, {"fn": np.round(20 * fc**2)}, confounds, confounds),
    }
    groups = pd.Categorical.from_codes(np.arange(count) % 2, ["control", "TS"])
    table = pd.DataFrame({"participant_id": people, "family": people, "group": groups}, people)
    return Cohort(modalities, clinical=known[["tics"]], table=table, term=("group",))


def run(interface, folder, cohort, settings=SETTINGS, **inputs):
    folder.mkdir()
    stored = Stored.save(cohort, folder / "cohort.pickle")
    return interface(cohort=stored, settings=settings, **inputs).run(cwd=folder).outputs.result


def tables(result):
    assert not result.error
    return {path.name: path.read_bytes() for path in result.folder.rglob("*.tsv")}


def test_tables_explain_every_column_and_do_not_depend_on_threads(tmp_path, monkeypatch):
    cohort, written = make_cohort(), []
    for threads in "12":
        monkeypatch.setenv("TSBIDS_THREADS", threads)
        metrics = run(graph.ComputeGraphMetrics, tmp_path / f"graph{threads}", cohort)
        statistics = run(CompareGroups, tmp_path / f"stats{threads}", cohort, earlier=[metrics])
        written.append(tables(metrics) | tables(statistics))
    assert written[0] == written[1]
    paths = [*metrics.folder.glob("*.tsv"), *statistics.folder.glob("*.tsv")]
    assert len(paths) == 13
    for path in paths:
        sidecar = json.loads(path.with_suffix(".json").read_text())
        assert all(sidecar[column]["Description"] for column in pd.read_csv(path, sep="\t"))
    fused = pd.read_csv(metrics.folder / "fused" / "sub-03_stat-fused_relmat.tsv", sep="\t", index_col="Node")
    expected = fuse_thresholds(cohort.modalities["func"].matrices["fc"][3], SETTINGS.graph)
    np.testing.assert_allclose(fused, expected)
    assert any("400 Freedman-Lane" in step.text for step in statistics.audit.steps)
    t = pd.read_csv(
        statistics.folder / "edge_statistics" / "fc_1-TS-control_t.tsv", sep="\t", index_col="Node"
    )
    edge = pd.read_csv(statistics.folder / "nbs_edges.tsv", sep="\t").iloc[0]
    assert t.loc[edge.node_b, edge.node_a] == pytest.approx(edge.t)


def test_only_what_changed_is_computed_again(tmp_path, monkeypatch):
    computed, original = [], profile_cache.profile_person
    monkeypatch.setattr(
        profile_cache, "profile_person", lambda *given: computed.append(1) or original(*given)
    )

    def rerun(name, cohort, settings=SETTINGS, out="out", **options):
        computed.clear()
        request = Request(tmp_path / "bids", tmp_path / out, run=RunSettings(**options))
        result = run(graph.ComputeGraphMetrics, tmp_path / name, cohort, settings, request=request)
        return len(computed), tables(result)

    count, first = rerun("first", make_cohort(3))
    assert count == 6
    assert rerun("same", make_cohort(3), replace(SETTINGS, stats=StatsSettings())) == (0, first)
    (tmp_path / "out/sub-00").mkdir()
    assert rerun("second folder", make_cohort(3), out="second", derivatives=(f"{tmp_path}/out",)) == (
        0,
        first,
    )
    shared = [rerun(f"work {out}", make_cohort(3), out=out, work_dir=f"{tmp_path}/work")[0] for out in "ab"]
    assert shared == [6, 0]
    damaged, emptied, *_ = (tmp_path / "out/.cache/graph").iterdir()
    damaged.write_bytes(damaged.read_bytes()[:500])
    emptied.write_bytes(b"")
    assert rerun("damaged", make_cohort(3)) == (2, first)
    assert rerun("one more", make_cohort(4))[0] == 2
    assert rerun("seed", make_cohort(3), replace(SETTINGS, random_seed=1))[0] == 6
    assert rerun("nulls", make_cohort(3), replace(SETTINGS, graph=replace(SETTINGS.graph, nulls=4)))[0] == 6
    monkeypatch.setattr(profile_cache, "hash_source", lambda module: "edited")
    assert rerun("code", make_cohort(3))[0] == 6


@pytest.mark.filterwarnings("error:::tsbids")
def test_a_network_without_edges_is_noted(tmp_path):
    cohort = make_cohort()
    cohort.modalities["dwi"].matrices["fn"][0] = 0
    metrics = run(graph.ComputeGraphMetrics, tmp_path / "graph", cohort)
    assert any("structural network is too sparse" in note for note in metrics.audit.notes)
    assert tables(run(CompareGroups, tmp_path / "stats", cohort, earlier=[metrics]))


def test_a_bad_matrix_is_named(tmp_path):
    cohort = make_cohort(3)
    cohort.modalities["dwi"].matrices["fn"][1, 0, 1] += 5
    result = run(graph.ComputeGraphMetrics, tmp_path / "graph", cohort)
    assert result.exit_code == ExitCode.BAD_DATA
    assert "sub-01 (dwi): A network is not symmetric" in result.error
