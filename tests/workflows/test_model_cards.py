import json
import re

import numpy as np
import pandas as pd

from ckd_core.access.actors import owner
from ckd_core.access.site import set_region
from ckd_core.reports.document import Chart, as_json
from ckd_core.scoring.catalogue import card_of
from ckd_core.scoring.view import open_view
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models import model_cards, performance
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.research import reporting


def three_stages():
    """Nobody is lost, and 7 of the patients in G3a reach kidney failure."""
    random, stages = np.random.default_rng(0), []
    for lowest_egfr, patients, events in ((45, 1400, 7), (30, 900, 90), (15, 400, 150)):
        egfr = random.uniform(lowest_egfr, lowest_egfr + 14.8, patients).round(1)
        stages.append(pd.DataFrame({"egfr": egfr, "event": (np.arange(patients) < events).astype(int)}))
    table = pd.concat(stages, ignore_index=True)
    return table.assign(
        patient_id=[f"P{row}" for row in table.index],
        age=random.integers(30, 90, len(table)),
        sex=random.choice(["F", "M"], len(table)),
        acr_mg_g=np.exp(random.normal(4.5 + table.event, 1)).round(1),
        followup_days=np.where(table.event, random.integers(30, 1800, len(table)), 2200),
    )


def view_of(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    import_dataset(owner(), [tmp_path / "table.csv"], "clinic")
    return open_view(owner(), "clinic", "kfre-4-uk")


def events_under_30(sections, patients):
    """Net benefit is a straight line in the odds of the threshold, and starts at the outcomes that the rule catches."""
    charts = (part.figure for section in sections for part in section.parts if isinstance(part, Chart))
    for line in (line for chart in charts for line in chart.data if line.name == "eGFR under 30"):
        return round(np.polyfit(line.x / (100 - line.x), line.y / 100 * patients, 1)[1])
    return None


def test_a_hidden_count_does_not_follow_from_the_decision_curve(tmp_path):
    view = view_of(three_stages(), tmp_path)
    assert 247 - 90 - events_under_30([performance.decisions(view)], 2700) == 7, "inside the product it does"
    card = {section.title: section for section in model_cards.card_sections(view)}
    events = card["Accuracy by subgroup"].parts[-1].rows.set_index("Subgroup")["Events"]
    assert list(events[["Everyone", "G stage: G3a", "G stage: G3b", "G stage: G4"]]) == ["247", "*", "90", "*"]
    assert events_under_30(card.values(), 2700) is None
    assert any(isinstance(part, Chart) for part in card["Decision curves"].parts)


def test_patients_are_described_in_the_sites_units_except_in_a_commands_report(tmp_path):
    def acr(*sections):
        return set(re.findall(r"(mg/\w+)\", \"[^\"]+\": \"([\d.]+) ", json.dumps(as_json(sections))))

    view_of(three_stages().assign(acr_mg_g=88.4).iloc[::4], tmp_path)
    set_region(owner(), "uk")
    view = reporting.run_study(owner(), TrainingRequest("clinic", "ours", "logistic"), site_units=False)
    assert acr(*reporting.exported_report(view)) == {("mg/g", "88.4")}
    assert acr(*reporting.stored_report(view)) == acr(*model_cards.card_sections(view)) == {("mg/mmol", "10")}
    for region, shown in (("uk", ("mg/mmol", "10")), ("north-america", ("mg/g", "88.4"))):
        set_region(owner(), region)
        assert acr(reporting.training_cohort_section(view)) == acr(reporting.who_is_in_each_tier(view)) == {shown}


def test_the_few_who_have_no_risk_are_counted_nowhere_on_a_card(tmp_path):
    table = three_stages()
    table.loc[[100, 200, 300], "egfr"] = np.nan
    view_of(table, tmp_path)
    run = train_model(owner(), TrainingRequest("clinic", "ours", "logistic"))
    assert any(note.startswith("3 of the patients") for note in card_of(run).notes)
    card = model_cards.card_sections(open_view(owner(), "clinic", "ours"))
    words = json.dumps(as_json(card))
    assert "2,697" in words and "Some of the patients were not learnt from" in words
    assert "2,700" not in words and "3 of the patients" not in words
    assert {"Predictor": "eGFR", "Missing": "*"} in as_json(card)["Missing data"]["tables"][0]["rows"]
