"""The derivatives of very many people, drawn from those of a few. Their scans would take an hour to make."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd

from tsbids.bids.matrices import read_matrix
from tsbids.bids.outputs.fingerprints import hash_file
from tsbids.bids.outputs.records import SubjectRecord, read_record, record_path
from tsbids.bids.outputs.signals import NUISANCE, UNDENOISED, read_region_series, write_region_series
from tsbids.bids.writing import plain, write_json, write_matrix
from tsbids.modalities import CORRELATION, stored_networks
from tsbids.settings.bold import BoldSettings
from tsbids.simulate.design import AFFECTED_REGIONS
from tsbids.study.denoising import denoise_session

SHARED_SIGNAL, LOST_STREAMLINES = 0.2, 0.05
"""What sets the patients' affected regions apart."""


def stage_of(record, kind):
    return next(stage for stage in record.stages if stage.kind == kind)


class Sources:
    """Everything that the group level reads of the people in one output folder."""

    def __init__(self, root):
        self.root = root
        self.records = [read_record(root, folder.name) for folder in sorted(root.glob("sub-*/"))]
        self.series = {
            atlas: [
                read_region_series(root / stage_of(each, "bold").files_of(atlas)[UNDENOISED])
                for each in self.records
            ]
            for atlas in stage_of(self.records[0], "bold").atlases
        }
        self.frames = {
            atlas: np.nan_to_num(np.vstack([each.series - each.series.mean(axis=0) for each in own]))
            for atlas, own in self.series.items()
        }

    def write_function(self, root, record, source, is_patient, rng):
        """Each frame is a random mixture of everyone's frames, so that nobody is another's look-alike."""
        run, session = stage_of(record, "bold"), stage_of(record, "fc")
        (root / run.outputs[NUISANCE]).parent.mkdir(parents=True)
        shutil.copy(
            self.root / stage_of(self.records[source], "bold").outputs[NUISANCE], root / run.outputs[NUISANCE]
        )
        pooled, count = len(self.frames["AAL"]), len(self.series["AAL"][source].series)
        mixture, signal = rng.normal(0, pooled**-0.5, (count, pooled)), rng.normal(size=(count, 1))
        for atlas, frames in self.frames.items():
            like = self.series[atlas][source]
            size = is_patient * SHARED_SIGNAL * frames.std(axis=0) * np.isin(like.regions, AFFECTED_REGIONS)
            drawn = replace(like, series=like.series.mean(axis=0) + mixture @ frames + size * signal)
            write_region_series(root / run.files_of(atlas)[UNDENOISED], drawn, {})
            made = denoise_session(record, session, root, atlas, BoldSettings())
            write_matrix(root / session.files_of(atlas)[CORRELATION.stat], made.matrix, made.regions, {})

    def write_structure(self, root, record, source, is_patient, rng):
        stage, like = stage_of(record, "dwi"), stage_of(self.records[source], "dwi")
        for atlas in stage.atlases:
            for network in stored_networks("dwi"):
                regions, matrix = read_matrix(self.root / like.files_of(atlas)[network.stat], network.name)
                if network.values != "binary":
                    noise, affected = rng.normal(0, 0.2, matrix.shape), np.isin(regions, AFFECTED_REGIONS)
                    loss = is_patient * LOST_STREAMLINES * np.outer(affected, affected)
                    matrix *= np.exp(noise + noise.T - loss)
                write_matrix(root / stage.files_of(atlas)[network.stat], matrix, regions, {})


def write_crowd(processed, root, people, sites):
    """`processed` is the output folder of a few simulated people with all three modalities."""
    sources, rng = Sources(processed), np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:04d}" for number in range(people)],
            "group": rng.choice(["patient", "control"], people),
            "age": rng.uniform(8, 16, people),
            "sex": rng.choice(["F", "M"], people),
            "site": [f"site{number}" for number in rng.integers(sites, size=people)],
        }
    )
    for person in table.itertuples():
        source = rng.integers(len(sources.records))
        text, old = json.dumps(plain(sources.records[source])), sources.records[source].subject
        text = text.replace(old, person.participant_id)
        text = text.replace(f'"sub": "{old[4:]}"', f'"sub": "{person.participant_id[4:]}"')
        record = SubjectRecord.from_dict(json.loads(text))
        for write in (sources.write_function, sources.write_structure):
            write(root, record, source, person.group == "patient", rng)
        for stage in record.stages:
            stage.checksums = {
                name: hash_file(root / name) for name in stage.checksums if (root / name).exists()
            }
        write_json(record_path(root, person.participant_id), record)
    table.to_csv(root / "participants.tsv", sep="\t", index=False)
    shutil.copy(processed / "dataset_description.json", root)
    return root
