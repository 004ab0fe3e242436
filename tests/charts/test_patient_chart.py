from ckd_core.charts.patient import waterfall
from ckd_core.explain.patient import Reason, RiskExplanation
from ckd_core.models.fit import Link
from ckd_core.tiers.policy import Cutoffs


def test_the_compact_waterfall_gives_each_reason_one_line_that_keeps_its_value():
    texts = ["Urine ACR: 6,595 mg/g (746 mg/mmol)", "Hypertensive heart and chronic kidney disease: 3 claims", "Male"]
    reasons = tuple(Reason("", "", None, 1.0, text) for text in texts)
    explanation = RiskExplanation(0.5, Link("logit"), -3.0, "A typical patient", reasons)
    figure = waterfall(explanation, Cutoffs.of([0.05]), "kidney failure", compact=True)
    shown = ["Urine ACR: 6,595 mg/g", "Hypertensive heart and chronic…: 3 claims", "Male"]
    assert list(figure.layout.yaxis.ticktext[1:-1]) == shown
