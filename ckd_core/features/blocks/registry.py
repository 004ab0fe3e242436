"""Every feature block, by the name that studies use."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source, day_numbers
from ckd_core.cohorts.tallies import load_cohort
from ckd_core.errors import Refused
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.blocks.code_vectors import CODE_VECTORS
from ckd_core.features.blocks.counts import CCS, CODES, CONDITIONS, DIAGNOSIS_HISTORY, DRUG_HISTORY, DRUGS
from ckd_core.features.blocks.labs import DIABETES_VISIT, LAB_RESULTS, PAST_MEANS
from ckd_core.features.blocks.rates import CONDITION_WINDOWS, KIDNEY_EVENTS
from ckd_core.features.blocks.recent_codes import ALL_CODES, CAUSES, CLUSTERS, FIVE_PROXIES, MORE_PROXIES
from ckd_core.features.blocks.use import COSTS, DRUG_USE, EPISODES, SUMMARIES, USE
from ckd_core.features.columns import COLUMN_BLOCKS
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.studies.study import Features

BLOCKS = {
    block.name: block
    for block in (
        CONDITIONS,
        CCS,
        CODES,
        DRUGS,
        LAB_RESULTS,
        USE,
        SUMMARIES,
        CLUSTERS,
        FIVE_PROXIES,
        MORE_PROXIES,
        CAUSES,
        ALL_CODES,
        CONDITION_WINDOWS,
        KIDNEY_EVENTS,
        DRUG_USE,
        COSTS,
        EPISODES,
        CODE_VECTORS,
        DIAGNOSIS_HISTORY,
        DRUG_HISTORY,
        DIABETES_VISIT,
        PAST_MEANS,
    )
}


def event_blocks(settings: Features) -> list[Block]:
    """The named blocks that read events; the others are columns of the cohort. Refuses an unknown name."""
    for name in (*settings.blocks, *settings.screened, *settings.without):
        if name not in BLOCKS and name not in COLUMN_BLOCKS:
            known = ", ".join([*COLUMN_BLOCKS, *BLOCKS])
            raise Refused(f"There is no feature block called '{name}'. Choose from: {known}.")
    return [BLOCKS[name] for name in settings.used if name in BLOCKS]


def load_at_cutoff(source: Source, cohort: Cohort, gap_days: int) -> None:
    """A baseline table's codes have no dates, and all count as known."""
    if source.dated:
        load_cohort(source, cohort.patients["person"].to_numpy(), day_numbers(cohort.patients["index_date"]) - gap_days)
    else:
        rows = source.patients.set_index("patient_id")["person"][cohort.patients["patient_id"]]
        load_cohort(source, rows.to_numpy(), np.zeros(len(cohort)))


def _nothing_learnt(block: str) -> Path:
    raise LookupError(block)


def event_features(
    source: Source, cohort: Cohort, settings: Features, learnt_by: Callable[[str], Path] = _nothing_learnt
) -> FeatureMatrix:
    """The features of every block whose kind of event the dataset has."""
    load_at_cutoff(source, cohort, settings.gap_days)
    parts = [
        block.build(Context(source, cohort, settings, learnt_by)).in_block(block.name)
        for block in event_blocks(settings)
        if any(source.kinds.get(kind) for kind in block.kinds)
    ]
    return FeatureMatrix.beside(parts) if parts else FeatureMatrix.from_columns({}, len(cohort))
