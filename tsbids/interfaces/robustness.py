"""The verdict and the findings, repeated in every variant."""

from dataclasses import replace

from tsbids.bids.outputs.profile_cache import cache_folders
from tsbids.bids.outputs.tables import read_group_table
from tsbids.bids.writing import write_table
from tsbids.cohort import Cohort
from tsbids.interfaces.group_stage import GroupResult, GroupStage
from tsbids.robustness.analysis import COLUMNS, PEOPLE_COLUMNS, check_robustness
from tsbids.stats.robustness import RULES


class CheckRobustness(GroupStage):
    """Writes robustness.tsv and robustness_people.tsv, and adds `robust` to the verdict."""

    analysis = "robustness"

    def process(self, cohort: Cohort, profiles: None, result: GroupResult) -> None:
        request, study = self.inputs.request, replace(self.inputs.study.load(), cohort=cohort)
        differences = read_group_table(self.needed("stats").folder / "group_differences.tsv")
        verdict = self.needed("classify").verdict
        found = check_robustness(request, study, verdict, differences, cache_folders(request), result.audit)
        if found:
            sidecar = {"Description": "The verdict and each finding in each variant.", "Rules": RULES}
            write_table(result.folder / "robustness.tsv", found.table, sidecar, COLUMNS)
            sidecar = {"Description": "Who entered each variant."}
            write_table(result.folder / "robustness_people.tsv", found.people, sidecar, PEOPLE_COLUMNS)
            result.verdict = {"robust": found.robust, "robustness": found.sentence}
