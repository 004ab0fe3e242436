"""The patients whom a model learnt from, and how it recognises them, so that none is scored by a fit that saw them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from ckd_core.records.identity import IDENTITY_COLUMNS, row_keys
from ckd_core.statistics.arrays import IntArray

FINAL = -1
"""In place of a fold: the patient is scored by the fit to all training patients."""
KEYED_BY = (*IDENTITY_COLUMNS, "followup_days", "event")
"""The columns that a roster reads, besides the predictors."""

_NO_KEY = 0
_MOST_CHANCE_MATCHES = 0.001
_MOST_COPIES = 5
_COMMON = "common_inputs_and_outcome"
_LEAST_RETURNING_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Roster:
    """`table` has each patient's `fold` and keys, and none of their ids or values."""

    table: pd.DataFrame

    @classmethod
    def of(cls, patients: pd.DataFrame, predictors: Sequence[str], folds: IntArray) -> "Roster":
        """The roster of these patients.

        A key made from part of a row is kept only if these patients show that a stranger would seldom share it.
        """
        table, others = _keys(patients, predictors), len(patients) - 1
        # A stranger can match any of the patients by values, but only one by id.
        tries = {"id_and_inputs": ("inputs", 1), "inputs_and_outcome": ("inputs_and_outcome", others)}
        for key, (values, rivals) in (tries | {"inputs": ("inputs", others)}).items():
            counts = table[values].value_counts(sort=False).to_numpy(float)
            if rivals * (counts @ (counts - 1)) > _MOST_CHANCE_MATCHES * others * len(table):
                table[key] = _NO_KEY
        return cls(table.assign(fold=folds, has_a_double=table[_COMMON].duplicated(keep=False)))

    def __add__(self, other: "Roster") -> "Roster":
        return Roster(pd.concat([self.table, other.table], ignore_index=True))

    def folds(self, patients: pd.DataFrame, predictors: Sequence[str]) -> IntArray:
        """For each patient, the fold whose fit never saw them, or `FINAL` for a stranger."""
        folds = np.full(len(patients), FINAL)
        for key, wanted in _keys(patients, predictors).items():
            rows = np.flatnonzero((folds == FINAL) & (wanted != _NO_KEY))
            if key in ("outcome_in_dataset", "inputs_in_dataset"):
                # There, a new id is a new patient.
                rows = rows[~patients["real_id"].to_numpy()[rows]]
            if not len(rows) or (key == "inputs" and (folds == FINAL).all()):
                continue
            if key == _COMMON and not self._beyond_chance(wanted.iloc[rows]):
                continue
            # Sorting is the slow part, and a weaker key is mostly tried on a few strangers.
            known = self.table[[key, "fold"]]
            known = known[known[key].isin(wanted.iloc[rows])].sort_values(key, kind="stable")
            if known.empty:
                continue
            rows = rows[np.argsort(wanted.to_numpy()[rows])]
            first, after = (known[key].searchsorted(wanted.iloc[rows], side) for side in ("left", "right"))
            rows, first, count = (each[after > first] for each in (rows, first, after - first))
            # Identical rows are interchangeable, so pairing them off in order gives the results of training again.
            if (count > 1).any():
                copies = patients["copy"] if key == "whole" else wanted.groupby(wanted, sort=False).cumcount()
                first += copies.to_numpy()[rows] % count
            folds[rows] = known["fold"].to_numpy()[first]
        return folds

    def _beyond_chance(self, wanted: pd.Series) -> bool:
        """Whether more of these keys match the roster than strangers' would, by a one-sided binomial test.

        A stranger's chance of matching is taken as the share of training patients who match another.
        """
        matched, chance = int(wanted.isin(self.table[_COMMON]).sum()), float(self.table["has_a_double"].mean())
        excess = matched - chance * len(wanted)
        unlikely = bdtrc(matched - 1, len(wanted), chance) < _MOST_CHANCE_MATCHES
        return bool(unlikely and excess > _LEAST_RETURNING_SHARE * (1 - chance) * len(wanted))


def first_rows(patients: pd.DataFrame) -> IntArray:
    """Each row's own place or, where it may repeat a patient, that of their first row.

    Identical rows without ids may be one patient. More than a few of them are just a common set of values.
    """
    rows, unnamed = np.arange(len(patients)), ~patients["real_id"].to_numpy()
    alike = pd.Series(rows[unnamed]).groupby(patients["patient_key"].to_numpy()[unnamed])
    rows[unnamed] = np.where(alike.transform("size") <= _MOST_COPIES, alike.transform("first"), rows[unnamed])
    return rows


def _keys(patients: pd.DataFrame, predictors: Sequence[str]) -> pd.DataFrame:
    """Each patient's keys, a column for each, in the order in which they are tried.

    A whole row outranks an id alone, since rows that are numbered from 1 may have been sorted and numbered again. Those
    made from the inputs outlast a change of unused columns or of follow-up. `inputs` is the weakest, so it counts only
    in a table where another key has found someone.
    """
    real, own_id, dataset = (patients[name].to_numpy() for name in ("real_id", "id_key", "dataset_key"))
    inputs = row_keys(patients.filter(["start_key"] if "start_key" in patients else predictors))
    whole, outcome = patients["patient_key"].to_numpy(), inputs + row_keys(patients.filter(["followup_days", "event"]))
    return pd.DataFrame(
        {
            "id_and_whole": np.where(real, own_id + whole, _NO_KEY),
            "whole": whole,
            "id_in_dataset": np.where(real, own_id + dataset, _NO_KEY),
            "id_and_inputs": np.where(real, own_id + inputs, _NO_KEY),
            "inputs_and_outcome": outcome,
            "outcome_in_dataset": outcome + dataset,
            _COMMON: outcome,
            "inputs_in_dataset": inputs + dataset,
            "inputs": inputs,
        }
    )
