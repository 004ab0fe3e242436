import numpy as np
import pandas as pd

from ckd_core.embeddings.naming import cluster_name


def members(*rows):
    return pd.DataFrame(rows, columns=["description", "chapter", "records"])


def test_a_name_is_the_two_common_and_central_conditions_without_qualifiers():
    cluster = members(
        ("Unspecified essential hypertension", "Circulatory", 9000),
        ("Unspecified septicemia", "Infections", 800),
        ("Septicemia, other", "Infections", 700),
        ("Septic shock (severe)", "Symptoms and findings", 600),
        ("Anthrax septicemia", "Infections", 5),
    )
    assert cluster_name(cluster, np.array([0.2, 0.8, 0.8, 0.8, 0.9])) == "Septicemia; Septic shock"


def test_a_name_keeps_an_organ_whose_side_is_unspecified():
    cluster = members(
        ("Malignant neoplasm of unspecified site of unspecified female breast", "Neoplasms", 550),
        ("Unspecified type of carcinoma in situ of unspecified breast", "Neoplasms", 82),
    )
    assert cluster_name(cluster, np.ones(2)) == "Malignant neoplasm of breast; Carcinoma in situ of breast"


def test_a_large_cluster_within_one_chapter_is_named_for_it():
    cluster = members(("Asthma, unspecified", "Respiratory", 90), *[("Wheeze", "Respiratory", 9)] * 59)
    assert cluster_name(cluster, np.ones(60)) == "Respiratory, e.g. asthma"
