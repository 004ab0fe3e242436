"""Word2vec vectors of diagnoses, procedures and drugs, summed over each patient's history."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy import sparse

from ckd_core.cohorts.source import Source
from ckd_core.cohorts.tallies import COUNTING
from ckd_core.embeddings.equivalence import is_ckd, stand_ins
from ckd_core.embeddings.learning import skip_gram
from ckd_core.features.blocks.block import Context, Learning
from ckd_core.features.concepts import family_concepts
from ckd_core.features.matrix import Feature, FeatureMatrix, Scale
from ckd_core.records.events import Kind, System
from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.groups import to_icd9, to_icd10

HALF_LIFE_DAYS = 365
LEAST_PATIENTS_PER_CODE = 5
LEAST_CODES = 10
_TOKEN_BUDGET = 3_000_000
_MOST_EPOCHS = 10
_BATCH_ROWS = 65_536
# Whole numbers add up to the same in any order.
_WEIGHT_UNIT = 2**40
_HISTORIES = f"""
    SELECT DISTINCT place, concept, cutoff - day AS days_ago
    FROM facts JOIN concepts USING (term) JOIN {COUNTING} USING (person) WHERE day <= cutoff"""
_KINDS = {
    Kind.DIAGNOSIS: "Pattern of past diagnoses",
    Kind.PROCEDURE: "Pattern of past procedures",
    Kind.MEDICATION: "Pattern of past drugs",
}


def _disease(system: str, code: str) -> str:
    """In its ICD-9 form, reached through ICD-10, so that codes which either version cannot tell apart are one."""
    if is_ckd(system, code):
        return " ".join(next(iter(stand_ins(system, code)), (system, code)))
    newer = to_icd10(code) if system == System.ICD9 else code if system == System.ICD10 else None
    older = to_icd9(newer) if newer else None
    return f"{System.ICD9} {older}" if older else f"{system} {code}"


def _terms_by_code(source: Source, kind: Kind) -> dict[str, list[int]]:
    """In order of name. A code's name means the same in every dataset."""
    if kind is not Kind.DIAGNOSIS:
        concepts = family_concepts(source, "drug" if kind is Kind.MEDICATION else "procedure")
        return {concept.name: list(concept.terms) for concept in concepts}
    terms: dict[str, list[int]] = {}
    for term in source.terms[source.terms["kind"] == kind].itertuples():
        terms.setdefault(_disease(term.system, term.code) if term.code else term.name.casefold(), []).append(term.term)
    return dict(sorted(terms.items()))


@dataclass(frozen=True)
class _Sentences:
    """Each patient's codes in turn, read afresh for each of gensim's passes. A history may span batches and files."""

    paths: list[Path]

    def __iter__(self) -> Iterator[list[int]]:
        for _, pieces in groupby(self._pieces(), key=lambda piece: piece[0]):
            yield [code for _, codes in pieces for code in codes]

    def _pieces(self) -> Iterator[tuple[int, list[int]]]:
        for path in self.paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                    turns, starts = np.unique(batch["turn"].to_numpy(), return_index=True)
                    codes = batch["concept"].to_numpy().tolist()
                    for turn, (start, end) in zip(turns.tolist(), pairwise([*starts, len(codes)]), strict=True):
                        yield turn, codes[start:end]


def _word2vec(source: Source, codes: int, tokens: int) -> FloatArray:
    """For the loaded concepts, from patients in random order, each one's codes oldest first and once a day."""
    places = source.query(f"SELECT DISTINCT place FROM ({_HISTORIES}) AS histories ORDER BY place")["place"]
    shuffled = np.random.default_rng(0).permutation(places.to_numpy())
    source.load("turns", pd.DataFrame({"place": shuffled, "turn": np.arange(len(places), dtype=np.int32)}))
    with source.written(f"""
        SELECT turn, concept FROM ({_HISTORIES}) AS histories JOIN turns USING (place)
        ORDER BY turn, days_ago DESC, concept""") as paths:
        model = skip_gram(0, _Sentences(paths), epochs=min(_MOST_EPOCHS, math.ceil(_TOKEN_BUDGET / tokens)))
    vectors = np.asarray(model.wv.vectors[[model.wv.key_to_index[code] for code in range(codes)]], dtype=float)
    # Negative sampling pushes all vectors one way, so that their sum would say little but how many there were.
    return np.asarray(vectors - vectors.mean(axis=0))


def learn(learning: Learning, folder: Path) -> None:
    folder.mkdir(parents=True)
    source = learning.source
    for kind in _KINDS:
        terms = _terms_by_code(source, kind)
        source.load_concepts(terms.values())
        common = source.query(f"""
            SELECT concept, count(DISTINCT place) AS holders, count(*) AS tokens FROM ({_HISTORIES}) AS histories
            GROUP BY concept HAVING count(DISTINCT place) >= {LEAST_PATIENTS_PER_CODE} ORDER BY concept""")
        if len(common) < LEAST_CODES:
            continue
        patients = source.query(f"SELECT count(DISTINCT place) AS patients FROM ({_HISTORIES}) AS histories")
        codes = np.array(list(terms))[common["concept"]]
        # Numbered afresh, so that codes which only occur past the cutoffs leave no trace.
        source.load_concepts(terms[code] for code in codes)
        np.savez(
            folder / f"{kind}.npz",
            codes=codes,
            vectors=_word2vec(source, len(codes), common["tokens"].sum()),
            idf=np.log(patients["patients"].item() / common["holders"].to_numpy()),
        )


def _summed(context: Context, kind: Kind, path: Path) -> FeatureMatrix:
    with np.load(path, allow_pickle=False) as learnt:
        codes, weighted = learnt["codes"], learnt["vectors"] * learnt["idf"][:, None]
    terms = _terms_by_code(context.source, kind)
    context.source.load_concepts(terms.get(code, []) for code in codes)
    weight = f"CAST(floor({_WEIGHT_UNIT} * pow(2, -days_ago / {HALF_LIFE_DAYS})) AS BIGINT)"
    found = context.source.query(f"""
        SELECT place, concept, CAST(sum({weight}) AS BIGINT) AS weight
        FROM ({_HISTORIES}) AS histories GROUP BY place, concept""")
    recency = found["weight"].to_numpy() / _WEIGHT_UNIT
    weights = sparse.csr_array((recency, (found["place"], found["concept"])), (len(context.cohort), len(codes)))
    label = _KINDS[kind]
    features = tuple(
        Feature(
            f"vector:{kind}:{n}",
            f"{label}, part {n}",
            scale=Scale.VECTOR,
            sparse=True,
            group=label,
            concept=f"kind:{kind}",
        )
        for n in range(1, weighted.shape[1] + 1)
    )
    return FeatureMatrix(features, sparse.csr_array(weights @ weighted))


def build(context: Context) -> FeatureMatrix:
    paths = {kind: context.learnt_by("code-vectors") / f"{kind}.npz" for kind in _KINDS}
    parts = [_summed(context, kind, path) for kind, path in paths.items() if path.exists()]
    return FeatureMatrix.beside(parts) if parts else context.matrix({})
