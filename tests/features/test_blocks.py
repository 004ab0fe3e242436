import pytest

from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import event_blocks
from ckd_core.studies.study import Features
from tests.cohorts.built import built, cutoff_of, every_study, every_world, features_of
from tests.cohorts.messy import BLOCKS


@every_world
@every_study
def test_every_block_equals_a_naive_recomputation(case, study):
    cohort, matrix = built(case.dataset, study)
    assert {feature.block for feature in matrix.features} == set(BLOCKS) - {"summaries"}
    assert len({feature.name for feature in matrix.features}) == len(matrix.features)
    for patient, features in features_of(cohort, matrix).items():
        history = case.histories[patient]
        expected = history.features(cutoff_of(history, study), study.features.lookback_days)
        assert features == pytest.approx(expected, abs=1e-5), patient


def test_an_unknown_block_is_refused_with_the_choices():
    with pytest.raises(Refused, match=r"no feature block called 'lab'.* labs"):
        event_blocks(Features(blocks=("lab",)))
