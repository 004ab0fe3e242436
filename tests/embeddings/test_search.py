import pandas as pd
import pytest

from ckd_core.embeddings.naming import matching_codes

CODES = pd.DataFrame(
    [
        ("5859", "Chronic kidney disease, unspecified", 90),
        ("5853", "Chronic kidney disease, Stage III (moderate)", 50),
        ("5856", "End stage renal disease", 70),
        ("585", "Chronic kidney disease", 5),
        ("N1830", "Chronic kidney disease, stage 3 unspecified", 20),
        ("38600", "Ménière's disease, unspecified", 8),
        ("2740", "Gouty arthropathy", 60),
        ("2749", "Gout, unspecified", 30),
    ],
    columns=["code", "description", "records"],
)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (" 585.3 ", ["5853"]),
        ("n18.3", ["N1830"]),
        ("585", ["585", "5859", "5856", "5853"]),
        ("gout", ["2749", "2740"]),
        ("KIDNEY end", ["5856"]),
        ("ckd stage 3", ["5853", "N1830"]),
        ("menieres", ["38600"]),
        ("", []),
        (".*(", []),
        ("asthma", []),
    ],
)
def test_codes_are_found_by_number_or_words_best_first(text, found):
    assert matching_codes(CODES, text).code.tolist() == found


def test_results_keep_their_row_numbers():
    assert matching_codes(CODES, "gout").index.tolist() == [7, 6]
