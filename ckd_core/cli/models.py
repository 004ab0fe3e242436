"""The commands that train, evaluate, score and explain, and put a model in service."""

import shlex
import sys
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from ckd_core.cli.options import AsJson, DatasetName, EngineChoice, EngineName, Master, OutFile, date_option
from ckd_core.cli.studies import STUDIES, ArmName
from ckd_core.cli.terminal import owner, print_json, print_list, write_table
from ckd_core.progress import progress_bar

_MODELS = (
    "A name from ckd train, NAME/LEARNER, or an equation: kfre-4-uk, "
    "or kfre-4-, -6- or -8- with north-america or international; ckdpc-decline; ckdpc-onset."
)
AsOf = Annotated[datetime | None, date_option("For dated records. Default: the newest day on record.")]
ModelName = Annotated[str, typer.Option("--model", help=_MODELS)]


def train(
    dataset: DatasetName,
    name: Annotated[str, typer.Option(help="The model's name.")],
    study: Annotated[str | None, typer.Option(help=f"For dated records. {STUDIES} Default: kidney-failure.")] = None,
    arm: ArmName = None,
    learner: Annotated[
        str | None, typer.Option(help="Such as xgboost, cox or logistic. Default: the local model.")
    ] = None,
    horizon: Annotated[
        list[str] | None,
        typer.Option(metavar="H", help="Such as 6m or 2y. Repeatable. Default: the study's, or 2y and 5y."),
    ] = None,
    predictor: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to add to the recognised ones. Repeatable.")
    ] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A recognised column not to use. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same model.")] = 0,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Fit to a weighted sample of about N patients. Default: at most 100,000."
        ),
    ] = None,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Train models on a dataset with outcomes.

    They are compared with KFRE, and with age and sex alone, on held-out patients.
    """
    from ckd_core.cli.results import run_json
    from ckd_core.evaluation.comparison import candidate_label
    from ckd_core.reports.document import as_text
    from ckd_core.reports.models.runs import comparison_section, later_section
    from ckd_core.scoring.catalogue import card_of, chosen_of
    from ckd_core.workflows import scripting
    from ckd_core.workflows.jobs.waiting import in_turn
    from ckd_core.workflows.models.training import train_model

    request = scripting.training_request(
        dataset, name, study, arm, learner, horizon or (), predictor or (), leave_out or (), seed, sample
    )
    actor = owner(engine, master)
    with in_turn(actor, dataset), progress_bar() as progress:
        run = train_model(actor, request, progress)
    card = card_of(run)
    if as_json:
        print_json(run_json(run, card))
        return
    print(as_text(comparison_section(card.comparison, card.outcome, card.horizons, card.notes)), end="\n\n")
    if card.later:
        print(as_text(later_section(card.later)), end="\n\n")
    print(f"'{run.name}' is {candidate_label(card.chosen)}.")
    if not (card.study and card.study.retrospective):
        command = shlex.join(["ckd", "service", dataset, "--model", chosen_of(run), "--reason", "WHY"])
        print(f"No worklist has changed. To put it in service: {command}")
    _say_if_synthetic(run.synthetic)


def list_models(dataset: DatasetName, as_json: AsJson = False) -> None:
    """List the models that can score a dataset."""
    from ckd_core.access.datasets import find_dataset
    from ckd_core.scoring.catalogue import left_out
    from ckd_core.workflows.scripting import model_table

    rows = model_table(owner(), dataset)
    print_list("models", rows if as_json else rows.assign(horizons=rows["horizons"].map(" ".join)), as_json)
    for why in left_out(owner(), find_dataset(owner(), dataset)):
        print(why, file=sys.stderr)


def service(
    dataset: DatasetName,
    model: ModelName,
    reason: Annotated[str, typer.Option(help="Why. It is kept with the decision.")],
    as_json: AsJson = False,
) -> None:
    """Put a model in service, for the worklist and alerts.

    The cutoffs in force are carried over, where the outcome and horizon are the same.
    """
    from ckd_core.reports.population.cutoffs import moves_table
    from ckd_core.workflows import scripting

    with progress_bar() as progress:
        view = scripting.todays_view(owner(), dataset, model, None, None, progress)
        change = scripting.service(view, reason, progress)
    if as_json:
        print_json(asdict(change) | {"moves": change.moves.to_dict("index")})
        return
    print(f"{view.model.label} is in service on '{dataset}', for {view.question}: {change.cutoffs}.")
    print(*change.cautions, f"Patients who changed tier: {change.changed_tier:,}", sep="\n")
    print(moves_table(change.moves, "Before", "Now").to_string(index=False))
    _say_if_synthetic(view.dataset.synthetic)


def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODELS)],
    on: Annotated[
        str | None, typer.Option(metavar="DATASET", help="One with outcomes. Default: the training data.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model against what happened.

    Each patient is scored by a fit that did not learn from them.
    """
    from ckd_core.cli.results import later_json
    from ckd_core.reports.models.equations import GAPS_FILLED
    from ckd_core.reports.models.runs import performance_table
    from ckd_core.reports.wording import DEATHS_UNKNOWN
    from ckd_core.workflows import scripting
    from ckd_core.workflows.models import performance

    with progress_bar() as progress:
        view = scripting.past_view(owner(), model, on, progress)
        measured, deaths_unknown = performance.evaluate(view), bool(view.past and view.past.deaths_unknown)
    if as_json:
        about = {"model": view.model.name, "dataset": view.dataset.name, "outcome": view.model.outcome}
        horizons = {horizon.key: figures for horizon, figures in measured.items()}
        later = later_json(performance.later_period(view))
        known = {"in_training": view.past.in_training if view.past else 0, "deaths_unknown": deaths_unknown}
        print_json({**about, **known, "synthetic": view.dataset.synthetic, "horizons": horizons, "later_period": later})
        return
    print(f"{view.model.label} on '{view.dataset.name}': {view.model.outcome}")
    print(performance_table("Horizon", {h.label: figures for h, figures in measured.items()}).to_string(index=False))
    if note := performance.in_training_note(view):
        print(note)
    if view.scoring.fills_past_gaps:
        print(GAPS_FILLED)
    if deaths_unknown:
        print(DEATHS_UNKNOWN)
    _say_if_synthetic(view.dataset.synthetic)


def score(
    dataset: DatasetName,
    model: ModelName,
    out: OutFile,
    horizon: Annotated[
        str | None, typer.Option(help="The risk that sets the tier, such as 2y. Default: the longest.")
    ] = None,
    as_of: AsOf = None,
    engine: EngineName = EngineChoice.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write every patient's risks and tier as CSV.

    A patient who has no risk is listed with the reason. An equation gives a range where inputs are missing.
    """
    from ckd_core.reports.models.equations import NO_PUBLISHED_BANDS
    from ckd_core.scoring.in_service import current_policy
    from ckd_core.tiers.policy import OWN_CUTOFFS
    from ckd_core.workflows import scripting

    day = as_of.date() if as_of else None
    with progress_bar() as progress:
        view = scripting.todays_view(owner(engine, master), dataset, model, horizon, day, progress)
        scores, policy = scripting.scores(view, progress), current_policy(view)
        write_table(out, scores, progress)
    table = scores.rows
    scored = int(table["not_scored_reason"].isna().sum())
    ranged = int((table["risk_low"].notna() & table["not_scored_reason"].notna()).sum()) if "risk_low" in table else 0
    if as_json:
        counts = {"model": view.model.name, "patients": len(table), "scored": scored, "horizon": view.horizon.key}
        counts["range_only"] = ranged
        tiers = {"policy": policy.version, "cutoffs": policy.cutoffs.values, "local_cutoffs": policy.local}
        print_json(counts | tiers)
        return
    print(f"Scored {scored:,} of {len(table):,} patients with {view.model.label}, into {out}.")
    if ranged:
        print(f"Patients who lack an input, and have only a range (risk_low, risk_high): {ranged:,}.")
    print(f"Tiers are for {view.question}, by {policy.label}: {policy.in_words}.")
    if view.model.outcome in OWN_CUTOFFS and not policy.version:
        print(NO_PUBLISHED_BANDS)
    _say_if_synthetic(view.dataset.synthetic)


def explain(
    dataset: DatasetName,
    model: ModelName,
    patient: Annotated[str, typer.Option(metavar="ID", help="The patient's id.")],
    horizon: Annotated[str | None, typer.Option(help="Such as 2y. Default: the longest.")] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Give one patient's risk, and the reasons for it."""
    from ckd_core.tiers.policy import percent
    from ckd_core.workflows import scripting

    with progress_bar() as progress:
        view = scripting.todays_view(owner(), dataset, model, horizon, as_of.date() if as_of else None, progress)
        explanation = scripting.explanation(view, patient, progress)
    if as_json:
        print_json(explanation)
        return
    print(f"{view.model.label}, {view.question}: {percent(explanation.risk)}")
    print(f"{explanation.base:+7.3f}  {explanation.reference} ({explanation.link} scale)")
    for reason in explanation.contributions:
        print(f"{reason.contribution:+7.3f}  {reason.text}")
    _say_if_synthetic(view.dataset.synthetic)


def _say_if_synthetic(synthetic: bool) -> None:
    from ckd_core.reports.wording import SYNTHETIC

    if synthetic:
        print(SYNTHETIC)
