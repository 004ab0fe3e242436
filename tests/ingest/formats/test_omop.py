from datetime import date

import pandas as pd
import pytest

from ckd_core.errors import Refused
from ckd_core.ingest.formats import omop_vocabulary
from ckd_core.ingest.formats.omop_concepts import setting_of, shipped_concepts
from ckd_core.ingest.importing import import_files, propose
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.ingest.values.codes import sets_of
from ckd_core.records.dataset import Dataset
from ckd_core.terminology.code_sets import CODE_SETS, code_set
from ckd_core.terminology.labs import lab_of
from tests.ingest.conftest import Imported
from tests.ingest.extracts import Series
from tests.ingest.same_population import assert_same_cohort_and_risks, patients_with, record_tables

PERSON = "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth\n1,8532,1950,3,4\n2,8507,2020,,\n"
DEATH = "person_id,death_date,death_type_concept_id\n"
CONCEPT = "concept_id,concept_name,vocabulary_id,concept_code\n"


def coded(domain, *rows, extra=""):
    """Each row is a concept, a source concept, a source value and any extra cells, of patient 1 on one day."""
    dated = {"condition": "condition_start", "drug": "drug_exposure_start"}.get(domain, domain)
    header = f"person_id,{dated}_date,{domain}_concept_id,{domain}_source_concept_id,{domain}_source_value{extra}\n"
    return header + "".join(f"1,2020-02-01,{row}\n" for row in rows)


def terms(result):
    return sorted(result.events("kind, system, code"))


def test_the_billed_code_comes_first_unless_it_may_be_a_local_one(imported):
    rows = ("443597,0,N18.30", "443612,0,4019", "0,0,5856", "0,44831946,V420", "201826,77,K0511", "987654,0,Gout?")
    result = imported(PERSON, coded("condition", *rows), CONCEPT + "77,Not gingivitis,Read,K0511\n")
    assert [term[1:] for term in terms(result)] == [
        ("ICD10CM", "N1830"),
        ("ICD9CM", "5856"),
        ("ICD9CM", "V420"),
        ("LOCAL", "987654"),
        ("SNOMED", "431857002"),
        ("SNOMED", "44054006"),
    ]
    assert "local code in 1 row," in result.notes and not result.set_aside and "not used" not in result.notes


def test_a_code_counts_as_what_it_is_in_whichever_table(imported):
    rows = ("0,0,Z99.2,", "5,5,90960,", "4059356,0,,", "4019967,0,,No", "6,0,Likes cats,")
    result = imported(
        PERSON,
        coded("observation", *rows, extra=",value_as_string"),
        coded("procedure", "0,0,Z49.31", "0,0,39.95", "0,0,0TY00Z0"),
        coded("measurement", "7,7,82043"),
    )
    assert terms(result) == [
        ("diagnosis", "ICD10CM", "Z4931"),
        ("diagnosis", "ICD10CM", "Z992"),
        ("diagnosis", "SNOMED", "161665007"),
        ("procedure", "CPT", "82043"),
        ("procedure", "CPT", "90960"),
        ("procedure", "ICD10PCS", "0TY00Z0"),
        ("procedure", "ICD9PROC", "3995"),
    ]
    assert [row[-1] for row in result.set_aside] == [
        "An observation answered no",
        "An observation of no known condition or test",
    ]


def test_results_keep_their_bounds_and_units_without_the_concept_table(imported):
    rows = (
        "46236952,0,,4172704,60,720870,,",
        "3020564,0,,0,176.8,8749,mg/dL,2",
        "0,0,9318-7,0,,0,mg/g,<3",
        "3023103,0,,0,4.1,9557,,",
        "3005897,0,L100,0,1,0,,1+",
        "0,0,L101,0,,0,,Cloudy",
        "3017250,0,Creatinine,0,20,8840,,",
    )
    extra = ",operator_concept_id,value_as_number,unit_concept_id,unit_source_value,value_source_value"
    result = imported(PERSON, coded("measurement", *rows, extra=extra))
    assert result.query("SELECT measure, round(value, 1), bound FROM measurements ORDER BY 1") == [
        ("acr_mg_g", 3, -1),
        ("creatinine_mg_dl", 2, 0),
        ("dipstick", 2, 0),
        ("egfr", 60, 1),
        ("potassium", 4.1, 0),
    ]
    assert set(result.events("kind")) == {("lab",)}


def test_eras_stand_in_only_where_there_are_no_exposures(imported):
    eras = "person_id,drug_concept_id,drug_era_start_date,drug_era_end_date\n1,1308216,2020-01-01,2020-01-30\n"
    assert imported(PERSON, eras, coded("drug")).events("name, value") == [("lisinopril", 30)]
    exposures = coded("drug", "9,0,00093721401,90", extra=",days_supply")
    result = imported(PERSON, eras, exposures, "ndc,ingredient\n00093721401,metformin\n")
    assert result.events("name, value") == [("metformin", 90)]


def test_visits_have_their_setting_and_cost(imported):
    result = imported(
        PERSON,
        "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,provider_id\n"
        "1,1,262,2020-01-01,2020-01-05,8.0\n2,1,9202,2020-02-01,2020-02-01,8.0\n3,1,9202,2020-03-01,2020-03-01,\n",
        "provider_id,provider_name,specialty_concept_id\n8,Provider 8,38004479\n",
        "cost_event_id,cost_domain_id,total_charge,total_paid\n1,Visit,900,500\n1,Visit,20,\n2,Device,5,5\n",
    )
    assert result.events("setting, cost") == [("inpatient", 520), ("nephrology", None), ("outpatient", None)]
    assert result.set_aside == [(4, "", "2", "The cost of no visit, procedure or drug in these files")]


def test_a_year_of_birth_loses_no_infant_record_and_a_death_makes_no_patient(imported):
    result = imported(
        PERSON + "3,0,1960,,\n", coded("condition", "0,0,Q61.4").replace("\n1,", "\n2,"), DEATH + "9,2021-01-01,0\n"
    )
    assert result.query("SELECT birth_date::TEXT, male FROM patients") == [
        ("1950-03-04", 0),
        ("2020-02-01", 1),
        ("1960-07-01", None),
    ]
    assert result.set_aside == [(2, "", "9", "No patient has this id")]


def test_only_an_update_may_lack_the_person_table(imported, saved, tmp_path_factory):
    later = (DEATH + "1,2021-01-01,0\n", coded("condition", "193782,0,"))
    with pytest.raises(Refused, match="person is missing"):
        imported(*later)
    first, folder = imported(PERSON, coded("condition", "443612,0,")), tmp_path_factory.mktemp("update")
    report = import_files(saved(*later), NO_ANSWERS, folder, earlier=first.dataset)
    result = Imported(Dataset(folder), report)
    assert result.query("SELECT death_date FROM patients") == [(date(2021, 1, 1),), (None,)]
    assert len(terms(result)) == 2 and not result.set_aside


@pytest.mark.full
def test_the_mimic_demo_has_its_published_counts(shared, imported):
    folder = shared("data/mimic-iv-demo-omop")
    assert not propose([folder]).questions
    result = imported(folder)
    assert (result.report.patients, patients_with(result, "ckd"), patients_with(result, "esrd")) == (100, 26, 4)
    native = pd.read_csv(shared("data/mimic-iv-demo/hosp/diagnoses_icd.csv.gz"), dtype=str)
    found = result.query("SELECT DISTINCT system, code FROM events WHERE kind = 'diagnosis' AND system LIKE 'ICD%'")
    assert set(found) <= set(zip("ICD" + native["icd_version"] + "CM", native["icd_code"].str.strip(), strict=True))


@pytest.mark.full
def test_synthea_imports_as_it_is(shared, imported):
    result = imported(shared("data/synthea-omop"))
    assert result.report.patients == 28 and patients_with(result, "ckd-stage-1") == 1
    # Of the 241 creatinine rows, one repeats another's patient, visit, day and value.
    assert result.query("SELECT count(*) FROM events WHERE code IN ('2160-0', '38483-4')") == [(240,)]
    assert any(code_set("statin").contains(*term) for term in result.events("kind, system, code, coalesce(name, '')"))


def write_omop(tables, folder, by_concept):
    concepts = {}

    def codes(domain, table, systems):
        if not by_concept:
            return {f"{domain}_concept_id": 0, f"{domain}_source_value": table["code"]}
        names = table["name"] if "name" in table else [""] * len(table)
        keys = zip(pd.Series(systems, table.index).replace("CPT", "CPT4"), table["code"], names, strict=True)
        return {f"{domain}_concept_id": [concepts.setdefault(key, 10**9 + len(concepts)) for key in keys]}

    def save(name, table, **columns):
        pd.DataFrame({"person_id": table["patient_id"], **columns}).to_csv(folder / f"{name}.csv", index=False)

    people, visits, spans, drugs, labs = (
        tables[n] for n in ("patients", "encounters", "enrollment", "medications", "labs")
    )
    born = pd.to_datetime(people["birth_date"]).dt
    sexes = people["sex"].map({"M": 8507, "F": 8532})
    birth = {"year_of_birth": born.year, "month_of_birth": born.month, "day_of_birth": born.day}
    save("person", people, gender_concept_id=sexes, race_source_value=people["race"], **birth)
    dead = people.dropna(subset="death_date")
    save("death", dead, death_date=dead["death_date"])
    save("observation_period", spans, **{f"observation_period_{end}": spans[end] for end in ("start_date", "end_date")})
    ids = dict(zip(visits["encounter_id"], range(1, len(visits) + 1), strict=True))
    save(
        "visit_occurrence",
        visits,
        visit_occurrence_id=visits["encounter_id"].map(ids),
        visit_concept_id=visits["type"].map({"inpatient": 9201, "emergency": 9203}).fillna(9202),
        visit_start_date=visits["date"],
        visit_end_date=visits["end_date"],
        provider_id=(visits["type"] == "nephrology").astype(int),
    )
    (folder / "provider.csv").write_text("provider_id,provider_name,specialty_concept_id\n1,Provider 1,38004479\n")
    for name, domain, dated in (("diagnoses", "condition", "start_date"), ("procedures", "procedure", "date")):
        table = tables[name]
        columns = {f"{domain}_{dated}": table["date"], **codes(domain, table, table["system"])}
        save(f"{domain}_occurrence", table, visit_occurrence_id=table["encounter_id"].map(ids), **columns)
    columns = {"drug_exposure_start_date": drugs["date"], **codes("drug", drugs, drugs["system"])}
    save("drug_exposure", drugs, days_supply=drugs["days_supply"], **columns)
    columns = {"measurement_date": labs["date"], **codes("measurement", labs, "LOINC")}
    save("measurement", labs, value_as_number=labs["value"], unit_source_value=labs["unit"], **columns)
    if by_concept:
        listed = pd.DataFrame(list(concepts), columns=["vocabulary_id", "concept_code", "concept_name"])
        listed.assign(concept_id=concepts.values()).to_csv(folder / "concept.csv", index=False)


@pytest.mark.full
@pytest.mark.parametrize("by_concept", [False, True])
def test_a_population_gives_the_cohort_and_risks_of_its_record_tables(tmp_path, tmp_path_factory, by_concept):
    write_omop(record_tables(tmp_path_factory), tmp_path, by_concept)
    assert_same_cohort_and_risks(tmp_path_factory, [tmp_path], f"omop-{int(by_concept)}")


ANCESTOR = "ancestor_concept_id,descendant_concept_id,min_levels_of_separation,max_levels_of_separation\n"
VISITS = "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n"


def sets_found(result):
    stored = result.events("kind, system, code, coalesce(name, '')")
    return {name for name, each in CODE_SETS.items() if any(each.contains(*term) for term in stored)}


def test_every_shipped_concept_is_read_as_something():
    for each in shipped_concepts().values():
        if each.vocabulary == "LOINC":
            assert lab_of("LOINC", each.code), each
        elif each.vocabulary == "Visit":
            assert setting_of(each.name), each
        elif each.vocabulary == "RxNorm":
            assert sets_of("medication", "", "", each.name), each
        elif each.system:
            assert sets_of("diagnosis", each.system, each.code), each


@pytest.mark.parametrize(
    ("concept", "has", "lacks"),
    [
        (42539502, "transplant", "dialysis"),
        (44784621, "ckd-related", "heart-failure"),
        (44782728, "heart-failure", "esrd"),
        (201820, "diabetes", "type-1-diabetes"),
        (43531577, "ckd-stage-4", "esrd"),
        (45581097, "dialysis-dependence", "transplant"),
        (44831947, "dialysis-dependence", "transplant"),
    ],
)
def test_shipped_conditions_mean_what_their_concepts_do(imported, concept, has, lacks):
    assert sets_found(imported(PERSON, coded("condition", f"{concept},0,"))) & {has, lacks} == {has}


def test_etanercept_is_not_read_as_a_drug_for_gout(imported):
    assert sets_found(imported(PERSON, coded("drug", "1151789,0,", "1167322,0,"))) >= {"urate-lowering"}
    assert not sets_found(imported(PERSON, coded("drug", "1151789,0,")))


def test_athenas_own_file_of_ancestors_is_read(imported, tmp_path):
    folder = tmp_path / "cdm"
    folder.mkdir()
    (folder / "PERSON.csv").write_text(PERSON)
    (folder / "OBSERVATION.csv").write_text(coded("observation", "13,0,"))
    (folder / "CONCEPT_ANCESTOR.csv").write_text((ANCESTOR + "4019967,13,1,1\n").replace(",", "\t"))
    assert "dialysis" in sets_found(imported(folder))


def test_of_a_pair_of_egfrs_the_one_adjusted_for_race_is_not_used(imported):
    rows = coded("measurement", "3053283,0,,20,720870", extra=",value_as_number,unit_concept_id")
    result = imported(PERSON, rows + "1,2020-02-01,3049187,0,,28,720870\n")
    assert result.query("SELECT value FROM measurements") == [(28,)]


def test_the_concept_table_loses_nothing_that_is_found_without_it(imported):
    files = (
        PERSON,
        coded("condition", "4193704,0,", "439696,0,"),
        coded("observation", "444044,0,"),
        coded("drug", "1308216,0,"),
        coded("measurement", "3016723,0,,1.1,8840", extra=",value_as_number,unit_concept_id"),
        VISITS + "1,1,581385,2020-02-01,2020-02-02\n",
    )
    concepts = [f"{own},A finer concept,SNOMED,99999{at}00{at}" for at, own in enumerate((4193704, 439696, 444044))]
    concepts += ["1308216,,RxNorm,29046", "3016723,Kreatinin,LOINC,0000-0", "581385,Observation Room,Visit,X"]
    without, with_table = imported(*files), imported(*files, CONCEPT + "\n".join(concepts))
    assert sets_found(with_table) == sets_found(without) >= {"type-2-diabetes", "heart-failure", "aki", "ace-inhibitor"}
    measured = "SELECT measure, value, inpatient FROM measurements WHERE source = 'measured'"
    assert with_table.query(measured) == without.query(measured) == [("creatinine_mg_dl", 1.1, True)]


@pytest.mark.parametrize("has_concepts", [True, False])
def test_a_concept_counts_as_its_listed_ancestors(imported, has_concepts):
    pairs = [(443612, 11), (46271022, 11), (201826, 11), (11, 11), (4322471, 12), (4019967, 13), (9201, 15)]
    pairs += [(1308216, 14), (974166, 14), (3016723, 16)]
    concepts = "11,Finer,SNOMED,999991001\n12,Finer,SNOMED,999992001\n14,Duo 10 MG,RxNorm Extension,OMOP1\n"
    result = imported(
        PERSON,
        coded("condition", "11,0,"),
        coded("procedure", "12,0,"),
        coded("observation", "13,0,"),
        coded("drug", "14,0,"),
        coded("measurement", "16,0,,2,8840", extra=",value_as_number,unit_concept_id"),
        VISITS + "1,1,15,2020-03-01,2020-03-02\n",
        ANCESTOR + "".join(f"{above},{below},1,1\n" for above, below in pairs),
        *[CONCEPT + concepts] * has_concepts,
    )
    assert sets_found(result) >= {
        "ckd-stage-4",
        "type-2-diabetes",
        "transplant",
        "dialysis",
        "ace-inhibitor",
        "thiazide",
    }
    codes = [code for (code,) in result.events("code")]
    assert "INPATIENT" in codes and "709044004" not in codes and not result.query("FROM measurements")
    assert not result.set_aside and "not used" not in result.notes


def test_an_ingredient_does_not_make_a_gel_a_tablet_nor_an_ancestor_a_billed_code_worse(imported):
    result = imported(
        PERSON,
        coded("drug", "14,0,"),
        coded("condition", "11,0,I12.0"),
        CONCEPT + "14,Rub 0.05 MG/MG Topical Gel,RxNorm,999\n",
        ANCESTOR + "1177480,14,1,1\n193782,11,1,1\n",
    )
    assert not sets_found(result) & {"nsaid", "esrd"}


def test_ancestors_make_neither_gestational_diabetes_lasting_nor_acute_failure_unspecified(imported):
    pairs = "201820,4024659,1,1\n201820,11,2,2\n4024659,11,1,1\n192359,197320,1,1\n"
    result = imported(PERSON, coded("condition", "4024659,0,", "11,0,", "197320,0,"), ANCESTOR + pairs)
    assert sets_found(result) & {"diabetes", "aki", "unspecified-kidney-failure"} == {"aki"}


def test_of_a_whole_vocabulary_only_what_is_in_use_is_kept_for_later_extracts(tmp_path, monkeypatch):
    monkeypatch.setattr(omop_vocabulary, "MOST_KEPT_ROWS", 1)
    first = {
        "person": PERSON,
        "condition": coded("condition", "11,0,"),
        "concept": CONCEPT + "11,Finer,SNOMED,999991001\n21,Stage 5,SNOMED,433146000\n12,Unused,SNOMED,999992001\n",
        "concept_ancestor": ANCESTOR + "21,11,1,1\n21,12,1,1\n",
    }
    series = Series(tmp_path)
    staged = series.take(first).dataset.folder / "staged"
    assert sorted(pd.read_parquet(staged / "reader_given_concepts")["concept_id"]) == [11, 21]
    assert len(pd.read_parquet(staged / "reader_ancestors")) == 1
    later = series.take({"condition": coded("condition", "11,0,").replace("2020-02", "2021-02")})
    assert later.query("SELECT count(*) FROM events WHERE code = '433146000'") == [(2,)]


def test_the_shared_cases(shared, imported):
    def by_patient(name):
        result = imported(shared(f"cases/standards/omop-{name}"))
        stored = result.query("SELECT patient_id, system, code FROM events WHERE kind = 'diagnosis'")
        return result, {(whose, each) for whose, *term in stored for each in sets_of("diagnosis", *term)}

    assert by_patient("with-concept")[1] >= by_patient("without-concept")[1] > set()
    result, found = by_patient("shipped-ids")
    assert {("2", "transplant"), ("4", "diabetes")} <= found and ("3", "heart-failure") not in found
    assert result.query("SELECT inpatient FROM measurements WHERE value = 9") == [(True,)]
