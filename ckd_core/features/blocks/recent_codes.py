"""Blocks made from the diagnoses of the index record and a few before it, however long ago those were."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ckd_core.cohorts.source import Source
from ckd_core.features.blocks.block import Block, Context
from ckd_core.features.concepts import Concept, family_concepts, set_concept
from ckd_core.features.feature import Feature, Scale
from ckd_core.features.matrix import FeatureMatrix
from ckd_core.records.events import Kind
from ckd_core.terminology.code_sets import ESRD_CAUSES, LAB_PROXIES

_FIVE_LABS = ("bicarbonate", "calcium", "protein", "parathyroid-hormone")


def comorbidities(source: Source, earlier_records: int | None, ignored: Sequence[str] = ()) -> pd.DataFrame:
    """`place, term, system, code` for the loaded cohort's last day with a diagnosis and so many before it.

    None takes every day. Codes in the `ignored` sets are left out, but their days count.
    """
    limit = "" if earlier_records is None else f"WHERE recency <= {earlier_records + 1}"
    found = source.query(f"""
        SELECT DISTINCT place, term FROM (
            SELECT place, term, dense_rank() OVER (PARTITION BY place ORDER BY day DESC) AS recency
            FROM facts JOIN cohort USING (person) WHERE kind = 'diagnosis' AND day <= cutoff
        ) AS ranked {limit} ORDER BY place, term""")
    if ignored:
        found = found[~source.members(*ignored)[found["term"]]]
    return found.join(source.terms[["system", "code"]], on="term").reset_index(drop=True)


def _flags(context: Context, concepts: Sequence[Concept]) -> FeatureMatrix:
    members = pd.DataFrame(
        [(term, n) for n, each in enumerate(concepts) for term in each.terms], columns=["term", "concept"], dtype=int
    )
    found = comorbidities(context.source, context.settings.earlier_records, context.settings.ignored_codes)
    found = found.merge(members, on="term").drop_duplicates(["place", "concept"])
    present, column = np.unique(found["concept"], return_inverse=True)
    features = [
        Feature(f"recent:{concept.name}", concept.label, scale=Scale.FLAG, sparse=True, concept=concept.name)
        for concept in (concepts[number] for number in present)
    ]
    return FeatureMatrix.from_entries(features, len(context.cohort), found["place"], column, np.ones(len(found)))


def _of_sets(name: str, label: str, sets: Sequence[str]) -> Block:
    return Block(
        name,
        label,
        lambda context: _flags(context, [set_concept(context.source, each) for each in sets]),
        (Kind.DIAGNOSIS,),
    )


FIVE_PROXIES = _of_sets(
    "five-lab-proxies",
    "Diagnoses standing in for five tests",
    [name for name in LAB_PROXIES if name.endswith(_FIVE_LABS)],
)
MORE_PROXIES = _of_sets(
    "six-more-lab-proxies",
    "Diagnoses standing in for six more tests",
    [name for name in LAB_PROXIES if not name.endswith(_FIVE_LABS)],
)
CAUSES = _of_sets("esrd-causes", "Causes of ESRD", ESRD_CAUSES)
ALL_CODES = Block(
    "all-codes",
    "Every recent diagnosis",
    lambda context: _flags(context, family_concepts(context.source, "code")),
    (Kind.DIAGNOSIS,),
)
