"""Patients with their risks: today's, or a past cohort. They stay in mapped files until asked for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.explain.contributions import centred
from ckd_core.features.matrix import FeatureRows
from ckd_core.models.model import Inputs, Predictions
from ckd_core.models.roster import FINAL
from ckd_core.records.names import names_matching
from ckd_core.reports.disclosure import EXACT, Disclosure
from ckd_core.reports.models.evidence import Evidence
from ckd_core.scoring.catalogue import ModelRef, load_model
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import SCOPES
from ckd_core.workspace.cohorts import CohortTable, as_frame


def placement_of(patients: pa.Table) -> pd.DataFrame:
    """Each patient's clinic and provider, which say whose cutoffs apply. Nothing is copied."""
    texts = pd.arrays.ArrowExtensionArray
    held = {name: texts(patients[name].cast(pa.string())) for name in SCOPES if name in patients.column_names}
    return pd.DataFrame(held, pd.RangeIndex(len(patients)), copy=False)


def scores_table(predictions: Predictions) -> pa.Table:
    """All that `ScoredPatients` needs of a model's work."""
    centre = centred(predictions).centre
    columns = {
        **{horizon.key: predictions.risk(horizon) for horizon in predictions.model.horizons},
        "fold": predictions.folds,
        "not_scored": pa.array(predictions.not_scored, pa.string()),
        "ranking": np.argsort(-predictions.risks[:, -1], kind="stable"),
    }
    about = {
        "centre": b"" if centre is None else centre.tobytes(),
        "why_no_outcomes": predictions.why_no_outcomes or "",
    }
    return pa.table(columns, metadata=about)


@dataclass(frozen=True, eq=False)
class ScoredPatients:
    """Rows follow the cohort's. A patient has either risks or a reason for none."""

    model: ModelRef
    stored: CohortTable
    events: FeatureRows | None
    scores: pa.Table

    @property
    def size(self) -> int:
        return len(self.scores)

    def risk(self, horizon: Horizon) -> FloatArray:
        return np.asarray(self.scores[horizon.key])

    @cached_property
    def scored(self) -> BoolArray:
        return np.asarray(self.scores["not_scored"].is_null())

    def not_scored(self, rows: IntArray | None = None) -> pd.Series:
        return as_frame(self.scores, rows, ["not_scored"])["not_scored"]

    @property
    def not_scored_counts(self) -> pd.Series:
        """By reason, commonest first."""
        reasons, counts = pc.value_counts(self.scores["not_scored"].drop_null()).flatten()
        return pd.Series(counts.to_numpy(), reasons.to_pylist()).sort_values(ascending=False, kind="stable")

    @property
    def why_no_outcomes(self) -> str | None:
        """Why these risks cannot be set against what happened, if they cannot."""
        return str(self.scores.schema.metadata[b"why_no_outcomes"].decode()) or None

    def frame(self, columns: Iterable[str] | None = None, rows: IntArray | None = None) -> pd.DataFrame:
        """Those of the cohort's columns that it has, indexed by row. Name the columns, or ask for few rows."""
        return as_frame(self.stored.patients, rows, columns)

    @property
    def placement(self) -> pd.DataFrame:
        return placement_of(self.stored.patients)

    def predictions(self, rows: IntArray | None = None, inputs_only: bool = False) -> Predictions:
        """With the model and its inputs: these patients, renumbered from 0, or all.

        With `inputs_only` the cohort has only the columns that the model reads, which is far less work for many.
        """
        model, events = load_model(self.model), self.events
        cohort = self.stored.cohort(rows, model.reads if inputs_only else None)
        cohort = replace(cohort, patients=model.fed(cohort.patients))
        if events and rows is not None:
            events = events.of_rows(rows)
        scores, centre = as_frame(self.scores, rows).reset_index(drop=True), self.scores.schema.metadata[b"centre"]
        return Predictions(
            model,
            cohort,
            Inputs(cohort, model.predictors, model.levels, events),
            scores["fold"].to_numpy(),
            scores[[horizon.key for horizon in model.horizons]].to_numpy(),
            scores["not_scored"],
            centre=np.frombuffer(centre) if centre else None,
        )

    @cached_property
    def known(self) -> IntArray:
        """The rows of those whom analyses count."""
        return np.flatnonzero(self.scored)

    def evidence(self, horizon: Horizon, cutoffs: Cutoffs, disclosure: Disclosure = EXACT) -> Evidence:
        rows, outcome = self.known, self.model.outcome
        follow_up = self.follow_up[rows] if isinstance(self, PastCohort) else None

        def patients() -> pd.DataFrame:
            found = self.frame(rows=rows)
            found.index = pd.RangeIndex(len(found))
            return load_model(self.model).fed(found) if self.model.equation else found

        found = Evidence(patients, self.risk(horizon)[rows], follow_up, horizon, outcome, cutoffs, disclosure)
        return found.with_totals(self.model.horizons)

    def anonymous(self) -> Self:
        return replace(self, stored=self.stored.anonymous())


class TodaysPatients(ScoredPatients):
    """Those who are alive, and enrolled or recently seen."""

    @property
    def ranking(self) -> IntArray:
        """Rows from highest risk to lowest, then those not scored."""
        return np.asarray(self.scores["ranking"])

    @property
    def are_history(self) -> bool:
        """Whether they are the rows of a table with outcomes."""
        return self.stored.about.follow_up is not None


class PastCohort(ScoredPatients):
    """Patients followed for the model's outcome, each scored by a fit that never saw them."""

    @property
    def follow_up(self) -> FollowUp:
        """Everyone's; its days are NaN where they are not on record."""
        assert self.stored.about.follow_up is not None
        return self.stored.about.follow_up

    @cached_property
    def known(self) -> IntArray:
        """Those who have both a risk and a follow-up."""
        return np.flatnonzero(self.scored & ~np.isnan(self.follow_up.days))

    @property
    def deaths_unknown(self) -> bool:
        """Whether patients were followed over time with no record of who died."""
        return self.follow_up.timed and not self.follow_up.deaths_known

    @property
    def in_training(self) -> int:
        """How many of those the model's roster knew."""
        return int(np.sum(np.asarray(self.scores["fold"])[self.known] != FINAL))


@dataclass(frozen=True, eq=False)
class VisiblePatients:
    """Those patients whom one actor may see by name. It is a view's or a clinic's only way to an id or a name."""

    _everyone: pa.Table
    visible: BoolArray

    def among(self, rows: IntArray) -> IntArray:
        return rows[self.visible[rows]]

    def frame(self, rows: IntArray | None = None, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Indexed by row, and without anyone whom the actor may not see."""
        return as_frame(self._everyone, np.flatnonzero(self.visible) if rows is None else self.among(rows), columns)

    def rows_of(self, ids: Iterable[str]) -> IntArray:
        """In the cohort's order. An id that is unknown, or not the actor's to see, has none."""
        column, asked = self._everyone["patient_id"], pa.array(list(ids), pa.string())
        # Comparing with one id is several times as quick as hashing them all.
        listed = pc.equal(column, asked[0]).fill_null(False) if len(asked) == 1 else pc.is_in(column, asked)
        return np.flatnonzero(np.asarray(listed) & self.visible)

    def matching(self, text: str) -> BoolArray:
        """Whose id contains the text, however either is spaced, or whose name has each of its words."""
        table, has_digits = self._everyone, any(map(str.isdigit, text))
        pattern = " *".join(map(re.escape, "".join(text.split()))) if has_digits else re.escape(text)
        ids = table["patient_id"].cast(pa.string())
        found = np.array(pc.match_substring_regex(ids, pattern, ignore_case=True).fill_null(False))
        if "name" in table.column_names:
            found |= names_matching(table["name"].cast(pa.string()), text)
        return np.asarray(found & self.visible)
