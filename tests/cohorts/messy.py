"""Seeded histories that crowd the edges of every rule, and the studies asked of them."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from ckd_core.studies.study import Study
from tests.record_tables import INDEX, Diagnosis, Encounter, Enrollment, Lab, Medication, Patient, Procedure, day

END = day(731)
GAP_DAYS = 30
BLOCKS = ("conditions", "ccs", "codes", "drugs", "labs", "use", "summaries")

# Each code's sets, CCS category and ICD-10 category.
DIAGNOSES = {
    "E11.9": ({"diabetes"}, "49", "E11"),
    "250.00": ({"diabetes"}, "49", "E11"),
    "E11.22": ({"diabetes"}, "50", "E11"),
    "I10": ({"hypertension"}, "98", "I10"),
    "401.9": ({"hypertension"}, "98", "I10"),
    "I50.9": ({"heart-failure", "cardiovascular-disease"}, "108", "I50"),
    "I25.10": ({"ischaemic-heart-disease", "cardiovascular-disease"}, "101", "I25"),
    "J44.9": ({"copd"}, "127", "J44"),
    "J06.9": (set(), "126", "J06"),
    "N17.9": ({"aki"}, "157", "N17"),
    "R80.9": ({"proteinuria"}, "163", "R80"),
    "F17.210": ({"smoking"}, "663", "F17"),
    "N18.2": ({"ckd", "ckd-stage-2"}, "158", "N18"),
    "N18.31": ({"ckd", "ckd-stage-3"}, "158", "N18"),
    "585.3": ({"ckd", "ckd-stage-3"}, "158", "N18"),
    "N18.4": ({"ckd", "ckd-stage-4"}, "158", "N18"),
    "N18.6": ({"ckd", "esrd"}, "158", "N18"),
    "Z99.2": ({"dialysis", "dialysis-dependence"}, "158", "Z99"),
    "Z94.0": ({"transplant"}, "158", "Z94"),
}
PROCEDURES = {"90935": {"dialysis"}, "90960": {"esrd"}, "93000": set()}
DRUGS = {
    "lisinopril": "ace-inhibitor",
    "losartan": "arb",
    "metformin": "metformin",
    "ibuprofen": "nsaid",
    "atorvastatin": "statin",
    "dapagliflozin": "sglt2-inhibitor",
    "amoxicillin": None,
}
_RESULTS = {
    ("eGFR", "mL/min/1.73m2"): (9, 14, 15, 22, 29, 30, 41, 48, 55, 59, 60, 84, ">60", ">90", "<15"),
    ("ACR", "mg/g"): (0.5, 8, 29, 30, 120, 450, "<5", ">20", ">300"),
    ("potassium", "mmol/L"): (3.1, 3.5, 4.4, 5.1, 5.8),
}
_EDGES = [
    edge + near - gap for edge in (0, -90, -120, -180, -365, -548, -730) for near in (-1, 0, 1) for gap in (0, GAP_DAYS)
] + [1, 365, 730, 731, 732]
_STEPS = (0, 1, 29, 30, 31, 89, 90, 91, 200)


@dataclass(frozen=True)
class World:
    seed: int
    enrolment: bool

    def rows(self):
        random = Random(self.seed)
        return [row for number in range(300) for row in _patient(random, f"P{number:03}", self.enrolment)]


WORLDS = (World(1, True), World(2, False))


def _study(name, outcome, index, population, **features):
    return Study(
        name=name,
        horizons=("1y",),
        index=index,
        population=population,
        outcome={"name": name, "any": outcome},
        features={"blocks": BLOCKS, **features},
    )


STUDIES = (
    _study(
        "onset",
        ["ckd"],
        {"date": INDEX},
        {"exclude": [{"label": "Treated", "any": ["esrd", "dialysis", "transplant"]}]},
    ),
    _study(
        "failure",
        ["kidney-failure"],
        {"date": INDEX},
        {
            "min_age": 18,
            "history_days": 180,
            "include": [{"label": "CKD", "any": ["ckd", "ckd-by-labs", "egfr-once-under-30"]}],
        },
        gap_days=GAP_DAYS,
        lookback_days=730,
    ),
    _study(
        "decline",
        ["egfr-under-60", "albuminuria"],
        {"first": "diabetes", "offset_days": 90},
        {"min_age": 18, "history_days": 0},
        gap_days=GAP_DAYS,
    ),
)


def with_another_future(rows, cutoffs, seed):
    """The same records up to each patient's cutoff. Later ones are deleted, moved or added; stays end differently."""
    random, changed = Random(seed), []
    for row in rows:
        cutoff = cutoffs[row.patient_id]
        later = cutoff + timedelta(random.choice([1, 1, 2, 40, 400]))
        if isinstance(row, Patient):
            changed.append(row if row.death_date and row.death_date <= cutoff else row._replace(death_date=None))
            if not changed[-1].death_date:
                added = _events(random, row.patient_id, "new")
                changed += [each for each in added if each.date > cutoff and not _encounter_of(each)]
        elif isinstance(row, Enrollment):
            if row.start_date <= cutoff:
                changed.append(row._replace(end_date=later) if cutoff < (row.end_date or END) else row)
        elif isinstance(row, Encounter) and row.date <= cutoff < row.end_date:
            changed.append(row._replace(end_date=later, cost=99_999))
        elif row.date <= cutoff:
            changed.append(row)
        elif random.random() < 0.5 and not isinstance(row, Encounter) and not _encounter_of(row):
            changed.append(row._replace(date=later))
    return changed


def _encounter_of(row):
    return row.encounter_id if isinstance(row, Diagnosis | Procedure) else None


def _offset(random):
    return random.choice(_EDGES) if random.random() < 0.5 else random.randint(-1000, 760)


def _series(random, most):
    offset = _offset(random)
    for _ in range(random.randint(1, most)):
        yield day(offset)
        offset += random.choice(_STEPS)


def _patient(random, patient, enrolment):
    born = random.choice(
        [date(1948, 2, 29), date(1961, 7, 4), date(1975, 12, 31), date(2001, 12, 31), date(2002, 1, 1)]
    )
    died = day(random.choice([-40, 0, 1, 365, 731, 732, random.randint(1, 700)])) if random.random() < 0.25 else None
    yield Patient(patient, born, random.choice("MF"), died)
    alive_to = died or day(800)
    events = _events(random, patient, patient)
    if random.random() < 0.15:
        events = [Diagnosis(patient, day(random.choice([-730, -729, -365, -364, -363, 5])), "J06.9")]
    yield from (row for row in events if getattr(row, "end_date", row.date) <= alive_to)
    if enrolment:
        start = random.choice([-1100, -1100, -1100, -365, -364, -363, -179, -178, 0, 1])
        while day(start) <= alive_to and random.random() < 0.95:
            end = random.choice([None, None, -1, 0, 1, 365, 731, start + random.randint(0, 900)])
            if end is None or end < start or day(end) > alive_to:
                yield Enrollment(patient, day(start))
                break
            yield Enrollment(patient, day(start), day(end))
            start = end + random.choice([1, 20, 32, 33, 200])


def _events(random, patient, prefix):
    rows, visits = [], []
    for number in range(random.randint(0, 7)):
        start, setting = _offset(random), random.choice(["inpatient"] * 2 + ["emergency", "outpatient", "nephrology"])
        end = start + (random.choice([0, 1, 5, 45]) if setting == "inpatient" else 0)
        if all(day(end) < other.date or day(start) > other.end_date for other in visits):
            cost = random.choice([None, 80.25, 4000])
            visits.append(Encounter(patient, f"{prefix}-{patient}-{number}", day(start), day(end), setting, cost))

    def coded(table, code, system):
        if visits and random.random() < 0.3:
            visit = random.choice(visits)
            return [table(patient, visit.end_date, code, system, visit.encounter_id)]
        return [table(patient, when, code, system) for when in _series(random, 3)]

    for code in DIAGNOSES:
        if random.random() < (0.05 if DIAGNOSES[code][1] == "158" else 0.25):
            rows += coded(Diagnosis, code, "ICD9CM" if code[0].isdigit() else "ICD10CM")
    for code, share in zip(PROCEDURES, (0.3, 0.03, 0.3), strict=True):
        rows += coded(Procedure, code, "CPT") if random.random() < share else []
    # A generator of its own, so that the other draws do not depend on these.
    if (own := Random(prefix + patient)).random() < 0.12:
        injured = _offset(own)
        rows.append(Diagnosis(patient, day(injured), "N17.9", "ICD10CM"))
        rows.append(Diagnosis(patient, day(injured + own.choice([-1, 0, 0, 20, 90, 91])), "Z99.2", "ICD10CM"))
    for name in random.sample(list(DRUGS), random.randint(0, 3)):
        supply = random.choice([None, 30, 90])
        rows += [Medication(patient, when, name, supply, 12.5) for when in _series(random, 3)]
    for (name, unit), values in _RESULTS.items():
        for when in sorted({when for _ in range(random.randint(0, 2)) for when in _series(random, 5)}):
            # Two results on one day are both exact.
            tied = random.sample([value for value in values if not isinstance(value, str)], 2)
            drawn = tied if random.random() < 0.1 else [random.choice(values)]
            rows += [Lab(patient, when, name, value, unit) for value in drawn]
    return list(dict.fromkeys(rows + visits))
