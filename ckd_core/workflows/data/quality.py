"""A dataset's quality, and the equations, studies and maps that it can support. No cohort is built."""

import re
from dataclasses import replace
from functools import lru_cache

from ckd_core.access.actors import Actor
from ckd_core.access.datasets import contents, import_report
from ckd_core.access.patients import sees_everyone
from ckd_core.clinical.kfre import EQUATIONS, Kfre
from ckd_core.cohorts.snapshot import SETS_BEHIND
from ckd_core.embeddings.corpus import MIN_CODES, MIN_RECORDS, MIN_RECORDS_PER_CODE
from ckd_core.errors import Refused
from ckd_core.ingest.cells import counted
from ckd_core.ingest.quality.measuring import Quality, measure_quality
from ckd_core.models.sufficiency import LEAST_EVENT_FREE, LEAST_EVENTS, default_horizons, require_enough
from ckd_core.records.dataset import Contents, Dataset, Shape
from ckd_core.reports.data.quality import Review, Support, Use
from ckd_core.reports.suppression import SMALL
from ckd_core.scoring import catalogue
from ckd_core.scoring.cohorts import absent_features, longest_sample
from ckd_core.scoring.sources import Records, records_of
from ckd_core.scoring.view import table_cohort
from ckd_core.studies.files import DEFAULT, PRESETS, load_study
from ckd_core.workspace.shelf import Artefact

# A form's inputs are the same in every region.
_FORMS = {len(equation.inputs): equation for equation in EQUATIONS.values()}
_QUOTED_CELLS = re.compile(r"(as written|nor outpatient): .*", re.DOTALL)
_USUALLY_ENOUGH = 500
_FIRST_DIAGNOSES = 50_000


def review_dataset(actor: Actor, dataset: Artefact) -> Review:
    held, records = contents(actor, dataset), records_of(actor, dataset)
    uses = [_kfre(actor, dataset, equation) for equation in _FORMS.values()]
    uses += [_training(dataset)] if held.shape is Shape.BASELINE else []
    uses += [_disease_map(dataset), *_studies(records)]
    through = None if held.own_calendars else records.through
    review = Review(held, import_report(actor, dataset), _quality(dataset), tuple(uses), through)
    return review if sees_everyone(actor) else _without_stray_text(review)


def _without_stray_text(review: Review) -> Review:
    """What was not understood may be anything, such as a name in the wrong column, unless many rows have it."""
    values = tuple(replace(each, example="") for each in review.quality.values_left_out)
    coverage = tuple(
        replace(each, commonest_unrecognised=tuple(term for term in each.commonest_unrecognised if term.events > SMALL))
        for each in review.quality.coverage
    )
    notes = tuple(_QUOTED_CELLS.sub(r"\1.", note) for note in review.report.notes)
    quality = replace(review.quality, values_left_out=values, coverage=coverage)
    return replace(review, quality=quality, report=replace(review.report, notes=notes))


@lru_cache(maxsize=16)
def _quality(dataset: Artefact) -> Quality:
    return measure_quality(Dataset(dataset.folder))


def _kfre(actor: Actor, dataset: Artefact, equation: Kfre) -> Use:
    size, shape = len(equation.inputs), contents(actor, dataset).shape
    if shape is Shape.DISCHARGES:
        support, detail = Support.NO, "Needs patients with their test results, and these are discharge diagnoses."
    elif lacking := catalogue.lacks(actor, dataset, catalogue.find_model(actor, equation.name)):
        support, detail = Support.NO, f"Lacks {', '.join(label[0].lower() + label[1:] for label in lacking)}."
    else:
        support, detail = (_scored if shape is Shape.BASELINE else _measured)(dataset, equation)
        offered = {len(each.inputs) for each in catalogue.equations_for(actor, dataset)}
        if support is Support.YES and offered and size not in offered:
            support, detail = Support.IN_PART, f"Has the inputs, but no calibration for your region. {detail}"
    return Use(f"kfre-{size}", f"KFRE {size}-variable", support, detail)


@lru_cache(maxsize=48)
def _scored(dataset: Artefact, equation: Kfre) -> tuple[Support, str]:
    reasons = equation.why_not(table_cohort(dataset).patients)
    scored = int(reasons.isna().sum())
    commonest = [f"{reason} ({count:,})" for reason, count in reasons.value_counts().head(3).items()]
    if not scored:
        return Support.NO, f"Scores nobody: {'; '.join(commonest)}."
    why = f" The commonest reasons for the rest: {'; '.join(commonest)}." if commonest else ""
    return Support.YES, f"Scores {scored:,} of {counted(len(reasons), 'patient')}.{why}"


@lru_cache(maxsize=48)
def _measured(dataset: Artefact, equation: Kfre) -> tuple[Support, str]:
    tests = [name for name in equation.inputs if name not in ("age", "male", *SETS_BEHIND)]
    with Dataset(dataset.folder).connect() as connection:
        ((patients, measured),) = connection.execute(
            """SELECT count(*), count(*) FILTER (birth_date NOT NULL AND male NOT NULL AND person IN (
                SELECT person FROM measurements WHERE NOT inpatient AND measure IN $1
                GROUP BY person HAVING count(DISTINCT measure) = len($1)
            )) FROM patients""",
            [tests],
        ).fetchall()
    if not measured:
        return Support.NO, "No patient has a date of birth, a sex and an outpatient result of each of its tests."
    return Support.YES, (
        f"{measured:,} of {counted(patients, 'patient')} have had its tests. It scores the adults among them "
        "who have outpatient results from the past two years, eGFR under 60, and no dialysis or transplant."
    )


@lru_cache(maxsize=16)
def _training(dataset: Artefact) -> Use:
    use, cohort = Use("training", "Training your own model", Support.NO, ""), table_cohort(dataset)
    if cohort.follow_up is None or cohort.outcome is None:
        return replace(use, detail="Lacks an outcome column. For risks by time, add each patient's follow-up too.")
    follow_up = cohort.follow_up[cohort.followed]
    horizons = default_horizons(follow_up)
    try:
        require_enough(follow_up, horizons, cohort.outcome)
    except Refused as refusal:
        return replace(use, detail=str(refusal))
    events = int(follow_up.event_by(horizons[-1].days).sum())
    return replace(use, support=Support.YES, detail=f"{events:,} patients had {cohort.outcome} {horizons[-1].within}.")


@lru_cache(maxsize=16)
def _disease_map(dataset: Artefact) -> Use:
    use, opened = Use("disease-map", "Disease map", Support.NO, "Lacks diagnosis codes."), Dataset(dataset.folder)
    if not (diagnoses := opened.contents.diagnoses):
        return use
    # More diagnoses can only add to both counts, so the first ones nearly always settle it.
    for most in (_FIRST_DIAGNOSES, diagnoses):
        records, codes = _in_company(opened, most)
        if records >= MIN_RECORDS and codes >= MIN_CODES:
            return replace(use, support=Support.YES, detail=f"From {diagnoses:,} diagnoses.")
    return replace(
        use,
        detail=f"Too few diagnoses are recorded together. It needs {MIN_RECORDS} records with two or more, and "
        f"{MIN_CODES} codes that are each in {MIN_RECORDS_PER_CODE} of those; "
        f"these data have {records:,} and {codes:,}.",
    )


def _in_company(dataset: Dataset, most: int) -> tuple[int, int]:
    """The records with two or more diagnoses, and the codes that recur in them."""
    with dataset.connect() as connection:
        ((records, codes),) = connection.sql(f"""
            WITH coded AS (
                SELECT DISTINCT system, code, CASE
                    WHEN encounter_id NOT NULL THEN hash(patient_id, encounter_id)
                    WHEN patient_id NOT NULL THEN hash(patient_id, date)
                    ELSE hash(source_file, source_row) END AS record
                FROM (FROM events WHERE kind = 'diagnosis' AND code <> '' LIMIT {most})
            ), several AS (SELECT record FROM coded GROUP BY record HAVING count(*) > 1)
            SELECT (SELECT count(*) FROM several), count(*) FROM (
                SELECT code FROM coded JOIN several USING (record)
                GROUP BY system, code HAVING count(*) >= {MIN_RECORDS_PER_CODE}
            )""").fetchall()
    return records, codes


@lru_cache(maxsize=16)
def _studies(records: Records) -> tuple[Use, ...]:
    held = Dataset(records.dataset.folder).contents
    return tuple(_study(records, held, name) for name in sorted(PRESETS, key=lambda name: name != DEFAULT))


def _study(records: Records, held: Contents, name: str) -> Use:
    study = load_study(name)
    use = Use(name, study.title, Support.NO, "")
    if held.shape is not Shape.RECORDS and not (held.diagnoses and held.outcome):
        return replace(use, detail="Needs dated records, or a baseline table with outcomes and diagnosis codes.")
    if held.shape is Shape.RECORDS and study.outcome.egfr_falls_under and not held.measures.get("egfr"):
        return replace(use, detail="Lacks eGFR or creatinine results, by which its outcome is defined.")
    try:
        horizons = longest_sample(records, study).study.horizons
    except Refused as refusal:
        why = str(refusal).removeprefix(f"Study '{name}' ")
        return replace(use, detail=why[0].upper() + why[1:])
    if held.patients < (least := LEAST_EVENTS + LEAST_EVENT_FREE):
        return replace(use, detail=f"Needs at least {least} patients, and these data have {held.patients}.")
    limits = absent_features(study, held)
    if horizons != study.horizons:
        limits.insert(0, f"Risks up to {horizons[-1].label}: too few years for {study.horizons[-1].label}.")
    if held.patients < _USUALLY_ENOUGH:
        limits.append(f"{held.patients} patients seldom give the {LEAST_EVENTS} events that training needs.")
    reach = f"Risks up to {horizons[-1].label}." if records.through else "From the table's diagnoses and outcome."
    return replace(use, support=Support.IN_PART if limits else Support.YES, detail=" ".join(limits) or reach)
