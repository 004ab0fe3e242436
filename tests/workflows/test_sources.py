"""Datasets that come from a database."""

import json
import secrets
import socket
import traceback
import zipfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from sqlalchemy import make_url

from ckd_core import api
from ckd_core.access.actors import Role, owner
from ckd_core.access.datasets import find_dataset, open_dataset
from ckd_core.errors import Forbidden, Refused
from ckd_core.ingest.database import fetching
from ckd_core.ingest.database.connecting import FetchFailed
from ckd_core.ingest.database.fetching import FetchPlan, fetch
from ckd_core.ingest.database.source import PASSWORD_VARIABLE, DatabaseSource
from ckd_core.ingest.formats import omop as omop_layout
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.progress import silent
from ckd_core.workflows.data import holds, runs, sources
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.runs import RunEnd
from ckd_core.workflows.jobs import jobs
from ckd_core.workspace import settings
from tests.sources import Hospital, ago
from tests.team import with_roles

pytestmark = pytest.mark.filterwarnings("ignore:Rows or values set aside")
TABLES = ("patients", "labs", "medications")


@pytest.fixture
def sqlite(tmp_path):
    return Hospital(f"sqlite:///{tmp_path}/the 100% hospital.db".replace("%", "%25")).with_plain_tables()


@pytest.fixture
def postgresql(databases, monkeypatch):
    """Empty. Any password of the tests' server is where a site would put it."""
    hospital = Hospital(databases.new())
    url = make_url(hospital.url)
    if url.password:
        monkeypatch.setenv(PASSWORD_VARIABLE, url.password)
    hospital.url = url._replace(password=None).render_as_string()
    return hospital


@pytest.fixture(params=["sqlite", "postgresql"])
def hospital(request):
    found = request.getfixturevalue(request.param)
    return found if request.param == "sqlite" else found.with_plain_tables()


def newest(name="clinic"):
    return find_dataset(owner(), name)


def last_update():
    return sources.last_update(owner(), newest())


def records(name):
    with open_dataset(owner(), newest(name)).connect() as connection:
        return connection.sql("""
            SELECT patient_id, kind, date, code, name, value, stop_date FROM events ORDER BY ALL""").fetchall()


def fetched(source, folder, before=None, progress=silent):
    """What was seen, and each table's rows."""
    folder.mkdir()
    seen = fetch(FetchPlan(source.checked(), {}, before), folder, progress)
    return seen, {file.stem: pq.read_table(file).to_pandas() for file in folder.iterdir()}


def test_the_mimic_demo_gives_the_worklist_of_its_files(postgresql, shared, ckd, tmp_path):
    folder = shared("data/mimic-iv-demo-omop")
    postgresql.run("CREATE SCHEMA cdm")
    for file in folder.glob("*.csv.gz"):
        postgresql.load_omop(file, f'cdm."{file.name.split(".")[0]}"')
    for name, origin in {"files": [folder], "database": [postgresql.url, "--schema", "cdm"]}.items():
        assert ckd("import", *origin, "--name", name).status == 0
        assert ckd("worklist", name, "--out", tmp_path / f"{name}.csv").status == 0
    assert len(pd.read_csv(tmp_path / "files.csv").query("urgency != 'none'")) > 10
    assert (tmp_path / "database.csv").read_text() == (tmp_path / "files.csv").read_text()
    assert records("database") == records("files")
    assert json.loads(ckd("update", "--name", "database", "--json").out)["version"] == 1


@pytest.mark.full
def test_new_and_late_omop_rows_give_what_its_files_do(postgresql, shared):
    folder = shared("data/synthea-omop")
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        for name in archive.namelist():
            if (table := Path(name).stem.lower()) in omop_layout.TABLES:
                postgresql.load_omop(archive.open(name), table)
    dated = {"measurement": "measurement", "drug_exposure": "drug_exposure_start", "visit_occurrence": "visit_start"}
    for table, stem in dated.items():
        rows = f"FROM {table} WHERE {stem}_date > '2022-03-01' OR mod({table}_id, 97) = 0"
        postgresql.run(f"CREATE TABLE later_{table} AS SELECT * {rows}; DELETE {rows}")
    first = api.import_data(postgresql.url, "clinic")
    postgresql.run(";".join(f"INSERT INTO {table} SELECT * FROM later_{table}" for table in dated))
    assert api.update(None, "clinic").imported.rows_read < first.rows_read / 2
    api.import_data(folder, "files")
    assert records("clinic") == records("files")
    pd.testing.assert_frame_equal(api.worklist("clinic"), api.worklist("files"))


def test_late_and_changed_rows_give_what_one_import_would(hospital, tmp_path):
    first = api.import_data(hospital.url, "clinic")
    hospital.add_result("P03", date.today() + timedelta(700), "eGFR", 31)
    api.update(None, "clinic")

    hospital.add("patients", ("P99", date(1950, 1, 1), "F", None, "South"))
    hospital.add_result("P99", ago(-1), "Potassium", 6.8, "mmol/L")
    hospital.add_result("P04", ago(300), "Potassium", 4.1, "mmol/L")
    hospital.add_result("P05", ago(205), "eGFR", 22)
    hospital.run(f"""
        UPDATE labs SET value = 12 WHERE patient_id = 'P01' AND date = '{ago(1)}';
        UPDATE labs SET value = 40, updated_at = '{ago(-1)} 09:00:00' WHERE patient_id = 'P02' AND date = '{ago(352)}';
        UPDATE medications SET stop_date = '{ago(370)}' WHERE patient_id = 'P00' AND date = '{ago(380)}';
        UPDATE patients SET death_date = '{ago(-1)}' WHERE patient_id = 'P06';
        UPDATE patients SET clinic = 'South' WHERE patient_id = 'P07'""")
    done = api.update(None, "clinic")
    assert done.alerts >= 2 and done.imported.rows_read < first.rows_read / 5
    assert last_update().end is RunEnd.DONE

    api.import_data(hospital.export(tmp_path / "export", *TABLES), "whole")
    assert records("clinic") == records("whole")
    pd.testing.assert_frame_equal(api.worklist("clinic"), api.worklist("whole"))
    assert api.update(None, "clinic").version == done.version


def test_an_old_value_overwritten_without_a_trace_needs_a_full_fetch_and_may_change_back(sqlite):
    api.import_data(sqlite.url, "clinic")
    before = records("clinic")
    change = f"UPDATE labs SET value = {{}} WHERE patient_id = 'P00' AND date = '{ago(200)}'"
    sqlite.run(change.format(27))
    assert api.update(None, "clinic").imported is None
    assert api.update(None, "clinic", full=True).imported and records("clinic") != before
    sqlite.run(change.format(25))
    assert api.update(DatabaseSource(look_back_days=250), "clinic").imported and records("clinic") == before
    assert sources.source_of(owner(), newest()).look_back_days == 250


def test_a_held_night_moves_nothing_on_and_has_one_notice(sqlite):
    api.import_data(sqlite.url, "clinic")
    sqlite.add_result("P04", ago(300), "Potassium", 4.1, "mmol/L")
    for night in (1, 2):
        for at in range(3):
            sqlite.add_result(f"p0{at}", ago(-night), "eGFR", 30)
        sqlite.run("UPDATE patients SET patient_id = lower(patient_id); UPDATE labs SET patient_id = lower(patient_id)")
        sqlite.run("UPDATE medications SET patient_id = lower(patient_id)")
        with pytest.raises(api.Held, match="Ids no longer match"):
            api.update(None, "clinic")
    assert len(holds.open_holds(owner(), newest())) == 1 and newest().version == 1
    assert "was held" in last_update().in_words
    sqlite.run(";".join(f"UPDATE {table} SET patient_id = upper(patient_id)" for table in TABLES))
    api.update(None, "clinic")
    assert any(row[2] == ago(300) and row[5] == 4.1 for row in records("clinic"))
    assert not holds.open_holds(owner(), newest()) and not last_update().needs_attention


def test_a_revert_stands_until_it_is_accepted_and_files_or_a_deletion_end_the_source(sqlite, tmp_path):
    api.import_data(sqlite.url, "clinic")
    sqlite.add_result("P04", ago(300), "Potassium", 4.1, "mmol/L")
    api.update(None, "clinic")
    taken = records("clinic")
    api.revert("clinic", 1)
    with pytest.raises(api.Held, match="A revert undid"):
        api.update(None, "clinic")
    assert api.update(None, "clinic", accept=True).version == 4 and records("clinic") == taken
    assert not holds.open_holds(owner(), newest())

    api.import_data(sqlite.export(tmp_path / "export", *TABLES), "clinic")
    assert sources.source_of(owner(), newest()) is None
    sqlite.add_result("P04", ago(-1), "Potassium", 4.2, "mmol/L")
    assert api.update(None, "clinic").imported is None
    assert settings.starting_with(owner().workspace.database, "source:")
    delete_dataset(owner(), "clinic")
    assert not [
        each for key in ("source:", "updated:") for each in settings.starting_with(owner().workspace.database, key)
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("ALTER TABLE labs RENAME COLUMN unit TO uom", "labs no longer has unit; labs now also has uom"),
        ("DROP TABLE medications", "the table medications is gone"),
        ("DELETE FROM labs", "labs has lost all its rows"),
    ],
)
def test_a_changed_schema_is_named(hospital, tmp_path, change, said):
    seen, _ = fetched(DatabaseSource(hospital.url), tmp_path / "first")
    hospital.run(change)
    with pytest.raises(FetchFailed, match=said):
        fetched(DatabaseSource(hospital.url), tmp_path / "second", seen)


def test_a_failed_night_stores_nothing_and_the_next_makes_up_for_it(postgresql, databases, ckd, monkeypatch):
    api.import_data(postgresql.with_plain_tables().url, "clinic")
    postgresql.add_result("P04", ago(300), "Potassium", 4.1, "mmol/L")
    with monkeypatch.context() as patch:
        as_text = fetching._as_text
        patch.setattr(fetching, "_BATCH_CELLS", 50)
        patch.setattr(fetching, "_as_text", lambda cells: databases.disconnect(postgresql.url) or as_text(cells))
        lost = ckd("update", "--name", "clinic")
    assert lost.status == 2 and lost.err.startswith("The connection to the database was lost while reading the table")
    assert "failed" in last_update().in_words and "was lost" in last_update().in_words

    postgresql.run("ALTER TABLE labs ADD COLUMN comment text")
    changed = ckd("update", "--name", "clinic")
    assert changed.status == 2 and "schema has changed: labs now also has comment" in changed.err
    assert newest().version == 1 and not list(owner().workspace.scratch.iterdir())
    postgresql.run("ALTER TABLE labs DROP COLUMN comment")
    assert ckd("update", "--name", "clinic").status == 0
    assert any(row[5] == 4.1 for row in records("clinic")) and not last_update().needs_attention


def test_every_table_is_as_of_one_moment(postgresql, tmp_path, monkeypatch):
    postgresql.with_plain_tables()
    as_text = fetching._as_text
    monkeypatch.setattr(fetching, "_as_text", lambda cells: postgresql.run("DELETE FROM patients") or as_text(cells))
    assert len(fetched(DatabaseSource(postgresql.url), tmp_path / "files")[1]["patients"]) == 20


@pytest.mark.parametrize(
    "query", ["SELECT * FROM emptied()", "SELECT 1) AS q; COMMIT; DELETE FROM labs; COMMIT; SELECT * FROM (SELECT 1"]
)
def test_a_query_cannot_change_the_database(postgresql, tmp_path, query):
    postgresql.with_plain_tables()
    postgresql.run("CREATE FUNCTION emptied() RETURNS SETOF labs LANGUAGE sql AS 'DELETE FROM labs RETURNING *'")
    with pytest.raises(FetchFailed, match=r"only ever read|must be one SELECT"):
        fetched(DatabaseSource(postgresql.url, queries={"labs": query}), tmp_path / "files")
    assert len(fetched(DatabaseSource(postgresql.url), tmp_path / "after")[1]["labs"]) == 800


def test_a_server_that_falls_silent_is_given_up(tmp_path):
    pytest.importorskip("psycopg")
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        url = f"postgresql://reader@127.0.0.1:{silent_server.getsockname()[1]}/hospital"
        with pytest.raises(FetchFailed, match="did not answer within 1 s"):
            fetched(DatabaseSource(url, timeout_seconds=1), tmp_path / "files")


def test_values_keep_their_meaning_whatever_their_type(postgresql, tmp_path):
    query = """
        SELECT * FROM (VALUES
            (9223372036854775807, '2024-06-30 23:30+00'::timestamptz, 1.500::numeric(9, 3), 1.1::real, 1e11::float8),
            (NULL, NULL, 100, NULL, NULL)
        ) AS t("PATIENT_ID", "Date", "va:lue", "100%", code) WHERE ' :a' LIKE '%:a'; """
    url = make_url(postgresql.url).update_query_dict({"options": "-c timezone=Europe/London"}).render_as_string()
    seen, tables = fetched(DatabaseSource(url, queries={"LABS": query}), tmp_path / "files")
    assert tables["LABS"].to_dict("list") == {
        "PATIENT_ID": ["9223372036854775807", None],
        "Date": ["2024-07-01 00:30:00", None],
        "va:lue": ["1.5", "100"],
        "100%": ["1.1", None],
        "code": ["100000000000", None],
    }
    assert set(seen.tables["LABS"].days) == {0, 20240701}


@pytest.mark.parametrize("query", ["SELECT name::int FROM (VALUES ('Ada')) AS t(name)", "SELECT 'infinity'::date"])
def test_a_drivers_error_quotes_no_row(postgresql, tmp_path, query):
    with pytest.raises(FetchFailed, match="a value that cannot be read") as refusal:
        fetched(DatabaseSource(postgresql.url, queries={"labs": query}), tmp_path / "files")
    assert "Ada" not in str(refusal.value) and refusal.value.__context__ is None


def test_of_omop_only_the_concepts_and_costs_in_use_are_fetched(tmp_path):
    omop = Hospital(f"sqlite:///{tmp_path}/omop.db")
    omop.run("""
        CREATE TABLE PERSON (PERSON_ID int, YEAR_OF_BIRTH int, GENDER_CONCEPT_ID int);
        CREATE TABLE drug_exposure (drug_exposure_id int, person_id int, drug_exposure_start_date, drug_concept_id int);
        CREATE TABLE drug_era (person_id int, drug_era_start_date date);
        CREATE TABLE note (person_id int, note_text text);
        CREATE TABLE cost (cost_event_id int, cost_domain_id text, total_paid real);
        CREATE TABLE concept (concept_id int, vocabulary_id text, concept_code text);
        CREATE TABLE concept_ancestor (ancestor_concept_id int, descendant_concept_id int)""")
    omop.add("PERSON", (1, 1950, 8507))
    omop.add("drug_era", (1, ago(0)))
    omop.add("note", (1, "Private"))
    omop.add("drug_exposure", *((at, 1, ago(at), 10) for at in range(100)))
    omop.add("cost", *((at, "Drug", 5) for at in range(100)))
    omop.add("concept", *((at, "RxNorm", at) for at in range(1, 50)))
    omop.add("concept_ancestor", (20, 10), (30, 11))
    seen, tables = fetched(DatabaseSource(omop.url), tmp_path / "first")
    counts = {"PERSON": 1, "drug_exposure": 100, "cost": 100, "concept": 2, "concept_ancestor": 1}
    assert {name: len(rows) for name, rows in tables.items()} == counts
    assert list(tables["concept"]["concept_id"]) == ["10", "20"]
    _, tables = fetched(DatabaseSource(omop.url), tmp_path / "second", seen)
    assert {name: len(rows) for name, rows in tables.items()} == counts | {"drug_exposure": 30, "cost": 30}


def test_a_table_of_patients_comes_from_a_query_and_is_replaced(sqlite, ckd, tmp_path):
    (tmp_path / "queries.toml").write_text(f"""list = '''
        SELECT patient_id, 70 AS age, sex, value AS egfr FROM patients JOIN labs USING (patient_id)
        WHERE date > '{ago(10)}' -- the newest'''""")
    assert ckd("import", sqlite.url, "--name", "clinic", "--queries", tmp_path / "queries.toml").status == 0
    assert "Nothing new" in ckd("update", "--name", "clinic").out
    for version in (2, 3):
        sqlite.run("UPDATE labs SET value = value - 1 WHERE patient_id = 'P00'")
        assert api.update(None, "clinic").version == version
    assert api.worklist("clinic")["egfr"].min() == 23


def test_the_password_is_nowhere_in_the_workspace_or_the_output(postgresql, ckd, monkeypatch, workspace_folder):
    user, password = f"reader_{secrets.token_hex(6)}", f"p@ss/{secrets.token_hex(12)}"
    postgresql.with_plain_tables().run(f"CREATE ROLE {user} LOGIN PASSWORD '{password}' IN ROLE pg_read_all_data")
    url = make_url(postgresql.url).set(username=user).render_as_string()
    try:
        monkeypatch.setenv(PASSWORD_VARIABLE, password)
        ran = [ckd("import", url, "--name", "clinic"), ckd("update", "--name", "clinic", "--json")]
    finally:
        postgresql.run(f"DROP ROLE {user}")
    ran.append(ckd("update", "--name", "clinic"))
    with pytest.raises(Refused, match="cannot be reached") as refusal:
        api.update(None, "clinic")
    assert [each.status for each in ran] == [0, 0, 2]
    said = [*(each.out + each.err for each in ran), *traceback.format_exception(refusal.value)]
    stored = [file.read_bytes() for file in workspace_folder.rglob("*") if file.is_file()]
    stored.append(json.dumps(settings.starting_with(owner().workspace.database, "")).encode())
    assert any(user.encode() in each for each in stored)
    assert not any(password[5:].encode() in each for each in (*stored, *map(str.encode, said)))


@pytest.mark.parametrize(
    "url",
    [
        "nodriver://reader:hunter2@db/hospital",
        "nodriver://reader:p@hunter2@db/hospital",
        "nodriver://reader%3Ahunter2@db/hospital",
        "nodriver://reader:hunter2",
        "nodriver://db/hospital?user=reader&PASSWORD=hunter2",
        "nodriver:///?odbc_connect=UID%3Dreader%3BPWD%3Dhunter2",
        "jdbc:nodriver://reader:hunter2@db/hospital",
        "host=db password=hunter2",
    ],
)
def test_a_url_with_a_password_is_refused_and_not_quoted(ckd, url):
    ran = ckd("import", url, "--name", "clinic")
    assert ran.status == 2 and ran.err.startswith("The database's URL") and "hunter2" not in ran.out + ran.err


def test_what_cannot_be_fetched_is_refused_plainly(sqlite, ckd, tmp_path):
    (tmp_path / "bad.toml").write_text("labs = SELECT")
    for arguments, said in [
        (["nodriver://db/hospital"], "does not know this kind"),
        ([sqlite.url.replace("sqlite", "sqlite+pysqlcipher", 1)], "needs a driver"),
        ([f"sqlite:///{tmp_path}/absent.db"], "there is no such file"),
        ([sqlite.url, "--queries", tmp_path / "bad.toml"], "queries cannot be read"),
        ([sqlite.url, "--changed-column", "stamp"], "No table has the column stamp"),
        ([sqlite.url, tmp_path], "one database's URL, or else files"),
        ([tmp_path, "--schema", "cdm"], "for a database, not files"),
    ]:
        ran = ckd("import", *arguments, "--name", "clinic")
        assert ran.status == 2 and said in ran.err, ran.err
    assert not (tmp_path / "absent.db").exists() and api.list_datasets().empty


def test_only_an_administrator_may_fetch_and_a_page_only_from_the_servers_own_database(sqlite, tmp_path, monkeypatch):
    def start(actor, url):
        return jobs.start_fetch(actor, DatabaseSource(url), "clinic", NO_ANSWERS, False, False)

    administrator = with_roles("bea", Role.ADMINISTRATOR)
    with pytest.raises(Forbidden, match=sources.URL_VARIABLE):
        start(administrator, sqlite.url)
    monkeypatch.setenv(sources.URL_VARIABLE, sqlite.url)
    with pytest.raises(Forbidden, match=sources.URL_VARIABLE):
        start(administrator, f"sqlite:///{tmp_path}/workspace/decisions.sqlite")
    with pytest.raises(Forbidden, match="administrator"):
        start(with_roles("cy", Role.CLINICIAN), sources.offered_url(administrator))
    with pytest.raises(Forbidden):
        sources.import_from(with_roles("ada", Role.CLINICIAN, Role.RESEARCHER), DatabaseSource(sqlite.url), "clinic")


def test_a_stopped_schedule_and_a_missing_file_show_and_a_retry_hides_neither(sqlite, ckd, tmp_path):
    api.import_data(sqlite.export(tmp_path / "export", *TABLES), "clinic")

    def overdue(hours, nightly):
        return runs.last_update(owner(), newest(), nightly, datetime.now(UTC) + timedelta(hours=hours)).overdue

    assert [overdue(30, True), overdue(40, True), overdue(4000, False)] == [False, True, False]
    assert ckd("update", tmp_path / "tonight", "--name", "clinic").status == 2
    assert ckd("update", "--name", "clinic").status == 0
    assert last_update().end is RunEnd.FAILED and "tonight" not in last_update().in_words

    (stored,) = settings.starting_with(owner().workspace.database, "updated:")
    weekly = [(datetime.now(UTC) - timedelta(weeks=back)).isoformat() for back in (2, 1, 0)]
    killed = {"began": weekly, "end": "running", "ended": None, "process": [0, -1]}
    settings.remember(owner().workspace.database, f"updated:{newest().id}", stored | killed)
    assert last_update().end is RunEnd.INTERRUPTED
    assert [overdue(9 * 24, False), overdue(11 * 24, False)] == [False, True]
