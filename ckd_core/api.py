"""The Python API, for notebooks and scripts: `from ckd_core import api as ckd`. No other module is public.

Functions do what the commands do, in the same workspace (`CKD_WORKSPACE`), with the same checks and audit entries.
`kfre` and `egfr` need no workspace. Risks are fractions, horizons are written "6m" or "2y", and bad input is `Refused`.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, fields
from datetime import date, datetime
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ckd_core.access import datasets
from ckd_core.access.actors import Actor, owner
from ckd_core.embeddings.method import MapMethod
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import Result
from ckd_core.evaluation.performance import Performance
from ckd_core.explain.patient import Reason
from ckd_core.ingest.database.source import DatabaseSource, is_url
from ckd_core.ingest.frames import egfr_of
from ckd_core.ingest.proposal import Answers
from ckd_core.ingest.report import SET_ASIDE_COLUMNS
from ckd_core.progress import progress_bar
from ckd_core.reports.data.quality import concerns
from ckd_core.scoring import catalogue
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.workflows import scripting
from ckd_core.workflows.clinic.letters import LetterChoice, LettersWritten
from ckd_core.workflows.data import demo, importing
from ckd_core.workflows.data.holds import Held
from ckd_core.workflows.data.names import DEMO
from ckd_core.workflows.data.quality import review_dataset
from ckd_core.workflows.data.sources import DataOrigin, import_from, update_from
from ckd_core.workflows.jobs.faults import naming_damage
from ckd_core.workflows.jobs.waiting import in_turn
from ckd_core.workflows.models import performance
from ckd_core.workflows.models.service import ServiceChange
from ckd_core.workflows.models.training import train_model
from ckd_core.workflows.population.care_quality import quality_table, results
from ckd_core.workflows.research.disease_maps import build_disease_map
from ckd_core.workflows.scripting import Reversion, Site
from ckd_core.workflows.site.audit import hand_over
from ckd_core.workflows.site.backups import Damage, check_workspace

__all__ = [
    "DatabaseSource",
    "Explanation",
    "Held",
    "Imported",
    "LettersWritten",
    "Refused",
    "Reversion",
    "ServiceChange",
    "Site",
    "Trained",
    "Updated",
    "check",
    "cohort",
    "egfr",
    "embed",
    "evaluate",
    "explain",
    "import_data",
    "kfre",
    "letters",
    "list_datasets",
    "list_models",
    "load_demo",
    "quality",
    "revert",
    "score",
    "service",
    "site",
    "train",
    "update",
    "worklist",
]

_Path = str | PathLike[str]
_Source: TypeAlias = _Path | Sequence[_Path] | pd.DataFrame | Mapping[str, pd.DataFrame] | DatabaseSource
_FIGURES = [each.name for each in fields(Performance)]


@dataclass(frozen=True, eq=False)
class Imported:
    """One version of a dataset. `notes` say what was converted or assumed, and what could change a conclusion."""

    dataset: str
    version: int
    patients: int
    rows_read: int
    rows_kept: int
    notes: tuple[str, ...]
    set_aside: pd.DataFrame = field(repr=False)
    """The rows and values that were not used: `file, line, column, value, reason`."""


@dataclass(frozen=True, eq=False)
class Updated:
    """`version` is the dataset's newest. `imported` is None where the files brought nothing new."""

    dataset: str
    version: int
    imported: Imported | None
    alerts: int
    alerts_closed: int
    digests_sent: int
    unfinished: tuple[str, ...]
    """What could not be scored or mailed, and is left for the next run."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A training run. `model` stands for `learner`. Each table has `candidate`, then the columns of `evaluate`."""

    model: str
    version: int
    learner: str
    recommended: str
    reason: str
    predictors: tuple[str, ...]
    notes: tuple[str, ...]
    synthetic: bool
    candidates: pd.DataFrame = field(repr=False)
    """Each learner, and age and sex alone, on the same held-out patients."""
    beside_equations: pd.DataFrame = field(repr=False)
    """Those and KFRE, on the patients that KFRE scores. Empty where it does not apply."""
    later_period: pd.DataFrame = field(repr=False)
    """The candidates at the study's later index date. Empty where it has none."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """link(risk) = base + the sum of the contributions. `link` is "logit" or "cloglog"; `base` is for `reference`."""

    risk: float
    link: str
    base: float
    reference: str
    contributions: pd.DataFrame = field(repr=False)
    """`feature, label, value, contribution, text`, largest first."""


@naming_damage()
def load_demo(patients: int | None = None, *, seed: int | None = None) -> Imported:
    """Make synthetic patients (30,000 by default) as the dataset "demo". With no arguments, one that exists is kept."""
    actor = _owner()
    if patients is None and seed is None and any(each.name == DEMO for each in datasets.list_datasets(actor)):
        return _imported(actor, datasets.find_dataset(actor, DEMO))
    count = demo.PATIENTS if patients is None else _whole("patients", patients, 100)
    with progress_bar() as progress:
        return _imported(actor, demo.make_demo(actor, count, _whole("seed", seed or 0, 0), progress))


@naming_damage()
def import_data(
    source: _Source,
    name: str,
    *,
    columns: Mapping[str, str] | None = None,
    answers: Mapping[str, str] | None = None,
    outcome: str | None = None,
    complete_through: date | str | None = None,
) -> Imported:
    """Store files, folders or zips, a DataFrame, or DataFrames by table name, as the next version of a dataset.

    `source` may also be a database's URL or a `DatabaseSource`, whose password is in `CKD_SOURCE_PASSWORD`.
    `columns` gives headers their roles, as in `{"GFR_VALUE": "egfr"}`. `answers` settles what a refusal asked:
    `--answer acr_unit=mg/g` is `{"acr_unit": "mg/g"}`. It warns if any row or value was set aside.
    """
    actor, through = _owner(), _day(complete_through)
    given = Answers(dict(columns or {}), dict(answers or {}), outcome)
    with progress_bar() as progress, _origin(actor, source) as origin:
        stored = import_from(actor, origin, name, given, progress, through)
    return _with_warning(_imported(actor, stored))


@naming_damage()
def update(
    source: _Source | None,
    name: str,
    *,
    columns: Mapping[str, str] | None = None,
    answers: Mapping[str, str] | None = None,
    complete_through: date | str | None = None,
    accept: bool = False,
    full: bool = False,
) -> Updated:
    """Add an extract to a dataset that exists, rescore, raise alerts and mail digests.

    With no `source`, fetch what is new in the dataset's database, or with `full` all of it; if it has none, only retry.
    The arguments are those of `import_data`. A doubtful extract raises `Held` and stores nothing, unless `accept`.
    It warns if anything was set aside, or is left for the next run.
    """
    actor, through, given = _owner(), _day(complete_through), Answers(dict(columns or {}), dict(answers or {}))
    if not isinstance(accept, bool):
        raise Refused(f"accept must be True or False, not {accept!r}.")
    with progress_bar() as progress, _origin(actor, [] if source is None else source) as origin:
        done = update_from(actor, origin, name, through, progress, given, accept, bool(full))
    if done.unfinished:
        warnings.warn(" ".join([*done.unfinished, "No alert is lost: the next run tries again."]), stacklevel=2)
    return Updated(
        dataset=done.dataset.name,
        version=done.dataset.version,
        imported=_with_warning(_imported(actor, done.dataset)) if done.imported else None,
        alerts=done.alerts.raised,
        alerts_closed=done.alerts.closed,
        digests_sent=done.digests.sent if done.digests else 0,
        unfinished=done.unfinished,
    )


@naming_damage()
def revert(dataset: str, to: int, *, reason: str = "") -> Reversion:
    """Return to a version, as a new newest one, and withdraw the alerts of those that are undone. Marks are kept.

    It gives `dataset, version, restores, alerts_withdrawn, alerts_reopened`.
    """
    with progress_bar() as progress:
        return scripting.revert(_owner(), dataset, _whole("to", to, 1), reason, progress)


def check() -> pd.DataFrame:
    """Each damaged file in the workspace: `path, what, fault, advice`. It is empty where all is whole."""
    with progress_bar() as progress:
        found = check_workspace(_owner(), progress)
    return pd.DataFrame(map(asdict, found), columns=[each.name for each in fields(Damage)])


def site(
    *, region: str | None = None, default_dataset: str | None = None, race_term: bool | None = None, reason: str = ""
) -> Site:
    """The site's settings, after any change: `region, kfre, default_dataset, on_another_region, race_term`.

    `race_term` says whether `ckdpc-onset` uses race. It and a new default need a `reason`.
    """
    return scripting.site_settings(_owner(), region, default_dataset, reason, race_term)


def list_datasets() -> pd.DataFrame:
    """Each one's newest version: `dataset, version, shape, patients, outcome, complete_through, synthetic, default`."""
    return scripting.dataset_table(_owner())


@naming_damage()
def list_models(dataset: str) -> pd.DataFrame:
    """Those that the dashboard offers for the dataset: `model, label, outcome, horizons, recommended, in_service`.

    Until the site's region is chosen, every form of KFRE that the data support is listed.
    """
    return scripting.model_table(_owner(), dataset)


@naming_damage()
def service(dataset: str, model: str, reason: str) -> ServiceChange:
    """Put a model in service for the dataset's worklist and alerts, carrying over the cutoffs in force."""
    with progress_bar() as progress:
        return scripting.service(
            scripting.todays_view(_owner(), dataset, model, None, None, progress), reason, progress
        )


@naming_damage()
def worklist(dataset: str) -> pd.DataFrame:
    """Every living patient, most urgent first: `patient_id, urgency, next_action, kinds, egfr, egfr_date, risk, tier`.

    `risk` is that of kidney failure, by the model in service at its longest horizon. More columns follow.
    """
    actor = _owner()
    with progress_bar() as progress:
        return hand_over(actor, scripting.worklist(scripting.todays_clinic(actor, dataset, progress), progress))


@naming_damage()
def quality(dataset: str) -> pd.DataFrame:
    """The quality of care by practice and quarter: `measure, clinic, period_end, numerator, denominator`.

    A measure that the data cannot support has no rows, and `attrs["not_measured"]` says what is missing.
    """
    actor = _owner()
    with progress_bar() as progress:
        measured = scripting.care_quality(actor, dataset, progress)
    rows = hand_over(actor, quality_table(actor, measured))
    rows.attrs["not_measured"] = {each.measure.name: each.why_not for each in results(measured) if each.why_not}
    return rows


@naming_damage()
def letters(
    dataset: str,
    kind: str,
    out: _Path,
    *,
    patients: str | Iterable[str] | None = None,
    clinics: str | Iterable[str] = (),
    providers: str | Iterable[str] = (),
    urgencies: str | Iterable[str] = (),
    first: int | None = None,
    skip: int = 0,
) -> LettersWritten:
    """Write one Word file of `referral`, `gp` or `patient` letters: to those named, or else to all who are due one."""

    def texts(given: str | Iterable[str]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(map(str, given))

    named = () if patients is None else texts(patients)
    if patients is not None and not named:
        raise Refused("The list of patients is empty. To write to everyone who is due a letter, leave it out.")
    choice = LetterChoice(named, texts(clinics), texts(providers), texts(urgencies), first, skip)
    with progress_bar() as progress:
        return scripting.letters(_owner(), dataset, kind, choice, Path(out), progress)


@naming_damage()
def cohort(dataset: str, study: _Path = DEFAULT, *, arm: str | None = None) -> pd.DataFrame:
    """Who is eligible for a study (a preset or a TOML file): `patient_id, index_date, followup_days, event, death`."""
    actor = _owner()
    with progress_bar() as progress:
        sample = scripting.eligible(actor, dataset, load_study(str(study), arm), progress)
        return hand_over(actor, scripting.cohort(actor, sample))


@naming_damage()
def train(
    dataset: str,
    name: str,
    *,
    study: _Path | None = None,
    arm: str | None = None,
    learner: str | None = None,
    horizons: Sequence[str] = (),
    predictors: Sequence[str] = (),
    leave_out: Sequence[str] = (),
    seed: int = 0,
    sample: int | None = None,
) -> Trained:
    """Train on a dataset with outcomes, and keep the models under `name`. With no `learner`, it is the local model.

    `predictors` are columns to add to the recognised ones, and `leave_out` those not to use. `sample` fits to a
    weighted sample of about that many patients; the default is at most 100,000. Dated records take a `study`, by
    default of kidney failure.
    """
    request = scripting.training_request(
        dataset,
        name,
        None if study is None else str(study),
        arm,
        learner,
        _texts(horizons),
        _texts(predictors),
        _texts(leave_out),
        _whole("seed", seed, 0),
        None if sample is None else _whole("sample", sample, 1),
    )
    with in_turn(_owner(), dataset), progress_bar() as progress:
        run = train_model(_owner(), request, progress)
    card = catalogue.card_of(run)
    return Trained(
        model=run.name,
        version=run.version,
        learner=card.chosen,
        recommended=card.comparison.recommended,
        reason=card.comparison.reason,
        predictors=card.predictors,
        notes=(*card.notes, *(card.later.cautions if card.later else ())),
        synthetic=run.synthetic,
        candidates=_results(card.comparison.results),
        beside_equations=_results(card.comparison.beside_equations),
        later_period=_results(card.later.results if card.later else ()),
    )


@naming_damage()
def evaluate(model: str, *, on: str | None = None) -> pd.DataFrame:
    """Accuracy on patients that the model did not learn from: those of the dataset `on`, else its own, held out.

    `horizon, n, events, auc, brier, ipa, log_loss, observed, expected, observed_over_expected`; NaN where unknown.
    """
    with progress_bar() as progress:
        view = scripting.past_view(_owner(), model, on, progress)
        measured = performance.evaluate(view)
    return _results(Result(model, *each) for each in measured.items()).drop(columns="candidate")


@naming_damage()
def score(dataset: str, model: str, *, horizon: str | None = None, as_of: date | str | None = None) -> pd.DataFrame:
    """`patient_id, risk_2y, ..., tier, not_scored_reason`. The tier is at `horizon`, by default the longest.

    A published equation adds `risk_low, risk_high` for patients who lack an input, and `ckdpc-onset` adds `assumed`.
    Dated records are scored as of their newest day, or `as_of`.
    """
    with progress_bar() as progress:
        view = scripting.todays_view(_owner(), dataset, model, horizon and str(horizon), _day(as_of), progress)
        return hand_over(view.actor, scripting.scores(view, progress))


@naming_damage()
def explain(
    dataset: str, model: str, patient_id: str, *, horizon: str | None = None, as_of: date | str | None = None
) -> Explanation:
    """The risk that `score` gives one patient, and the reasons that add up to it."""
    with progress_bar() as progress:
        view = scripting.todays_view(_owner(), dataset, model, horizon and str(horizon), _day(as_of), progress)
        found = scripting.explanation(view, str(patient_id), progress)
    reasons = pd.DataFrame(map(asdict, found.contributions), columns=[each.name for each in fields(Reason)])
    return Explanation(found.risk, str(found.link), found.base, found.reference, reasons)


@naming_damage()
def embed(dataset: str, *, method: str = "consensus") -> pd.DataFrame:
    """The disease map, learnt once for each version: `system, code, description, cluster, x, y, v0, v1, ...`.

    `cluster` is 0 for a code in no cluster. `method` is "consensus", or "paper" for skip-gram and average linkage.
    """
    if method not in list(MapMethod):
        raise Refused(f"There is no method '{method}'. Choose {' or '.join(MapMethod)}.")
    actor = _owner()
    with scripting.turn_for_map(actor, dataset, MapMethod(method)), progress_bar() as progress:
        embedding = build_disease_map(actor, dataset, progress, method=MapMethod(method))
        return hand_over(actor, scripting.disease_map(embedding, dataset))


def egfr(patients: pd.DataFrame) -> pd.Series:
    """CKD-EPI 2021 in mL/min/1.73 m², from `age`, `sex` (F or M) and `creatinine_mg_dl` or `creatinine_umol_l`.

    It has the table's index, and is NaN for a child or where an input is missing. Nothing is stored.
    """
    return egfr_of(patients)


def kfre(patients: pd.DataFrame, region: str, *, variables: int = 4) -> pd.DataFrame:
    """The Kidney Failure Risk Equation: `risk_2y, risk_5y, not_scored_reason`, with the table's index.

    `region` is "north-america", "international" or "uk". It reads `age`, `sex`, `egfr`, `acr_mg_g` or `acr_mg_mmol`,
    and `on_krt` if there is one. Six variables add `diabetes` and `hypertension`; eight add `albumin_g_dl`,
    `phosphate_mg_dl`, `bicarbonate_mmol_l` and `calcium_mg_dl`. Nothing is stored.

    A missing eGFR comes from creatinine, by CKD-EPI 2009 for "uk" and otherwise 2021, or else from `cystatin_mg_l`.
    """
    return importing.kfre_risks(patients, region, variables)


def _owner() -> Actor:
    return owner(via="Python")


def _imported(actor: Actor, stored: datasets.Artefact) -> Imported:
    review = review_dataset(actor, stored)
    report, aside = review.report, pd.DataFrame(columns=SET_ASIDE_COLUMNS)
    if report.rows_set_aside or report.values_set_aside:
        aside = hand_over(actor, scripting.set_aside(actor, stored))
    notes = (*report.notes, *concerns(review))
    return Imported(stored.name, stored.version, report.patients, report.rows_read, report.rows_kept, notes, aside)


def _with_warning(imported: Imported) -> Imported:
    if count := len(imported.set_aside):
        warnings.warn(f"Rows or values set aside: {count:,}. The result's set_aside lists them.", stacklevel=3)
    return imported


def _origin(actor: Actor, source: _Source) -> AbstractContextManager[DataOrigin]:
    if isinstance(source, DatabaseSource):
        return nullcontext(source)
    if isinstance(source, pd.DataFrame | Mapping):
        return importing.frames_as_files(actor, source if isinstance(source, Mapping) else {"table": source})
    return nullcontext(DatabaseSource(str(source)) if is_url(source) else _paths(source))


def _results(results: Iterable[Result]) -> pd.DataFrame:
    rows = [{"candidate": each.candidate, "horizon": each.horizon.key, **asdict(each.performance)} for each in results]
    table = pd.DataFrame(rows, columns=["candidate", "horizon", *_FIGURES])
    return table.astype(dict.fromkeys(_FIGURES, float) | {"n": int, "events": int})


def _paths(source: object) -> list[Path]:
    given = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if any(map(is_url, given)):
        raise Refused("Give a database's URL by itself, and not in a list.")
    # An empty path would stand for the whole working folder.
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | PathLike) and each]
    if len(paths) < len(given):
        raise Refused("Give a path, a list of paths, a pandas DataFrame, or a dict of DataFrames by table name.")
    return paths


def _texts(given: object) -> list[str]:
    """One text is one item, and not its letters."""
    return list(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]


def _whole(name: str, given: object, least: int) -> int:
    if not isinstance(given, Integral) or int(given) < least:
        raise Refused(f"{name} must be a whole number, {least} or more, not {given!r}.")
    return int(given)


def _day(given: date | str | None) -> date | None:
    try:
        return None if given is None else datetime.fromisoformat(str(given)).date()
    except ValueError:
        raise Refused(f"'{given}' is not a date. Write it as YYYY-MM-DD.") from None
