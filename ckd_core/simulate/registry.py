"""The baseline table that a kidney registry would export from the synthetic records."""

from datetime import date
from pathlib import Path

import pandas as pd

from ckd_core.records.dataset import connect
from ckd_core.simulate.quarters import COMPLETE_THROUGH

_BASELINE = """
WITH coded AS (
    SELECT patient_id,
        min(date) FILTER (code IN ('5856', 'N186', 'V420', 'Z940')) AS failure_date,
        bool_or(date <= $index AND regexp_matches(code, '^(250|E11)')) AS diabetes,
        bool_or(date <= $index AND regexp_matches(code, '^(40[1-5]|I1[0-5])')) AS hypertension
    FROM diagnoses GROUP BY patient_id
), results AS (
    SELECT labs.patient_id, labs.date, code, value, (labs.date, value) AS recency
    FROM labs ANTI JOIN (FROM encounters WHERE type = 'inpatient') stay
        ON stay.patient_id = labs.patient_id AND labs.date BETWEEN stay.date AND stay.end_date
    WHERE $index - labs.date BETWEEN 0 AND 730
), latest AS (
    SELECT patient_id,
        arg_max(value, recency) FILTER (code = '98979-8') AS egfr,
        arg_max(value, recency) FILTER (code = '9318-7') AS acr_mg_g,
        arg_max(value, recency) FILTER (code = '1751-7') AS albumin_g_dl,
        arg_max(value, recency) FILTER (code = '2777-1') AS phosphate_mg_dl,
        arg_max(value, recency) FILTER (code = '1963-8') AS bicarbonate_mmol_l,
        arg_max(value, recency) FILTER (code = '17861-6') AS calcium_mg_dl
    FROM results GROUP BY patient_id
)
SELECT patient_id, name, provider, clinic, date_sub('year', birth_date, $index) AS age, sex, egfr, acr_mg_g,
    diabetes::INT AS diabetes, hypertension::INT AS hypertension,
    albumin_g_dl, phosphate_mg_dl, bicarbonate_mmol_l, calcium_mg_dl,
    least(failure_date, end_date, $complete) - $index AS followup_days,
    coalesce(failure_date <= $complete, false)::INT AS event,
    coalesce(death_date <= $complete AND failure_date IS NULL, false)::INT AS death
FROM patients JOIN enrollment USING (patient_id) JOIN latest USING (patient_id) JOIN coded USING (patient_id)
WHERE egfr < 60 AND start_date <= $index AND end_date > $index AND coalesce(failure_date > $index, true)
ORDER BY patient_id
"""

_DIAGNOSES = """
SELECT patient_id, encounter_id, code, position FROM diagnoses SEMI JOIN baseline USING (patient_id)
WHERE system = 'ICD10CM' AND date <= $index
ORDER BY patient_id, date, encounter_id, position
"""

# Left to be guessed, a column of ICD-9 codes could be read as numbers, and one with no deaths as text.
_TYPES = {
    "patients": {"death_date": "DATE", "sex": "VARCHAR"},
    "enrollment": {"end_date": "DATE"},
    "encounters": {"date": "DATE", "end_date": "DATE"},
    "diagnoses": {"date": "DATE", "code": "VARCHAR"},
    "labs": {"date": "DATE", "value": "DOUBLE"},
}


def baseline_tables(folder: Path, index_date: date = date(2016, 12, 31)) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each patient with an eGFR under 60, and their ICD-10 diagnoses up to the index date.

    `folder` holds the CSV tables of `write_population`. Labs are the latest outpatient results of the two
    years before. Follow-up ends at kidney failure, death, leaving the plan or the last complete month.
    """
    with connect() as connection:
        for table, types in _TYPES.items():
            connection.read_csv(str(folder / f"{table}.csv"), header=True, dtype=types).create_view(table)
        baseline = connection.execute(_BASELINE, {"index": index_date, "complete": COMPLETE_THROUGH}).df()
        connection.register("baseline", baseline)
        return baseline, connection.execute(_DIAGNOSES, {"index": index_date}).df()
