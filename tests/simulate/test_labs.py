import numpy as np
import pytest

from ckd_core.simulate.labs import creatinine_mg_dl


@pytest.mark.parametrize(
    ("creatinine", "age", "male", "egfr"),
    [
        (1.8, 70, True, 142 * 2**-1.2 * 0.9938**70),
        (0.45, 30, True, 142 * 0.5**-0.302 * 0.9938**30),
        (2.1, 60, False, 142 * 3**-1.2 * 0.9938**60 * 1.012),
        (0.35, 40, False, 142 * 0.5**-0.241 * 0.9938**40 * 1.012),
    ],
)
def test_creatinine_inverts_ckd_epi_2021(creatinine, age, male, egfr):
    assert creatinine_mg_dl(np.array(egfr), np.array(age), np.array(male)) == pytest.approx(creatinine)


def test_creatinine_spikes_in_an_admission_for_aki(query):
    rise = query("""
        WITH creatinine AS (FROM labs WHERE code = '2160-0')
        SELECT median(during.value / before.value)
        FROM (FROM creatinine SEMI JOIN (FROM diagnoses WHERE code = 'N179') USING (patient_id, date)) during
        ASOF JOIN creatinine before ON before.patient_id = during.patient_id AND before.date < during.date
    """).iloc[0, 0]
    assert rise > 1.5
