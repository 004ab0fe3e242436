"""The commands that train, evaluate, score and explain."""

from datetime import datetime
from typing import Annotated

import typer

from ckd_core.cli.engines import Engine, EngineName, Master, owner_on
from ckd_core.cli.studies import ArmName
from ckd_core.cli.terminal import AsJson, DatasetName, OutFile, print_json, progress_bar, write_out

AsOf = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="For records. Default: the complete-through date.")
]
ModelName = Annotated[
    str, typer.Option("--model", help="A trained model, NAME/LEARNER, or an equation such as kfre-4-uk.")
]


def train(
    dataset: DatasetName,
    name: Annotated[str, typer.Option(help="The model's name.")],
    study: Annotated[
        str | None, typer.Option(help="For records: a preset or a TOML file. Default: kidney-failure.")
    ] = None,
    arm: ArmName = None,
    learner: Annotated[str | None, typer.Option(help="Such as xgboost, cox or logistic. Default: the best.")] = None,
    horizon: Annotated[list[str] | None, typer.Option(help="Such as 6m or 2y. Default: 2y and 5y.")] = None,
    predictor: Annotated[list[str] | None, typer.Option(help="A column to add to the recognised ones.")] = None,
    leave_out: Annotated[list[str] | None, typer.Option(help="A recognised column not to use.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Fit to a weighted sample of about N patients. Default: everyone."),
    ] = None,
    engine: EngineName = Engine.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Train on a dataset with outcomes, and compare with KFRE and with age and sex alone."""
    from ckd_core.cli.results import run_json
    from ckd_core.evaluation.comparison import candidate_label
    from ckd_core.reports.run_sections import comparison_section, later_section
    from ckd_core.reports.text import as_text
    from ckd_core.studies.files import DEFAULT, load_study
    from ckd_core.studies.horizons import Horizon
    from ckd_core.workflows.catalogue import card_of
    from ckd_core.workflows.preparing import train_and_prepare
    from ckd_core.workflows.training import TrainingRequest

    horizons, loaded = (
        tuple(map(Horizon.parse, horizon or ())),
        load_study(study or DEFAULT, arm) if study or arm else None,
    )
    request = TrainingRequest(
        dataset, name, learner, horizons, tuple(predictor or ()), tuple(leave_out or ()), seed, loaded, sample=sample
    )
    with progress_bar() as progress:
        run = train_and_prepare(owner_on(engine, master), request, progress)
    card = card_of(run)
    if as_json:
        print_json(run_json(run, card))
        return
    print(as_text(comparison_section(card.comparison, card.outcome, card.horizons, card.notes)), end="\n\n")
    if card.later:
        print(as_text(later_section(card.later)), end="\n\n")
    print(f"'{run.name}' is {candidate_label(card.chosen)}.")
    _say_if_synthetic(run.synthetic)


def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    on: Annotated[str | None, typer.Option(metavar="DATASET", help="Default: the training data, held out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model against what happened, on patients that it did not learn from."""
    from ckd_core.cli.results import later_json
    from ckd_core.reports.performance import performance_table
    from ckd_core.workflows import performance
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.preparing import Needed, prepare

    view = performance.evaluation_view(owner(), model, on)
    with progress_bar() as progress:
        prepare(view, Needed.PAST, progress)
    measured = performance.evaluate(view)
    if as_json:
        about = {"model": view.model.name, "dataset": view.dataset.name, "outcome": view.model.outcome}
        horizons = {horizon.key: figures for horizon, figures in measured.items()}
        later = later_json(performance.later_period(view))
        print_json({**about, "synthetic": view.dataset.synthetic, "horizons": horizons, "later_period": later})
        return
    print(f"{view.model.label} on '{view.dataset.name}': {view.model.outcome}")
    print(performance_table("Horizon", {h.label: figures for h, figures in measured.items()}).to_string(index=False))
    _say_if_synthetic(view.dataset.synthetic)


def score(
    dataset: DatasetName,
    model: ModelName,
    out: OutFile,
    horizon: Annotated[str | None, typer.Option(help="Whose cutoffs give the tier. Default: the longest.")] = None,
    as_of: AsOf = None,
    engine: EngineName = Engine.DUCKDB,
    master: Master = None,
    as_json: AsJson = False,
) -> None:
    """Write every patient's risks and tier, or why they have none."""
    from ckd_core.reports.cutoffs import policy_in_words
    from ckd_core.reports.spreadsheet import csv_bytes
    from ckd_core.studies.horizons import Horizon
    from ckd_core.workflows.preparing import Needed, prepare
    from ckd_core.workflows.tiers import current_policy
    from ckd_core.workflows.view import open_view
    from ckd_core.workflows.worklist import score_table

    actor = owner_on(engine, master)
    view = open_view(
        actor, dataset, model, Horizon.parse(horizon) if horizon else None, as_of.date() if as_of else None
    )
    with progress_bar() as progress:
        prepare(view, Needed.TODAY, progress)
    table, policy = score_table(view), current_policy(view)
    write_out(out, csv_bytes(table), f"Scores by {view.model.label}", dataset)
    scored = int(table["not_scored_reason"].isna().sum())
    if as_json:
        tiers = {
            "horizon": view.horizon.key,
            "policy": policy.version,
            "cutoffs": policy.cutoffs.values,
            "local_cutoffs": policy.local,
        }
        print_json({"model": view.model.name, "patients": len(table), "scored": scored, **tiers})
        return
    print(f"Scored {scored:,} of {len(table):,} patients with {view.model.label}, into {out}.")
    print(f"Tiers are for {view.question}, by {policy.label}: {policy_in_words(policy)}.")
    _say_if_synthetic(view.dataset.synthetic)


def explain(
    dataset: DatasetName,
    model: ModelName,
    patient: Annotated[str, typer.Option(metavar="ID")],
    horizon: Annotated[str | None, typer.Option(help="Default: the longest.")] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Give one patient's risk, and the reasons that add up to it."""
    from ckd_core.studies.horizons import Horizon
    from ckd_core.tiers.policy import percent
    from ckd_core.workflows import patients
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.preparing import Needed, prepare
    from ckd_core.workflows.view import open_view

    view = open_view(
        owner(), dataset, model, Horizon.parse(horizon) if horizon else None, as_of.date() if as_of else None
    )
    with progress_bar() as progress:
        prepare(view, Needed.TODAY, progress)
    explanation = patients.explain(view, patient)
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
