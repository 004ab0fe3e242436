"""The clusters' results in words that keep an accident from being taken for a finding, and their methods."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from ckd_core.charts.theme import patient_count, sentence
from ckd_core.evaluation.hazard_ratios import FALSE_DISCOVERY_RATE, LEAST_EVENTS, LEAST_PATIENTS, ratio_text
from ckd_core.reports.disclosure import any_small, masked, small_in_any
from ckd_core.reports.research import tables
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.studies.horizons import Horizon

# Hennig's (2008) guides to the mean Jaccard index.
STABLE, DISSOLVED = 0.75, 0.5
NO_CLUSTERS = (
    "This map has no clusters: no group of codes stays together when the records are resampled. There is nothing to "
    "test against an outcome. Try another level of detail, or a map learnt from more records."
)
NO_STABILITY = "This map has no measure of stability. Choose the consensus method for clusters that have one."
_NAMED = 3
_Outcome = TypeVar("_Outcome", bound=str)
_STABILITY_MEANS = {
    "stable": "Much the same codes group together when the map is learnt again.",
    "partly stable": "Only part of it comes back when the map is learnt again, so do not rely on its exact members.",
    "unstable": "It falls apart when the map is learnt again: treat it, and any result for it, as an accident.",
}


@dataclass(frozen=True)
class ClusterCohort:
    """Whom the hazard ratios are about."""

    who: str
    """Sentences that define the cohort."""
    population: str
    """The same in a few words: "adults with CKD"."""
    patients: int
    events: int
    outcome: str
    horizon: Horizon
    adjusted_for: str
    has_gaps: bool
    """Whether something that was adjusted for is missing for some patients."""
    deaths_known: bool

    @property
    def question(self) -> str:
        return f"{self.outcome} {self.horizon.within}"

    @property
    def title(self) -> str:
        return f"{sentence(self.question)}, with and without each cluster"

    @property
    def size(self) -> str:
        return f"{patient_count(self.patients)}, {self.events:,} events"

    @property
    def counts_may_leave(self) -> bool:
        return not any_small(self.events, self.patients - self.events)


@dataclass(frozen=True, eq=False)
class ClusterFindings:
    table: pd.DataFrame
    """By cluster, the strongest evidence first. It has hazard ratios if there is a `setting`."""
    setting: ClusterCohort | None
    why_no_ratios: str = ""
    synthetic: bool = False

    @property
    def checked(self) -> bool:
        """A map by the paper's method has no stability, unless an earlier release checked it."""
        return bool(self.table.stability.notna().any())

    @property
    def has_ratios(self) -> bool:
        return self.setting is not None and bool(self.table.hazard_ratio.notna().any())

    def for_forest_plot(self) -> pd.DataFrame:
        remarks = self.table.stability.map(stability_word) if self.checked else ""
        return self.table.assign(label=self.table["name"], remark=remarks)

    def subtitle(self, leaving: bool) -> str:
        """For the forest plot. One that is `leaving` the product has no small count."""
        assert self.setting
        about = sentence(self.setting.population)
        if self.setting.counts_may_leave or not leaving:
            about += f": {self.setting.size}"
        return f"{about}\n{SYNTHETIC}" if self.synthetic else about

    def exported(self) -> pd.DataFrame:
        if self.setting is None:
            return marked(tables.record_counts(self.table.reset_index()), self.synthetic)
        # Clusters with no estimate are in order of their patients, which would bound the hidden counts.
        table = self.table.reset_index().sort_values(["p", "cluster"])
        table = tables.cluster_ratios(table, self.setting.patients, self.setting.events)
        return marked(table.assign(outcome=self.setting.question, population=self.setting.population), self.synthetic)

    def exported_codes(self, members: pd.DataFrame) -> pd.DataFrame:
        """In the order of the codes, since that of their patients would bound the hidden counts."""
        table = tables.record_counts(members.sort_values(["system", "code"]))
        if self.setting:
            hide = small_in_any(table.patients, self.setting.patients - table.patients)
            table = masked(table, hide, ["patients"])
        return marked(table, self.synthetic)


def marked(table: pd.DataFrame, synthetic: bool) -> pd.DataFrame:
    """A file of simulated figures says so in every row."""
    return table.assign(data=SYNTHETIC) if synthetic else table


def not_offered(reasons: Mapping[_Outcome, str]) -> str:
    """The outcomes that have a reason, grouped by it."""
    grouped: dict[str, list[str]] = {}
    for outcome, reason in reasons.items():
        if reason:
            grouped.setdefault(reason, []).append(outcome[0].lower() + outcome[1:])
    said = (f"{', '.join(outcomes)} ({reason})" for reason, outcomes in grouped.items())
    return f"Not offered: {'; '.join(said)}." if grouped else ""


def answer(found: ClusterFindings) -> str:
    """Which clusters go with the outcome, and whether the clusters are stable."""
    table = found.table
    if table.empty:
        return NO_CLUSTERS
    said = [_links(found, found.setting)] if found.setting else []
    if found.checked:
        words = table.stability.map(stability_word)
        counts = [f"{count} {word}" for word in _STABILITY_MEANS if (count := (words == word).sum())]
        if len(counts) > 1:
            said.append(f"Of all {len(table)} clusters: {', '.join(counts)}.")
        else:
            every = "The one cluster is" if len(table) == 1 else f"All {len(table)} clusters are"
            said.append(f"{every} {words.iloc[0]}.")
    else:
        said.append(NO_STABILITY)
    return " ".join(said)


def verdict(found: ClusterFindings, cluster: int) -> str:
    """The same, for one cluster."""
    row = found.table.to_dict("index")[cluster]
    stability = "Its stability is not known, so the grouping itself may be an accident."
    if found.checked:
        stability = _STABILITY_MEANS[stability_word(row["stability"])]
    if found.setting is None:
        return stability
    outcome, tested = found.setting.outcome, len(found.table)
    if pd.isna(row["hazard_ratio"]):
        link = f"{row['note']}. That is no evidence for or against a link."
    elif row["q"] < FALSE_DISCOVERY_RATE:
        link = (
            f"Patients with this cluster had a {'higher' if row['hazard_ratio'] > 1 else 'lower'} rate of {outcome}, "
            f"even allowing for testing {tested} clusters. That is a lead to confirm in other patients; it does not "
            "show a cause."
        )
    elif row["p"] < FALSE_DISCOVERY_RATE:
        link = f"The interval leaves out 1, but among {tested} clusters that often happens by chance. Not a finding."
    else:
        link = f"These data show no link with {outcome}, though any ratio within the interval remains possible."
    return f"{link} {stability}"


def stability_word(jaccard: float) -> str:
    return "stable" if jaccard >= STABLE else "partly stable" if jaccard > DISSOLVED else "unstable"


def _links(found: ClusterFindings, setting: ClusterCohort) -> str:
    table = found.for_forest_plot()
    untested = int(table.hazard_ratio.isna().sum())
    if untested == len(table):
        why = table.why_not.mode()[0]
        return f"No cluster's link with {setting.question} can be estimated ({setting.size}). Usual reason: {why}."
    said = []
    for rate, side in (("higher", table.hazard_ratio > 1), ("lower", table.hazard_ratio < 1)):
        if len(linked := table[side & (table.q < FALSE_DISCOVERY_RATE)]):
            named = "; ".join(
                f"“{row.label}”, hazard ratio {ratio_text(row.hazard_ratio, row.low, row.high)}"
                + (f", {row.remark}" if row.remark else "")
                for _, row in linked.head(_NAMED).iterrows()
            )
            count = "1 cluster goes" if len(linked) == 1 else f"{len(linked)} clusters go"
            more = f"; and {len(linked) - _NAMED} more" if len(linked) > _NAMED else ""
            said.append(f"{count} with a {rate} rate of {setting.question}: {named}{more}.")
    if not said:
        said.append(f"No cluster goes with {setting.question} by more than chance would explain ({setting.size}).")
    if untested:
        said.append(
            f"No ratio could be estimated for {untested} of the {len(table)}, usually because events were too few."
        )
    return " ".join(said)


def methods(how_mapped: str, found: ClusterFindings, *, ckd_only: bool, borrowed_share: float | None) -> str:
    """`borrowed_share` is of the cohort's diagnoses that the map places, if it was learnt from another dataset."""
    about_map = [how_mapped]
    if ckd_only:
        about_map.append("Only the codes that shared a record with a CKD code were clustered, and no CKD code itself.")
    if found.checked:
        about_map.append(f"A stability of {STABLE} or more was taken as stable, and {DISSOLVED} or less as unstable.")
    if borrowed_share is not None:
        about_map.append(
            f"The map was learnt from a separate dataset, and placed {borrowed_share:.0%} of the diagnoses in this one."
        )
    paragraphs = [SYNTHETIC] if found.synthetic else []
    paragraphs.append(" ".join(about_map))
    if found.setting and len(found.table):
        paragraphs.append(_outcomes(found.setting, len(found.table), borrowed_share is not None))
    return "\n\n".join(paragraphs)


def _outcomes(setting: ClusterCohort, clusters: int, borrowed: bool) -> str:
    gaps = " Missing covariates were set to the median, with an indicator." if setting.has_gaps else ""
    counted = f" There were {setting.patients:,} patients and {setting.events:,} events: {setting.question}."
    death = " and at death, so the hazard ratios are cause-specific" if setting.deaths_known else ""
    same_data = ", and its clusters were learnt from all records of the same dataset, whatever their date"
    return (
        f"{setting.who}{counted if setting.counts_may_leave else ''} For each cluster, a Cox model of "
        f"{setting.outcome} (Efron's method for ties) compared patients with and without any of its codes "
        f"at baseline, adjusted for {setting.adjusted_for}. Codes in no cluster were neither tested nor counted. "
        f"Follow-up was censored at {setting.horizon.label}{death}.{gaps} A covariate with every event at one end of "
        f"its range was left out. No ratio was estimated with fewer than {LEAST_PATIENTS} patients or "
        f"{LEAST_EVENTS} events on either side. Wald p-values were corrected over all {clusters} clusters, for this "
        f"outcome alone, by the Benjamini-Hochberg method, and q < {FALSE_DISCOVERY_RATE} was taken as evidence of an "
        "association. Unless the investigators named it, a cluster was named for its commonest codes among these "
        f"patients. The analysis was exploratory{'' if borrowed else same_data}."
    )
