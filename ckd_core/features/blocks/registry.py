"""Every feature block, by the name that studies use."""

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source, day_numbers
from ckd_core.cohorts.tallies import load_cohort
from ckd_core.errors import Refused
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.blocks.counts import CCS, CODES, CONDITIONS, DRUGS
from ckd_core.features.blocks.labs import LAB_RESULTS
from ckd_core.features.blocks.use import SUMMARIES, USE
from ckd_core.features.columns import COLUMN_BLOCKS
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.studies.study import Features

BLOCKS = {block.name: block for block in (CONDITIONS, CCS, CODES, DRUGS, LAB_RESULTS, USE, SUMMARIES)}


def event_blocks(settings: Features) -> list[Block]:
    """The named blocks that read events; the others are columns of the cohort. Refuses an unknown name."""
    for name in (*settings.blocks, *settings.screened):
        if name not in BLOCKS and name not in COLUMN_BLOCKS:
            known = ", ".join([*COLUMN_BLOCKS, *BLOCKS])
            raise Refused(f"There is no feature block called '{name}'. Choose from: {known}.")
    return [BLOCKS[name] for name in dict.fromkeys(settings.blocks) if name in BLOCKS]


def event_features(source: Source, cohort: Cohort, settings: Features) -> FeatureMatrix:
    """The features of every block whose kind of event the dataset has."""
    cutoffs = day_numbers(cohort.patients["index_date"]) - settings.gap_days
    load_cohort(source, cohort.patients["person"].to_numpy(), cutoffs)
    parts = [
        block.build(Context(source, cohort, settings)).in_block(block.name)
        for block in event_blocks(settings)
        if any(source.contents.kinds.get(kind) for kind in block.kinds)
    ]
    return FeatureMatrix.beside(parts) if parts else FeatureMatrix.from_columns({}, len(cohort))
