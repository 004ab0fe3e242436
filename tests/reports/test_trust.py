from ckd_core.access.actors import owner
from ckd_core.evaluation.accuracy import observed_over_expected
from ckd_core.ingest.proposal import Answers
from ckd_core.reports.clinic.trust import KFRE_EVIDENCE
from ckd_core.scoring.view import open_view
from ckd_core.workflows.data.importing import import_dataset


def test_the_quoted_calibration_of_kfre_is_what_the_uk_cohort_gives(shared):
    import_dataset(owner(), [shared("data/uk-primary-care/cohort.csv")], "uk", Answers({"time": "followup_years"}))
    for region, words in (("uk", "happened by the UK form"), ("north-america", "by the North American")):
        view = open_view(owner(), "uk", f"kfre-4-{region}")
        ratio = observed_over_expected(view.past.risk(view.horizon), view.past.follow_up, view.horizon)
        assert f"{100 * ratio.value:.0f} {words}" in KFRE_EVIDENCE["Are its percentages right?"]
