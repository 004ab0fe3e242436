"""The state of every patient of a dataset, dead or alive: one row each, in the dataset's order.

A column is present only if the data could show it. `NAME_days` counts back from the patient's `index_date`, and is
infinite for what never happened.
"""

from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from ckd_core.care.rules import CODED, DRUGS, RESULTS
from ckd_core.care.state import on_record
from ckd_core.care.state.course import NO_DAY, earlier_results, egfr_course
from ckd_core.care.state.on_record import Columns
from ckd_core.care.state.unsettled import OFF_DIALYSIS_EGFR, at_a_dialysis_unit, egfr_between, last_injuries
from ckd_core.clinical.egfr import ADULT_AGE, EgfrEquations
from ckd_core.clinical.results import numbers
from ckd_core.cohorts.cohort import batches
from ckd_core.cohorts.conditions import SUSTAINED_DAYS, failure_days, onset
from ckd_core.cohorts.risk_factors import black, table_with_risk_factors
from ckd_core.cohorts.snapshot import ages, dates_of
from ckd_core.cohorts.source import Source, day_number
from ckd_core.cohorts.tallies import cohort_loaded, load_cohort
from ckd_core.records.baseline import VARIABLES
from ckd_core.records.events import Kind
from ckd_core.records.identity import real_ids
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray

_WHO = ("patient_id", "name", "provider", "clinic")
_FROM_A_TABLE = (
    *(
        *_WHO,
        *VARIABLES,
        *CODED,
        *DRUGS,
        "black",
        "urine_blood",
        "ras_combined",
        "on_krt",
        "dialysis",
        "under_nephrology",
        "unusable_reason",
    ),
    *("egfr_source", "egfr_typed", "acr_source", "acr_unit", "acr_typed", "creatinine_unit"),
)
SAME_SAMPLE_DAYS = 7
# Dialysis soon after a transplant is for a graft that is slow to start.
_SLOW_GRAFT_DAYS = 30


def state_of_records(source: Source, day: date, equations: EgfrEquations, until: date | None = None) -> pa.Table:
    """Every patient's state on `day` or, where patients have their own calendars, on each one's last contact.

    A patient with a later result, up to `until`, is taken as of that result. Its date may be mistyped, so it does not
    move anyone else's day.
    """
    facts = facts_of(source, np.arange(source.contents.patients), day, equations, until)
    columns = dict(zip(facts.column_names, facts.columns, strict=True))
    del facts
    # A column at a time, so that the whole is never held twice.
    return with_names(source, {name: columns.pop(name).combine_chunks() for name in list(columns)})


def facts_of(source: Source, people: IntArray, day: date, equations: EgfrEquations, until: date | None) -> pa.Table:
    """The state of these people, without their ids or names, worked out in batches."""
    today = np.full(source.contents.patients, float(day_number(day)))
    if source.contents.own_calendars:
        today = np.where(np.isnan(source.last_days), today, source.last_days)
    elif until:
        late = f"day > {day_number(day)} AND day <= {day_number(until)}"
        today = np.fmax(
            today, source.by_person(f"SELECT person, max(day) AS value FROM results WHERE {late} GROUP BY 1")
        )
    races, parts = source.patient_columns(["race"]), []
    for batch in (people[rows] for rows in batches(len(people))):
        state = state_on_days(source, batch, today[batch], equations, black(races.take(batch).to_pandas()))
        parts.append(pa.Table.from_pandas(state, preserve_index=False, nthreads=1).replace_schema_metadata())
    return pa.concat_tables(parts, promote_options="default")


def with_names(source: Source, facts: dict[str, pa.Array]) -> pa.Table:
    """Add ids and names to the facts. If nobody has a kidney-clinic visit, visits are taken to be unrecorded."""
    who, count = source.patient_columns(_WHO), source.contents.patients
    named = {name: who[name] for name in _WHO if who[name].null_count < count or name == "patient_id"}
    known = {"real_id": np.ones(count, dtype=bool), "died": source.lives["died"].notna().to_numpy()}
    state = pa.table(named | known | facts)
    return state if np.isfinite(facts["nephrology_days"]).any() else state.drop_columns("nephrology_days")


def state_on_days(
    source: Source, people: IntArray, today: FloatArray, equations: EgfrEquations, races: Columns | None = None
) -> pd.DataFrame:
    """A row for each person and day, from no record after that day. A person may have several, in order of day.

    Without `races`, it lacks what no measure of quality reads: decline, the start of drugs, and risk factors.
    """
    held, count, in_full = source.contents, len(people), races is not None
    born, male = (source.lives[name].to_numpy()[people] for name in ("born", "male"))
    failure_day = failure_days(source, people, today)
    with cohort_loaded(source, people, today):
        parts = [
            {"male": male, "index_date": dates_of(today), "age": ages(born, today), "dated": np.ones(count, bool)},
            _named_as_in_a_table(on_record.newest_results(source, people, today, in_full)),
            on_record.contacts(source, count),
            {} if races is None else on_record.risk_factors(source, count, races),
        ]
        if any(held.kinds.get(kind) for kind in (Kind.DIAGNOSIS, Kind.PROCEDURE)):
            parts.append(on_record.codes(source, count))
        if held.kinds.get(Kind.MEDICATION):
            parts.append(on_record.drugs(source, count, in_full))
        state = pd.DataFrame(on_record.joined(*parts), copy=False)
        by_cystatin = np.isnan(numbers(state, "egfr"))
        age_at = {name: _age_at(born, today - numbers(state, f"{name}_days")) for name in ("egfr", "cystatin")}
        state = _with(state, _best_egfr(state, equations, age_at))
        state = _with(state, _replacement(source, state, people, today, failure_day))
        state = _with(state, _injuries(source, state, people, today))
        state = _with(state, _by_results(source, state, people, today, ("acr", "potassium"), earlier_results))
        return _with(state, _course(source, _courses(state, people, today, by_cystatin), state, equations, in_full))


def _with(state: pd.DataFrame, columns: Columns | pd.DataFrame) -> pd.DataFrame:
    """Add columns to the state. Unlike `assign` and `join`, this copies none."""
    return pd.DataFrame(dict(state.items()) | dict(columns.items()), copy=False)


def _age_at(born: FloatArray, days: FloatArray) -> FloatArray:
    age, known = np.full(len(days), np.nan), ~np.isnan(days)
    age[known] = ages(born[known], days[known])
    return age


def _once_each(rows: pd.DataFrame, wanted: BoolArray, find: Callable[[IntArray], pd.DataFrame]) -> pd.DataFrame:
    """Ask `find` about only the first of each run of equal rows. It answers by position among those asked about."""
    values = rows.to_numpy()
    first = wanted & np.append(True, (values[1:] != values[:-1]).any(axis=1))[: len(rows)]
    return find(np.flatnonzero(first)).reindex(np.where(wanted, np.cumsum(first) - 1, -1)).reset_index(drop=True)


def _by_results(
    source: Source,
    state: pd.DataFrame,
    people: IntArray,
    today: FloatArray,
    results: tuple[str, ...],
    find: Callable[[Source], pd.DataFrame],
) -> pd.DataFrame:
    """Run `find` again for a person only when one of these results is new. This overwrites the table `cohort`."""
    days = pd.DataFrame({name: today - numbers(state, f"{name}_days") for name in results})

    def found(rows: IntArray) -> pd.DataFrame:
        load_cohort(source, people[rows], today[rows])
        return find(source)

    return _once_each(days.fillna(NO_DAY).assign(person=people), days.notna().any(axis=1).to_numpy(), found)


def state_of_table(source: Source, day: date | None, equations: EgfrEquations) -> pd.DataFrame:
    """The state from a table with one row a patient. One with outcomes has no `day`, and is taken as at baseline."""
    table = table_with_risk_factors(source.dataset)
    state = state_of_rows(table, day, equations).assign(real_id=real_ids(source.dataset))
    if source.contents.diagnoses:
        load_cohort(source, np.arange(len(table)), np.zeros(len(table)))
        coded = on_record.codes(source, len(table))
        state = state.assign(**{name: coded[name] | (numbers(state, name) == 1) for name in CODED})
        dialysed = coded["dialysed"] & ~coded["aki"] & ~coded["transplant"]
        state["dialysis"] = dialysed | (numbers(state, "dialysis") == 1)
        state["on_krt"] = (numbers(state, "on_krt") == 1) | state["dialysis"] | coded["transplant"]
    if "drug_list" in table:
        listed = on_record.listed_drugs(table["drug_list"])
        state["unread_drug"] = listed.pop("unread_drug")
        state = state.assign(**{name: taken | (numbers(state, name) == 1) for name, taken in listed.items()})
    if "dialysis" in table and "transplant" in table:
        state["transplant"] = (numbers(state, "transplant") == 1) & (numbers(state, "dialysis") != 1)
    return state


def state_of_rows(table: pd.DataFrame, day: date | None, equations: EgfrEquations) -> pd.DataFrame:
    """The state from columns of `records.baseline` and flags of `CODED` and `DRUGS`. An undated result is current."""
    state = table.filter(dict.fromkeys(_FROM_A_TABLE))
    days = {}
    for name, result in RESULTS.items():
        taken = pd.to_datetime(table.get(f"{name}_date", pd.Series(pd.NaT, table.index)))
        if result.column in table:
            days[f"{name}_days"] = (pd.Timestamp(day or pd.NaT) - taken).dt.days.clip(lower=0)
    state = state.assign(**days, index_date=pd.Timestamp(day or pd.NaT), died=numbers(table, "death") == 1, dated=False)
    age = numbers(state, "age")
    state = state.assign(**_best_egfr(state, equations, {"egfr": age, "cystatin": age}))
    for name in ("egfr", "acr"):
        untested = np.isnan(numbers(state, RESULTS[name].column)) | _texts(state, f"{name}_source").isin(["dipstick"])
        state[f"{name}_tested_days"] = np.where(untested, np.inf, np.nan_to_num(numbers(state, f"{name}_days")))
    return state


def _texts(state: pd.DataFrame, column: str) -> pd.Series:
    return state[column] if column in state else pd.Series(None, state.index, object)


def _named_as_in_a_table(results: Columns) -> Columns:
    for name in ("egfr", "acr", "potassium"):
        if (bound := results.pop(f"{name}_bound", None)) is not None:
            results[f"{name}_typed"] = np.array([None, ">", "<"])[np.nan_to_num(bound).astype(int)]
    if "egfr_source" in results:
        results["egfr_source"][results["egfr_source"] == "measured"] = "supplied"
        results["egfr_inpatient"] = results["egfr_inpatient"] == 1
    renamed = {"acr_given_unit": "acr_unit", "creatinine_given_unit": "creatinine_unit"}
    return {renamed.get(name, name): values for name, values in results.items()}


def _best_egfr(state: pd.DataFrame, equations: EgfrEquations, age_at: dict[str, FloatArray]) -> Columns:
    """The eGFR to go by: from creatinine and cystatin C together if taken in one week, else from the newer."""
    male, supplied = numbers(state, "male"), numbers(state, "egfr")
    creatinine, cystatin = numbers(state, "creatinine_mg_dl"), numbers(state, "cystatin_mg_l")
    egfr_days, creatinine_days, cystatin_days = (
        numbers(state, f"{each}_days") for each in ("egfr", "creatinine", "cystatin")
    )
    sources = _texts(state, "egfr_source").to_numpy(object)
    newer_by = np.nan_to_num(egfr_days - cystatin_days)
    one_sample = (np.abs(newer_by) <= SAME_SAMPLE_DAYS) & (np.nan_to_num(egfr_days - creatinine_days) == 0)
    both = equations.combined(creatinine_mg_dl=creatinine, cystatin_mg_l=cystatin, age=age_at["egfr"], male=male)
    alone = equations.cystatin(cystatin_mg_l=cystatin, age=age_at["cystatin"], male=male)
    usual = equations.creatinine(creatinine_mg_dl=creatinine, age=age_at["egfr"], male=male)
    combined = one_sample & ~np.isnan(both)
    by_cystatin = ~combined & ~np.isnan(alone) & (np.isnan(supplied) | (newer_by > SAME_SAMPLE_DAYS))
    egfr = np.select([combined, by_cystatin, sources == "creatinine"], [both, alone, usual], supplied)
    return {
        "egfr": egfr,
        "egfr_source": np.where(combined, "combined", np.where(by_cystatin, "cystatin", sources)),
        "egfr_days": np.where(by_cystatin, cystatin_days, egfr_days).astype(np.float32),
        "egfr_typed": _texts(state, "egfr_typed").astype(object).mask(combined | by_cystatin, None).to_numpy(),
        # A change is judged between results of one kind.
        "egfr_in_series": np.where(np.isnan(supplied), alone, np.where(sources == "creatinine", usual, supplied)),
        "egfr_in_series_days": np.where(np.isnan(supplied), cystatin_days, egfr_days).astype(np.float32),
        "egfr_by_creatinine": usual.astype(np.float32),
        "child": numbers(state, "age") < ADULT_AGE,
    }


def _replacement(
    source: Source, state: pd.DataFrame, people: IntArray, today: FloatArray, failure_day: FloatArray
) -> Columns:
    """Who is on dialysis or has a transplant. A diagnosis of kidney failure alone sets only `on_krt`.

    `dialysis_doubted` marks dialysis that may have ended, where only a low eGFR suggests that it goes on. Such a
    patient must still get the actions that they would get with a better eGFR.
    """
    failed, probable = failure_day <= today, state.index.isin(at_a_dialysis_unit(source))
    grafted, dialysed_days = numbers(state, "transplant") == 1, numbers(state, "dialysed_days")
    since_graft = dialysed_days < numbers(state, "transplant_first_days") - _SLOW_GRAFT_DAYS
    since_graft &= grafted
    tested_since = numbers(state, "egfr_days") < dialysed_days
    earlier = egfr_between(source, since_graft & tested_since, dialysed_days, numbers(state, "egfr_days"))
    working = tested_since & (np.where(np.isnan(earlier), numbers(state, "egfr"), earlier) >= OFF_DIALYSIS_EGFR)
    dialysis = probable | (failed & np.isfinite(dialysed_days) & (~grafted | (since_graft & ~working)))
    for_an_injury = (numbers(state, "aki_first_days") >= dialysed_days) & (
        numbers(state, "aki_days") <= dialysed_days + SUSTAINED_DAYS
    )
    for_an_injury &= dialysis & (numbers(state, "outpatient_egfr_days") < dialysed_days)
    if for_an_injury.any():
        for_an_injury &= ~(onset(source, ["esrd"])[people] <= today)
    may_have_ended = np.where(grafted, tested_since & np.isnan(earlier), for_an_injury)
    # Kidney failure dates from the record that confirms it, which comes up to 90 days after dialysis began.
    began_from = np.select([probable, failed], [NO_DAY, failure_day - SUSTAINED_DAYS], np.nan)
    return {
        **on_record.replacement_start(source, began_from),
        "on_krt": failed | probable,
        "dialysis": dialysis,
        "dialysis_doubted": dialysis & ~probable & may_have_ended,
        "dialysis_uncoded": probable & ~failed,
        "transplant": grafted & ~dialysis,
    }


def _injuries(source: Source, state: pd.DataFrame, people: IntArray, today: FloatArray) -> pd.DataFrame:
    found = _by_results(source, state, people, today, ("creatinine",), lambda each: last_injuries(each).astype(float))
    found[state["dialysis"] & ~state["dialysis_doubted"]] = np.nan
    return pd.DataFrame(
        {
            "injury_open": found["open"] == 1,
            "injury_rising": found["rising"] == 1,
            "injury_stage": found["stage"].fillna(0).astype(np.float32),
            "injury_peak_stage": found["peak_stage"].fillna(0).astype(np.float32),
            "injury_baseline_umol_l": found["baseline"],
            "injury_first_days": (today - found["first_day"]).fillna(np.inf).astype(np.float32),
            "injury_days": (today - found["last_day"]).fillna(np.inf).astype(np.float32),
        }
    )


def _courses(state: pd.DataFrame, people: IntArray, today: FloatArray, by_cystatin: BoolArray) -> pd.DataFrame:
    def day_of(column: str, among: object = True) -> np.ndarray:
        days = today - numbers(state, column)
        return np.where(np.isfinite(days) & among, days, NO_DAY).astype(np.int32)

    passed = ~state["injury_open"].to_numpy()
    courses = {
        "person": people.astype(np.int32),
        "newest_day": day_of("egfr_in_series_days"),
        "by_cystatin": by_cystatin,
        "visit_day": day_of("nephrology_days"),
        "injury_from": day_of("injury_first_days", passed),
        "injury_to": day_of("injury_days", passed),
        "graft_day": day_of("transplant_first_days", state["transplant"].to_numpy()),
    }
    return pd.DataFrame(courses)


def _course(
    source: Source, courses: pd.DataFrame, state: pd.DataFrame, equations: EgfrEquations, with_decline: bool
) -> pd.DataFrame:
    def of_rows(rows: IntArray) -> pd.DataFrame:
        source.load("courses", courses.iloc[rows].assign(place=np.arange(len(rows), dtype=np.int32)))
        return egfr_course(source, equations, with_decline)

    found = _once_each(courses.astype(np.int32), courses["newest_day"].to_numpy() > NO_DAY, of_rows)
    return found.assign(
        egfr_low_for=found["egfr_low_for"].fillna(0).astype(np.float32),
        egfr_gap=found["egfr_gap"].fillna(np.inf).astype(np.float32),
        egfr_at_visit=found["egfr_at_visit"].where(np.isfinite(numbers(state, "nephrology_days"))),
    )
