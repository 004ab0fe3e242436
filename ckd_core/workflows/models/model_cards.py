"""A model's card: one self-contained file, in the order that TRIPOD+AI asks for."""

from dataclasses import replace

from ckd_core.access.actors import Permission
from ckd_core.access.datasets import contents
from ckd_core.cohorts.table_rules import inside_study
from ckd_core.reports.disclosure import WHAT_IS_HIDDEN, Disclosure
from ckd_core.reports.document import Note, Part, Section, Text
from ckd_core.reports.models import model_card, runs
from ckd_core.reports.wording import SYNTHETIC
from ckd_core.scoring.care import shows_si_units
from ckd_core.scoring.catalogue import card_of
from ckd_core.scoring.view import View
from ckd_core.studies.questions import population_of
from ckd_core.workflows.models import performance
from ckd_core.workflows.models.performance import drivers_of
from ckd_core.workflows.research.reporting import comparisons, evidence_of, labelled_html, trained_view


def card_sections(view: View) -> list[Section]:
    """Results are on the view's dataset, which for a model trained elsewhere is an external validation."""
    judged = (view.scoring.past or view.scoring.today).predictions()
    run, held = view.model.run, contents(view.actor, view.dataset)
    card = card_of(run) if run and not view.model.is_equation else None
    dated = view.source.dated
    study = view.scoring.study if dated or (card and card.study and card.rules_apply_to_tables) else None
    if study and not dated:
        study = study.without_dated_rules()
    disclosure = Disclosure()
    evidence = evidence_of(view, disclosure)
    # The results have the first claim on what can be shown.
    results = [Section("Performance", (Note(f"Not measured. {view.why_no_past or 'Nobody is scored.'}"),))]
    if evidence.follow_up is not None and len(evidence.risk):
        results = performance.card_results(view, evidence)

    through = view.source.complete_day or view.source.care_day
    span = f", with records from {held.first_date} to {through}" if view.source.dated else ""
    data = f"Results are on '{view.dataset.name}', version {view.dataset.version}{span}."
    if card and run:
        data += (
            " The model was developed on them."
            if view.scoring.own_data
            else f" The model was developed on '{run.dataset_name}'."
        )
    notes = [Note(SYNTHETIC)] if view.dataset.synthetic else []
    found = [
        model_card.intended_use(view.model.label, view.question, judged, view.scoring.study.caution),
        Section("Data", (Text(data), *notes, Note(WHAT_IS_HIDDEN))),
    ]
    participants: list[Part] = [Text(population_of(study, dated) if study else "Every row of the table.")]
    if evidence.follow_up is not None:
        ids, si = evidence.patients["patient_id"], shows_si_units(view.actor, view.dataset)
        participants += runs.cohort_section(inside_study(judged.cohort), view.model.horizons, disclosure, ids, si).parts
    drivers = drivers_of(view) if judged.scored.any() else None
    found += [
        Section("Participants", participants),
        model_card.outcome_section(judged, study if dated else None),
        replace(runs.features_section(card.feature_steps if card else (), drivers, exported=True), title="Predictors"),
        model_card.missing_data(judged, disclosure, view.scoring.fills_past_gaps and not view.why_no_past),
        model_card.methods(judged),
        *results,
    ]
    cautions: tuple[str, ...] = ()
    facts = {"Model": view.model.name}
    if card and run:
        compared = comparisons(card, exported=True)
        found += compared
        cautions = tuple(part.text for each in compared for part in each.parts if isinstance(part, Note))
        trained = {"Trained": f"{run.created:%Y-%m-%d}, as version {run.version}", "Seed": str(card.seed)}
        facts |= trained | {"Data digest (SHA-256)": card.data_digest} | card.libraries
    return [*found, model_card.limitations(cautions), model_card.versions(facts)]


def card_html(view: View) -> str:
    view.actor.require(Permission.EXPORT)
    view = trained_view(view)
    return labelled_html(view, f"Model card: {view.model.label}", f"Predicting {view.question}", card_sections(view))
