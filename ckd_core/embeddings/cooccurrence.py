"""Vectors from counts of which codes share a record, and a test of whether they do so more often than by chance.

A code's "company" is the other codes in its records.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ckd_core.embeddings.corpus import Corpus
from ckd_core.embeddings.equivalence import ICD9, ICD10
from ckd_core.statistics.arrays import FloatArray, IntArray

DIMENSIONS = 50
CONTEXTS = 1000
"""So many of the commonest codes each have a column of counts. The rest share at most as many, by parent."""
_VALUE_POWER = 0.85
"""Under 1, so that the few broadest contrasts between codes do not drown the rest."""
_NEGLIGIBLE_PMI = 0.01
"""Among very common codes, even shuffled records beat chance by a hair, which is then many standard errors."""


def parent(system: str, code: str) -> str:
    """The ICD category: three characters, or four for an ICD-9 external cause. Any other code is its own parent."""
    if system not in (ICD9, ICD10):
        return f"{system}:{code}"
    return f"{system}:{code[: 4 if system == ICD9 and code.startswith('E') else 3]}"


@dataclass(frozen=True, eq=False)
class ChanceTest:
    """For each code, how well its company in half of the patients predicts its company in the other half."""

    score: FloatArray
    """Just under 0 on average where codes are recorded together by chance."""
    variance: FloatArray

    def z(self, groups: IntArray) -> FloatArray:
        """By group number, the standard errors by which its codes together do better than chance."""
        return np.bincount(groups, self.score) / np.sqrt(np.maximum(np.bincount(groups, self.variance), 1))


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """A corpus as counts, with a row for each code. Weights say how often each patient is counted."""

    corpus: Corpus

    def vectors(self, weights: IntArray | None = None) -> FloatArray:
        """A vector for each code, alike for codes that are recorded with the same others.

        They are the leading singular vectors of the positive pointwise mutual information (PMI), less their mean (after
        Levy, Goldberg and Dagan 2015).
        """
        from sklearn.utils.extmath import randomized_svd

        counts = self.counts(np.ones(self.corpus.patients, dtype=np.int64) if weights is None else weights)
        left, values, _ = randomized_svd(self._positive_pmi(counts), DIMENSIONS, n_iter=3, random_state=0)
        vectors = np.zeros((len(counts), DIMENSIONS))
        vectors[:, : len(values)] = left * values**_VALUE_POWER
        return np.asarray(vectors - vectors.mean(axis=0))

    def evidence(self, random: np.random.Generator) -> ChanceTest:
        """Test each code's company against chance, by scoring one half of the patients' counts by the other's PMI.

        The counts are not shrunk towards the parent's, so sharing an ICD category earns nothing.
        """
        half = random.integers(2, size=self.corpus.patients)
        pmi, counts = self._positive_pmi(self.counts(half)), self.counts(1 - half)
        totals = counts.sum(axis=1)
        chance = np.tile(counts.sum(axis=0), (len(counts), 1))
        chance[np.arange(len(counts)), self._columns] -= totals  # A code is never its own company.
        pmi -= (pmi * _shares(chance)).sum(axis=1, keepdims=True)
        score = (pmi * counts).sum(axis=1) - _NEGLIGIBLE_PMI * totals
        return ChanceTest(score, totals * (pmi**2 * _shares(chance)).sum(axis=1))

    def counts(self, weights: IntArray) -> FloatArray:
        """How often each code is recorded with another code of each column."""
        to_columns = indicator(self._columns)
        counts = np.zeros(to_columns.shape)
        for patients, records in self.corpus.by_patient():
            drawn = np.flatnonzero(weights[patients])
            weighted = sparse.diags_array(weights[patients[drawn]].astype(float)) @ records[drawn]
            pairs = (weighted.T @ (records[drawn] @ to_columns)).tocoo()
            counts[pairs.row, pairs.col] += pairs.data
            counts[np.arange(len(counts)), self._columns] -= weighted.sum(axis=0)
        return counts.astype(np.float32)

    def _positive_pmi(self, counts: FloatArray) -> FloatArray:
        """How much likelier each column is beside a code than in general: max(ln(P(column | code) / P(column)), 0).

        Each code first gains one count for each column, spread as its parent's are. That steadies a rare code.
        """
        of_parent = _shares((indicator(self._parents).T @ counts).astype(counts.dtype))
        shrunk = _shares(counts + min(len(counts), CONTEXTS) * of_parent[self._parents])
        # The power is word2vec's. Without it, one meeting with a rare code would count for too much.
        shrunk /= _shares((counts.sum(axis=0, keepdims=True) + 1) ** 0.75)
        return np.asarray(np.log(np.maximum(shrunk, 1)))

    @cached_property
    def _parents(self) -> IntArray:
        codes = self.corpus.vocabulary
        return np.asarray(pd.factorize(pd.Series(map(parent, codes.system, codes.code)))[0], dtype=np.int64)

    @cached_property
    def _columns(self) -> IntArray:
        shared = CONTEXTS + pd.factorize(self._parents[CONTEXTS:])[0] % CONTEXTS
        return np.concatenate([np.arange(len(self._parents))[:CONTEXTS], shared])


def indicator(columns: IntArray) -> sparse.csr_array:
    """A row for each entry, with 1 in its column."""
    return sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))


def _shares(counts: FloatArray) -> FloatArray:
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
