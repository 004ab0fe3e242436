import json
from collections import defaultdict
from datetime import date

import pytest

from ckd_core.errors import Refused
from ckd_core.ingest.formats.fhir import streaming
from ckd_core.ingest.report import read_set_aside
from ckd_core.terminology.code_sets import code_set
from tests.ingest.fhir_writer import concept, resources_of
from tests.ingest.same_population import assert_same_cohort_and_risks, record_tables

PATIENT = {"resourceType": "Patient", "id": "p", "birthDate": "1950-02-03", "gender": "female"}
DAY = "2020-03-04"
LISINOPRIL = concept("RXNORM", "314076", "lisinopril 10 MG Oral Tablet")


def to(reference):
    return {"reference": reference}


def record(kind, **fields):
    return {"resourceType": kind, "subject": to("Patient/p")} | fields


def condition(code, **fields):
    return record("Condition", code=concept("ICD10CM", code), **{"recordedDate": DAY} | fields)


def encounter(id, start, end, setting="AMB", **fields):
    return record("Encounter", id=id, period={"start": start, "end": end}, **{"class": {"code": setting}}, **fields)


def ndjson(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def bundle(*resources):
    listed = [each if {"resource", "request"} & set(each) else {"resource": each} for each in resources]
    return {"entry": listed, "resourceType": "Bundle", "type": "collection"}


def patients_with(result, name):
    found = result.query("SELECT DISTINCT patient_id, system, code FROM events WHERE kind = 'diagnosis'")
    return len({patient for patient, *term in found if code_set(name).contains("diagnosis", *term)})


def test_references_of_every_form_are_followed_across_files(imported):
    mrn = {"system": "urn:mrn", "value": "7"}
    people = bundle(
        {"fullUrl": "https://one.example/fhir/Patient/p", "resource": PATIENT | {"identifier": [mrn]}},
        {"fullUrl": "urn:uuid:q", "resource": {"resourceType": "Patient", "managingOrganization": to("urn:uuid:o")}},
        bundle({"fullUrl": "urn:uuid:o", "resource": {"resourceType": "Organization", "id": "1", "name": "Clinic A"}}),
    )
    subjects = [
        to("Patient/p"),
        to("Patient/p/_history/2"),
        to("https://one.example/fhir/Patient/p"),
        to("Patient?identifier=urn:mrn%7C7"),
        {"identifier": mrn},
        to("urn:uuid:q"),
        to("https://two.example/fhir/Patient/p"),
        to("Group/p"),
    ]
    conditions = [condition(f"E11.{at}", subject=subject) for at, subject in enumerate(subjects)]
    result = imported(ndjson(*conditions), json.dumps(people, indent=2))
    assert result.events("patient_id, source_row") == [*[("p", line) for line in range(1, 6)], ("q", 6)]
    assert [(line, why) for line, _, _, why in result.set_aside] == [(n, "No patient has this id") for n in (7, 8)]
    assert result.query("SELECT clinic FROM patients") == [(None,), ("Clinic A",)]


def test_what_did_not_happen_is_listed_with_its_place_and_reason(imported):
    void = [
        (condition("N18.6", verificationStatus=concept(None, "refuted")), "Marked refuted"),
        (condition("N18.5", verificationStatus=concept(None, "entered-in-error")), "Marked entered-in-error"),
        (record("Procedure", status="not-done"), "Marked not-done"),
        (record("Encounter", status="cancelled"), "Marked cancelled"),
        (record("MedicationRequest", doNotPerform=True), "Marked doNotPerform"),
        (record("Observation", code=7, component="odd", valueQuantity=[[]]), "Has no result"),
        (condition("N18.4", id="old", meta={"versionId": "9"}), "Replaced by a later copy of the same resource"),
        (
            condition("N18.4", id="old", meta={"versionId": "10"}, verificationStatus=concept(None, "refuted")),
            "Marked refuted",
        ),
        (condition("N18.2", id="gone"), "Deleted by another entry"),
        (
            record("MedicationRequest", authoredOn=DAY, medicationReference=to("Medication/absent")),
            "The files do not name the Medication that it refers to",
        ),
        (record("Condition", recordedDate=DAY), "Has no code or name"),
        (condition("I10", recordedDate=None), "Has no date"),
    ]
    others = [record("Immunization"), {"request": {"method": "DELETE", "url": "Condition/gone"}}]
    whole = bundle(*(resource for resource, _ in void), *others)
    result = imported(ndjson(PATIENT, condition("N18.30")), json.dumps(whole), '{"transactionTime": "2020"}')
    assert result.events("code") == [("N1830",)]
    listed = read_set_aside(result.dataset)[["file", "line", "reason"]].to_numpy().tolist()
    assert listed == [["file2.csv", number, why] for number, (_, why) in enumerate(void, start=1)] + [
        ["file2.csv", len(void) + 2, "Deletes a resource"]
    ]
    assert "Immunization (1)" in result.notes
    assert "not FHIR: file3.csv" in result.notes


def test_dates_are_the_day_written_or_the_encounters(imported):
    links = [{"condition": to("Condition/listed"), "rank": 1}]
    both = {"coding": concept("SNOMED", "44054006")["coding"] + concept("ICD10CM", "E11.9")["coding"]}
    result = imported(
        ndjson(
            PATIENT | {"birthDate": "1950", "deceasedBoolean": True},
            encounter("stay", "2020-01-01T23:30:00-08:00", "2020-01-09T00:10:00+13:00", "IMP", diagnosis=links),
            encounter("visit", "2020-06-10", "2020-06-10", diagnosis=links),
            condition("I10", recordedDate=None, encounter=to("Encounter/stay")),
            condition("N18.4", recordedDate=None, id="listed"),
            condition("J45", recordedDate="2019-02"),
            condition("K21", recordedDate="2020"),
            condition("M10", recordedDate="2020-02-30"),
            record("Condition", code=both, onsetDateTime="2001-01-01", recordedDate="2020-03-04T23:59:00-11:00"),
        )
    )
    assert result.query("SELECT code, date::TEXT FROM events WHERE kind = 'diagnosis'") == [
        ("J45", "2019-02-28"),
        ("N184", "2020-01-09"),
        ("I10", "2020-01-09"),
        ("E119", "2020-03-04"),
        ("N184", "2020-06-10"),
        ("K21", "2020-06-10"),
    ]
    assert result.query("SELECT birth_date, death_date FROM patients") == [(date(1950, 7, 2), date(2020, 6, 10))]
    assert (8, "date", "2020-02-30", "Not a date") in result.set_aside


def test_results_come_from_components_comparators_texts_and_mimic_items(imported):
    def result_of(code, value, unit, system="LOINC", **more):
        return {"code": concept(system, code, "Creatinine"), "valueQuantity": {"value": value, "unit": unit, **more}}

    items = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-d-labitems"
    observations = [
        {"component": [result_of("8480-6", 140, "mm[Hg]"), result_of("8462-4", 90, "mm[Hg]")]},
        result_of("33914-3", 60, "mL/min/{1.73_m2}", comparator=">="),
        result_of("50912", 1.1, "mg/dL", items),
        result_of("51082", 9, "mg/dL", items),
        {"code": concept("LOINC", "9318-7"), "valueString": "<30 mg/g"},
    ]
    result = imported(ndjson(PATIENT, *(record("Observation", effectiveDateTime=DAY, **o) for o in observations)))
    assert result.query("SELECT value, bound FROM measurements ORDER BY 1") == [
        (1.1, 0),
        (30, -1),
        (60, 1),
        (90, 0),
        (140, 0),
    ]


def test_drugs_are_named_in_three_ways_and_ids_resolve_within_their_own_file_first(imported):
    def request(**fields):
        return record("MedicationRequest", authoredOn=DAY, **fields)

    def medication(code):
        return {"resourceType": "Medication", "id": "m", "code": code}

    supply = {"expectedSupplyDuration": {"value": 4, "code": "wk"}, "numberOfRepeatsAllowed": 2}
    first = ndjson(
        PATIENT,
        condition("I10", recordedDate="2020-03-13"),
        request(medicationCodeableConcept=LISINOPRIL, status="active"),
        request(medicationReference=to("#m"), contained=[medication({"text": "ibuprofen"})], dispenseRequest=supply),
        request(medicationReference=to("Medication/m")),
        medication({"text": "metformin"}),
    )
    result = imported(first, ndjson(medication({"text": "losartan"}), request(medicationReference=to("Medication/m"))))
    assert result.query("SELECT name, value FROM events WHERE kind = 'medication'") == [
        ("lisinopril 10 MG Oral Tablet", 10),
        ("ibuprofen", 84),
        ("metformin", None),
        ("losartan", None),
    ]


@pytest.mark.parametrize(("start", "spans"), [("2020-01-01", 1), ("2021-01-01", 0)])
def test_coverage_is_enrolment_only_where_it_spans_the_records(imported, start, spans):
    coverage = {"resourceType": "Coverage", "beneficiary": to("Patient/p"), "period": {"start": start}}
    result = imported(ndjson(PATIENT, condition("I10"), coverage))
    assert result.dataset.contents.kinds.get("enrollment", 0) == spans
    assert result.report.rows_set_aside == 1 - spans


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "dataset"}', "file1.csv is JSON, but not FHIR"),
        (ndjson(record("Immunization")), "no FHIR resource that can be read"),
        (ndjson(condition("I10")), "no Patient resource"),
        (ndjson(PATIENT, PATIENT, PATIENT)[:-9], "file1.csv, line 3: the JSON is broken or cut off"),
        (ndjson(PATIENT) + '{"id": "a"\n' + ndjson(PATIENT), "line 2: the JSON is broken"),
        ('{"entry": [\n{"resource": {}},\n{"resource": {}}', "line 3: the JSON is broken"),
        ('{"a":' * 65 + "1" + "}" * 65 + "\n", "limit of 64 levels"),
        ('{"a":' + "[" * 100_000, "limit of 64 levels"),
        (
            json.dumps(bundle(*({"fullUrl": f"https://{at}.example/Patient/p", "resource": PATIENT} for at in "ab"))),
            "two servers",
        ),
    ],
    ids=lambda value: value[:25],
)
def test_what_cannot_be_read_is_refused_with_the_cause(imported, content, message):
    with pytest.raises(Refused, match=message):
        imported(content)


def test_the_size_limit_is_on_a_resource_and_not_on_its_bundle(saved, monkeypatch):
    monkeypatch.setattr(streaming, "LARGEST_RESOURCE_MB", 1)
    many, one = saved(json.dumps(bundle(*[PATIENT] * 20_000)), ndjson(PATIENT, PATIENT | {"photo": "x" * 1_100_000}))
    assert sum(1 for _ in streaming.read_entries("many", many)) == 20_000
    with pytest.raises(Refused, match="one, line 2: one resource is over the limit of 1 MB"):
        list(streaming.read_entries("one", one))


@pytest.mark.parametrize("stretch", [1, 7, 50])
def test_entries_are_the_same_wherever_a_stretch_ends(saved, monkeypatch, stretch):
    monkeypatch.setattr(streaming, "_STRETCH", stretch)
    resources = [PATIENT | {"id": f'é"\n{n}', "active": True} for n in range(30)]
    whole = {"total": 1234567890} | bundle(*resources)
    for path in saved("\ufeff" + json.dumps(whole, indent=1), ndjson(*resources).replace("\n", "\r\n"), ndjson(whole)):
        assert [(each.number, each.resource) for each in streaming.read_entries("f", path)] == [
            *enumerate(resources, 1)
        ]


def test_a_sample_that_lacks_the_patients_shows_no_problem(proposed):
    proposal = proposed(ndjson(*[condition("I10")] * 1500, PATIENT))
    assert (proposal.problems, proposal.questions) == ((), ())
    assert ("Condition.code", "code") in [(column.header, column.role) for column in proposal.columns]


def test_the_mimic_demo_has_26_patients_with_ckd_and_4_with_esrd(shared, imported):
    result = imported(shared("data/mimic-iv-demo-fhir"))
    assert (result.report.patients, patients_with(result, "ckd"), patients_with(result, "esrd")) == (100, 26, 4)
    assert result.report.rows_read == 100 + 275 + 4506 + 722 + 17_552
    assert result.dataset.contents.diagnoses == 4506
    assert result.query("SELECT setting, count(*) FROM events WHERE kind = 'encounter' GROUP BY 1") == [
        ("inpatient", 275)
    ]


@pytest.mark.full
def test_syntheas_bundles_import_as_they_are(shared, imported):
    result = imported(shared("data/synthea-200/california/fhir"), shared("data/synthea-200/new_york/fhir"))
    # Fourteen have a Condition, and five more have CKD only as the reason for their visits.
    assert (result.report.patients, patients_with(result, "ckd")) == (40, 19)
    assert result.query("SELECT count(*) FROM events WHERE code IN ('2160-0', '38483-4')") == [(222,)]
    assert result.query("SELECT count(*) FROM events WHERE code = '33914-3'") == [(156,)]


@pytest.mark.full
def test_a_population_as_fhir_gives_the_cohort_and_risks_of_its_tables(tmp_path_factory, tmp_path, imported):
    by_type, by_patient = defaultdict(list), defaultdict(list)
    for patient, resource in resources_of(record_tables(tmp_path_factory)):
        by_type[resource["resourceType"]].append(resource)
        by_patient[patient].append(resource)
    (folder := tmp_path / "bulk").mkdir()
    for kind, resources in by_type.items():
        (folder / f"{kind}.ndjson").write_text(ndjson(*resources))
    assert_same_cohort_and_risks(tmp_path_factory, [folder], "fhir")

    few = list(by_patient.values())[:20]
    as_bundles = imported(*(json.dumps(bundle(*resources), indent=1) for resources in few))
    as_lines = imported(*(ndjson(*(r for each in few for r in each if r["resourceType"] == kind)) for kind in by_type))
    events = "SELECT * EXCLUDE (source_file, source_row) FROM events ORDER BY ALL"
    assert len(as_lines.query(events)) > 500
    assert as_bundles.query(events) == as_lines.query(events)


def test_the_reasons_for_a_visit_or_a_procedure_are_diagnoses(imported):
    reasons = [concept("ICD10CM", "N18.6"), {"text": "Follow-up"}]
    biopsy = {"code": concept("CPT", "50200"), "performedDateTime": "2020-03-01"}
    result = imported(
        ndjson(
            PATIENT,
            encounter("e", "2020-01-05", "2020-01-05", reasonCode=reasons, type=[{"text": "Haemodialysis"}]),
            record("Procedure", reasonCode=[concept("ICD10CM", "N04.9")], **biopsy),
        )
    )
    assert result.query("SELECT code, date, setting FROM events WHERE kind = 'diagnosis' ORDER BY date") == [
        ("N186", date(2020, 1, 5), "dialysis"),
        ("N049", date(2020, 3, 1), None),
    ]


@pytest.mark.parametrize(
    ("status", "end", "stored"),
    [
        ("completed", "2022-06-01", {("302497006", date(2022, 6, 1))}),
        ("completed", "2020-01-05", {("302497006", None)}),
        ("completed", "2019-01-05", {("302497006", None)}),
        ("completed", None, {("302497006", None)}),
        ("in-progress", None, {("302497006", None), ("105502003", None)}),
    ],
)
def test_a_period_of_dialysis_is_told_from_a_session(imported, status, end, stored):
    period = {"start": "2020-01-05", "end": end}
    dialysis = record("Procedure", status=status, code=concept("SNOMED", "302497006"), performedPeriod=period)
    assert set(imported(ndjson(PATIENT, dialysis)).events("code, end_date")) == stored
