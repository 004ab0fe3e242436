import pandas as pd

from ckd_core.records.identity import identities, real_ids, row_keys
from tests.record_tables import Diagnosis, Patient, day, egfr, imported, imported_files


def test_keys_are_those_that_stored_workspaces_hold():
    table = pd.DataFrame(
        {"age": [61.5, None], "clinic": ["North", None], "day": pd.to_datetime(["2020-03-01", None]), "n": [3, 4]}
    )
    assert row_keys(table).tolist() == [-3031913702971813647, -1323700254552119222]
    assert row_keys(table.iloc[::-1, ::-1]).tolist() == row_keys(table).tolist()[::-1]


def test_a_history_has_one_key_under_any_id_and_another_if_any_of_it_differs(tmp_path):
    def history(patient, first="I10", second="E119", result=50):
        return [Diagnosis(patient, day(-9), first), Diagnosis(patient, day(-5), second), egfr(patient, -1, result)]

    rows = [*history("a"), *history("b")[::-1], *history("c", "E119", "I10"), *history("d", result=51), *history("e")]
    found = identities(imported(tmp_path, [*rows, Patient("e", sex="M")]))
    assert found["patient_key"].factorize()[0].tolist() == [0, 0, 1, 2, 3]
    assert found["copy"].tolist() == [0, 1, 0, 0, 0]
    assert found["start_key"].factorize()[0].tolist() == [0, 0, 0, 0, 1]


def test_a_table_from_the_first_release_has_the_identities_that_an_import_would_store(tmp_path):
    files = {
        "some": ("id,age,egfr,code\n1,60,40,I10\n,60,40,E119\n3,60,40,I10\n", [True, False, True]),
        "none": ("age,egfr,code\n60,40,I10\n60,40,E119\n60,40,I10\n", [False] * 3),
    }
    for name, (text, real) in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
        dataset = imported_files(tmp_path / name, tmp_path / f"{name}.csv")
        stored = identities(dataset)
        assert (real_ids(dataset).tolist(), stored["copy"].tolist()) == (real, [0, 0, 1])
        (dataset.folder / "identity.parquet").unlink()
        pd.testing.assert_frame_equal(identities(dataset), stored)
