"""The commands that train, evaluate, score and explain."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ckd_core.cli.terminal import AsJson, DatasetName, OutFile, print_json, progress_bar

if TYPE_CHECKING:
    from ckd_core.evaluation.comparison import Result

ModelName = Annotated[
    str, typer.Option("--model", help="A trained model, NAME/LEARNER, or an equation such as kfre-4-uk.")
]


def train(
    dataset: DatasetName,
    name: Annotated[str, typer.Option(help="The model's name.")],
    learner: Annotated[str | None, typer.Option(help="xgboost, cox or logistic. Default: the best.")] = None,
    horizon: Annotated[list[str] | None, typer.Option(help="Such as 6m or 2y. Default: 2y and 5y.")] = None,
    predictor: Annotated[list[str] | None, typer.Option(help="A column to add to the recognised ones.")] = None,
    leave_out: Annotated[list[str] | None, typer.Option(help="A recognised column not to use.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Train on a dataset with outcomes, and compare with KFRE and with age and sex alone."""
    from ckd_core.evaluation.comparison import candidate_label
    from ckd_core.reports.performance import comparison_tables
    from ckd_core.studies.horizons import Horizon
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.catalogue import card_of
    from ckd_core.workflows.training import TrainingRequest, train_model

    horizons = tuple(map(Horizon.parse, horizon or ()))
    request = TrainingRequest(dataset, name, learner, horizons, tuple(predictor or ()), tuple(leave_out or ()), seed)
    with progress_bar() as progress:
        run = train_model(owner(), request, progress)
    card = card_of(run)
    comparison = card.comparison
    if as_json:
        print_json(
            {
                "model": run.name,
                "version": run.version,
                "learner": card.chosen,
                "recommended": comparison.recommended,
                "reason": comparison.reason,
                "predictors": card.predictors,
                "candidates": _by_candidate(comparison.results),
                "beside_equations": _by_candidate(comparison.beside_equations),
                "notes": card.notes,
                "synthetic": run.synthetic,
            }
        )
        return
    for each in card.horizons:
        print(f"{card.outcome} {each.within}, on held-out patients")
        for table in comparison_tables(comparison, each):
            print(table.to_string(index=False), end="\n\n")
    print(comparison.reason, *card.notes, f"'{run.name}' is {candidate_label(card.chosen)}.", sep="\n")
    _say_if_synthetic(run.synthetic)


def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    on: Annotated[str | None, typer.Option(metavar="DATASET", help="Default: the training data, held out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model against what happened, on patients that it did not learn from."""
    from ckd_core.reports.performance import performance_table
    from ckd_core.workflows import performance
    from ckd_core.workflows.actors import owner

    view = performance.evaluation_view(owner(), model, on)
    measured = performance.evaluate(view)
    if as_json:
        about = {"model": view.model.name, "dataset": view.dataset.name, "outcome": view.model.outcome}
        horizons = {horizon.key: figures for horizon, figures in measured.items()}
        print_json({**about, "synthetic": view.dataset.synthetic, "horizons": horizons})
        return
    print(f"{view.model.label} on '{view.dataset.name}': {view.model.outcome}")
    print(performance_table("Horizon", {h.label: figures for h, figures in measured.items()}).to_string(index=False))
    _say_if_synthetic(view.dataset.synthetic)


def score(
    dataset: DatasetName,
    model: ModelName,
    out: OutFile,
    horizon: Annotated[str | None, typer.Option(help="Whose cutoffs give the tier. Default: the longest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write every patient's risks and tier, or why they have none."""
    from ckd_core.reports.spreadsheet import csv_bytes
    from ckd_core.studies.horizons import Horizon
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.patients import score_table
    from ckd_core.workflows.tiers import current_policy
    from ckd_core.workflows.view import open_view

    view = open_view(owner(), dataset, model, Horizon.parse(horizon) if horizon else None)
    table, policy = score_table(view), current_policy(view)
    out.write_bytes(csv_bytes(table))
    scored = int(table["not_scored_reason"].isna().sum())
    if as_json:
        tiers = {"horizon": view.horizon.key, "policy": policy.version, "cutoffs": policy.cutoffs.values}
        print_json({"model": view.model.name, "patients": len(table), "scored": scored, **tiers})
        return
    print(f"Scored {scored:,} of {len(table):,} patients with {view.model.label}, into {out}.")
    print(f"Tiers are for {view.question}, by {policy.label}: {'; '.join(policy.cutoffs.ranges)}.")
    _say_if_synthetic(view.dataset.synthetic)


def explain(
    dataset: DatasetName,
    model: ModelName,
    patient: Annotated[str, typer.Option(metavar="ID")],
    horizon: Annotated[str | None, typer.Option(help="Default: the longest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give one patient's risk, and the reasons that add up to it."""
    from ckd_core.studies.horizons import Horizon
    from ckd_core.tiers.policy import percent
    from ckd_core.workflows import patients
    from ckd_core.workflows.actors import owner
    from ckd_core.workflows.view import open_view

    view = open_view(owner(), dataset, model, Horizon.parse(horizon) if horizon else None)
    explanation = patients.explain(view, patient)
    if as_json:
        print_json(explanation)
        return
    print(f"{view.model.label}, {view.question}: {percent(explanation.risk)}")
    print(f"{explanation.base:+7.3f}  {explanation.reference} ({explanation.link} scale)")
    for reason in explanation.contributions:
        print(f"{reason.contribution:+7.3f}  {reason.text}")
    _say_if_synthetic(view.dataset.synthetic)


def _by_candidate(results: "Sequence[Result]") -> dict[str, dict[str, object]]:
    nested: dict[str, dict[str, object]] = {}
    for result in results:
        nested.setdefault(result.candidate, {})[result.horizon.key] = result.performance
    return nested


def _say_if_synthetic(synthetic: bool) -> None:
    from ckd_core.reports.wording import SYNTHETIC

    if synthetic:
        print(SYNTHETIC)
