import unicodedata

import pyarrow as pa
import pytest

from ckd_core.records.names import names_matching

GARCIAS = ["José García", "García, José", "GARCIA-LOPEZ^JOSE", unicodedata.normalize("NFD", "García José")]
OTHERS = [
    *("Ana García", "José Marti", "Søren Ærø", "Łukasz Wałęsa", "Jürgen Weiß", "Hans Mueller", "Eva Müller"),
    *("Seán O’Brien", "Pat O Brien", "Jan van den Berg", "Nguyễn Thị Đào", "İpek Yıldız", "Σοφία Νικολάου"),
    *("김민준", "Rita Nash", "a(b [c", "", None),
]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Garcia Jose", GARCIAS),
        ("josé,  GARCÍA", GARCIAS),
        ("lopez-garcia", ["GARCIA-LOPEZ^JOSE"]),
        ("aero soren", ["Søren Ærø"]),
        ("soeren", ["Søren Ærø"]),
        ("walesa lukasz", ["Łukasz Wałęsa"]),
        ("weiss jurgen", ["Jürgen Weiß"]),
        ("Weiß", ["Jürgen Weiß"]),
        ("Müller", ["Hans Mueller", "Eva Müller"]),
        ("mueller", ["Hans Mueller", "Eva Müller"]),
        ("o'brien", ["Seán O’Brien", "Pat O Brien"]),
        ("obrien sean", ["Seán O’Brien"]),
        ("vandenberg", ["Jan van den Berg"]),
        ("dao nguyen", ["Nguyễn Thị Đào"]),
        ("yildiz ipek", ["İpek Yıldız"]),
        ("σοφια", ["Σοφία Νικολάου"]),
        ("민준", ["김민준"]),
        ("ana", ["Ana García"]),
        ("[c a(", ["a(b [c"]),
        (".*", []),
        ("'-", []),
        ("weiss" * 2000, []),
    ],
    ids=lambda each: each[:15] if isinstance(each, str) else "",
)
def test_a_name_is_found_in_any_order_and_spelling_and_no_other_is(text, names):
    everyone = [*GARCIAS, *OTHERS]
    found = names_matching(pa.chunked_array([GARCIAS, OTHERS], pa.string()), text)
    assert [name for name, is_found in zip(everyone, found, strict=True) if is_found] == names
