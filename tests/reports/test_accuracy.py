import re

import numpy as np
import pandas as pd
import pytest

from ckd_core.reports.disclosure import EXACT, LEFT_OUT, Disclosure
from ckd_core.reports.document import Chart, Note
from ckd_core.reports.models import accuracy
from ckd_core.reports.models.evidence import Evidence
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import OVERALL
from ckd_core.tiers.policy import Cutoffs


def evidence(size=2000, disclosure=EXACT):
    random = np.random.default_rng(0)
    risk = random.beta(1, 8, size)
    patients = pd.DataFrame({"patient_id": range(size), "egfr": 60 - 150 * risk})
    follow_up = FollowUp.yes_no(random.random(size) < risk)
    return Evidence(patients, risk, follow_up, OVERALL, "kidney failure", Cutoffs((0.2,), ("Low", "High")), disclosure)


def test_a_rival_is_compared_only_on_the_patients_it_scores():
    found = evidence()
    rivals = {"Half": np.where(np.arange(2000) % 2, found.risk, np.nan), "None": np.full(2000, np.nan)}
    rows = accuracy.against(found, rivals).parts[0].rows
    assert list(rows["Patients it scores"]) == ["1,000 of 2,000", "0 of 2,000"]
    assert list(rows["AUC difference"]) == ["0.000", "too few"]
    everyone, shared = (p.figure.data for p in accuracy.decisions(found, rivals, True).parts if isinstance(p, Chart))
    assert [line.name for line in everyone] == ["This model", "eGFR under 30", "Treat all", "Treat none"]
    assert shared[1].name == "Half"
    assert shared[1].y == pytest.approx(shared[0].y)


def test_exported_calibration_groups_hold_no_small_count():
    points = accuracy.calibration(evidence(disclosure=Disclosure())).parts[1].figure.data[1]
    sizes = [int(re.match(r"[\d,]+", text)[0].replace(",", "")) for text in points.text]
    assert sum(sizes) == 2000
    assert 1 < len(sizes) < 10
    assert (np.round(sizes * points.y**2) > 10).all()


def test_few_outcomes_give_no_figures():
    found, exported = evidence(40), evidence(40, Disclosure())
    assert accuracy.overall(found, {OVERALL: found.risk}).parts[0].rows["AUC"][0] == "too few"
    assert accuracy.overall(exported, {OVERALL: found.risk}).parts == (Note(LEFT_OUT),)
    assert not any(isinstance(p, Chart) for each in (found, exported) for p in accuracy.decisions(each, {}, True).parts)
