"""Whether a model's inputs and scores have shifted."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy.special import bdtr, chdtrc, pdtr

from ckd_core.cohorts.cohort import Cohort
from ckd_core.evaluation.performance import Agreement, Matured
from ckd_core.features.matrix import Feature, Scale, figure
from ckd_core.models.model import Predictions, sample_rows
from ckd_core.records.dataset import Dataset
from ckd_core.statistics.arrays import FloatArray, IntArray
from ckd_core.terminology.labs import GRADED, LABS

# A shift must be both large and beyond chance, at a level that allows for hundreds of inputs every month.
_CHANCE = 1e-4
_LARGE_INDEX = 0.25
_LARGE_CHANGE_IN_MISSING = 0.1
_LARGE_RATIO = 1.5
_FEW_RESULTS = 0.25
_MOST_PATIENTS = 50_000
_RISK = Feature("(risk)", "Predicted risk", "%")


@dataclass(frozen=True)
class Spread:
    """A histogram of one input. Each count is of values up to its edge; the last is of those over every edge."""

    feature: Feature
    edges: tuple[float, ...]
    counts: tuple[int, ...]
    missing: int
    typical: str


Profile = tuple[Spread, ...]


@dataclass(frozen=True)
class Shift:
    subject: str
    measure: str
    before: str
    now: str


@dataclass(frozen=True)
class Checks:
    """What has changed for a model in service.

    `drifted` and `from_the_outset` are differences from `reference`; the second were there before any new extract.
    """

    reference: str
    drifted: tuple[Shift, ...]
    from_the_outset: tuple[Shift, ...]
    since_previous: tuple[Shift, ...]
    recent_results: tuple[Shift, ...]
    outcomes: tuple[Matured, ...]

    @property
    def alarms(self) -> tuple[Shift, ...]:
        return (*self.recent_results, *self.since_previous, *self.drifted)

    @property
    def miscalibrated(self) -> bool:
        return any(each.verdict in (Agreement.TOO_HIGH, Agreement.TOO_LOW) for each in self.outcomes)


def profile(predictions: Predictions) -> Profile:
    return tuple(_spread(feature, values) for feature, values in _columns(predictions).items())


def shifts(reference: Profile, predictions: Predictions) -> list[Shift]:
    found, columns = [], {feature.name: values for feature, values in _columns(predictions).items()}
    for then in reference:
        now = _spread(then.feature, columns[then.feature.name], then.edges)
        if _values_moved(np.array(then.counts), np.array(now.counts)):
            measure = "Share with it" if then.feature.scale is Scale.FLAG else "Median (10th to 90th centile)"
            found.append(Shift(then.feature.label, measure, then.typical, now.typical))
        missing = np.array([then.missing, now.missing])
        totals = missing + np.array([sum(then.counts), sum(now.counts)])
        if totals.all() and abs(gap := np.diff(missing / totals)[0]) >= _LARGE_CHANGE_IN_MISSING:
            pooled = missing.sum() / totals.sum()
            if chdtrc(1, gap**2 / (pooled * (1 - pooled) * (1 / totals).sum())) < _CHANCE:
                found.append(Shift(then.feature.label, "Missing", *(f"{share:.0%}" for share in missing / totals)))
    return found


def stability_index(before: FloatArray, after: FloatArray) -> float:
    """How far a distribution has moved: 0 if not at all. Here, 0.25 or more counts as large.

    The population stability index is Σ (q − p) × ln(q / p), where p and q are each bin's share before and after. Half a
    patient is added to each bin, so that none is empty.
    """
    p, q = ((counts + 0.5) / (counts + 0.5).sum() for counts in (before, after))
    return float((q - p) @ np.log(q / p))


def lab_shifts(dataset: Dataset, since: date, through: date) -> list[Shift]:
    """The tests whose results have jumped, or become scarce, since a date.

    Results after `since` are compared with the same patients' last before it, and their number with the year before.

    Pairing removes the differences between patients, so a few weeks of results show a change of unit. Results that a
    new unit makes impossible are set aside at import, and show as a fall in their number.
    """
    if not dataset.measurements_path.exists():
        return []
    with dataset.connect() as connection:
        connection.execute("CREATE VIEW results AS FROM measurements WHERE source = 'measured' AND NOT inpatient")
        pairs = connection.execute(
            f"""SELECT measure, arg_max(value, date) FILTER (date <= $1) AS before,
                arg_max(value, date) FILTER (date > $1) AS now
            FROM results WHERE bound = 0 AND value > 0 AND measure NOT IN {GRADED}
                AND (measure, person) IN (SELECT measure, person FROM results WHERE date > $1)
            GROUP BY measure, person HAVING before NOT NULL AND now NOT NULL""",
            [since],
        ).df()
        volumes = connection.execute(
            "SELECT measure, count(*) FILTER (date <= $1), count(*) FILTER (date > $1) FROM results "
            "WHERE date > $2 AND date <= $3 GROUP BY 1 ORDER BY 1",
            [since, since - timedelta(days=365), through],
        ).fetchall()
    found = []
    for measure, own in pairs.groupby("measure"):
        lab, ratios = LABS[str(measure)], np.log(own["now"] / own["before"])
        up, down = int((ratios > 0).sum()), int((ratios < 0).sum())
        if abs(ratios.median()) >= np.log(_LARGE_RATIO) and 2 * bdtr(min(up, down), up + down, 0.5) < _CHANCE:
            medians = (f"{figure(own[when].median())} {lab.unit}" for when in ("before", "now"))
            found.append(Shift(lab.label, "Median in the same patients: check the unit", *medians))
    for measure, before, now in volumes:
        usual = before * max((through - since).days, 0) / 365
        if now < _FEW_RESULTS * usual and pdtr(now, usual) < _CHANCE:
            found.append(Shift(LABS[measure].label, "Usable results in such a period", f"{usual:,.0f}", f"{now:,}"))
    return found


def watched_rows(cohort: Cohort) -> IntArray:
    """A sample of all eligible patients. It includes the unscored, so that a rise in missing inputs is seen."""
    return sample_rows(cohort.ineligible.isna().to_numpy(), _MOST_PATIENTS)


def _columns(predictions: Predictions) -> dict[Feature, FloatArray]:
    rows = watched_rows(predictions.cohort)
    # One coordinate of a vector, or one month of a code, says nothing alone; the risk shows their drift.
    features = tuple(
        each for each in predictions.model.final.features if each.scale is not Scale.VECTOR and each.period is None
    )
    inputs = dict(zip(features, predictions.matrix.dense(rows, features).T, strict=True))
    return {_RISK: 100 * predictions.risks[rows, -1], **inputs}


def _spread(feature: Feature, values: FloatArray, edges: tuple[float, ...] | None = None) -> Spread:
    known = values[~np.isnan(values)]
    if not len(known):
        return Spread(feature, edges or (), (0,) * (len(edges or ()) + 1), len(values), "none recorded")
    if edges is None:
        edges = tuple(np.unique(np.quantile(known, np.arange(10) / 10, method="lower")).tolist())
    counts = np.bincount(np.searchsorted(edges, known), minlength=len(edges) + 1)
    low, median, high = map(figure, np.quantile(known, [0.1, 0.5, 0.9]))
    typical = f"{known.mean():.0%}" if feature.scale is Scale.FLAG else f"{median} ({low} to {high}) {feature.unit}"
    return Spread(feature, edges, tuple(counts.tolist()), len(values) - len(known), typical.strip())


def _values_moved(before: FloatArray, after: FloatArray) -> bool:
    """Whether two histograms differ by a large stability index, and by more than chance.

    With no real shift, the index of samples of n and m is a chi-square variable times (1/n + 1/m).
    """
    if not (before.sum() and after.sum()):
        return False
    held = before + after > 0
    index = stability_index(before[held], after[held])
    return index >= _LARGE_INDEX and chdtrc(held.sum() - 1, index / (1 / before.sum() + 1 / after.sum())) < _CHANCE
