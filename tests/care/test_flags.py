from datetime import date

import pandas as pd

from ckd_core.care import flags
from ckd_core.ingest.importing import import_files
from ckd_core.ingest.proposal import Answers
from ckd_core.records.dataset import Dataset

TODAY = date(2024, 6, 1)


def raised(flag, **columns):
    return flag(pd.DataFrame(columns), TODAY).astype(int).tolist()


def test_the_referral_criterion_is_a_low_egfr_or_heavy_albuminuria_off_dialysis():
    columns = {"egfr": [29, 30, 90, 9], "acr_mg_g": [5, 618, 70 * 8.84, 900], "on_krt": [0, 0, 0, 1]}
    assert raised(flags.meets_referral_criterion, **columns) == [1, 0, 1, 0]


def test_rapid_decline_is_a_loss_of_more_than_five_a_year():
    assert raised(flags.rapid_decline, egfr_slope=[-5.1, -5, None]) == [1, 0, 0]


def test_undiagnosed_needs_results_and_a_known_lack_of_a_code():
    assert raised(flags.undiagnosed, ckd_by_labs=[1, 1, 0, 1], ckd_coded=[0, 1, 0, None]) == [1, 0, 0, 0]


def test_screening_is_for_those_at_risk_with_no_result_and_no_recent_test():
    tested = [None, None, date(2024, 1, 1), date(2021, 1, 1)]
    assert raised(flags.needs_screening, diabetes=[1, 0, 1, 1], acr_tested=tested) == [1, 0, 0, 1]
    columns = {"hypertension": [1, 1], "acr_mg_g": [10, 10], "acr_source": ["measured", "dipstick"]}
    assert raised(flags.needs_screening, **columns) == [0, 1]


def test_a_spreadsheet_supports_only_some_flags():
    every = (flags.meets_referral_criterion, flags.needs_screening, flags.rapid_decline, flags.undiagnosed)
    assert [flags.possible(flag, pd.DataFrame(columns=["egfr", "diabetes"])) for flag in every] == [1, 1, 0, 0]
    assert not any(flags.possible(flag, pd.DataFrame(columns=["diabetes"])) for flag in every)


def test_everyone_in_the_uk_cohort_with_heavy_albuminuria_meets_the_criterion(shared, tmp_path):
    path = shared("data/uk-primary-care/cohort.csv")
    rows = pd.read_csv(path)
    import_files([path], Answers(choices={"followup_unit": "years"}), tmp_path)
    met = flags.meets_referral_criterion(Dataset(tmp_path).baseline(), None)
    assert (rows.acr_mgmmol >= 70).any()
    assert met.tolist() == ((rows.acr_mgmmol >= 70) | (rows.epi < 30)).tolist()
