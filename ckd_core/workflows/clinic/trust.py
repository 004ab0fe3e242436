"""Answer a clinician who asks whether the risks can be trusted."""

from ckd_core.access.patients import among
from ckd_core.reports.clinic.trust import local_check, trust_section, weak_points
from ckd_core.reports.document import Section
from ckd_core.scoring import care
from ckd_core.scoring.view import View


def why_unchecked(view: View) -> str | None:
    """Why the risks cannot be set against what happened. Dated records hold their own outcomes."""
    return None if view.scoring.as_of else view.judged.why_no_outcomes


def in_dataset(view: View) -> Section:
    """The counts are of the patients whom the actor may see."""
    facts, is_equation = care.facts(view), view.model.is_equation
    own = among(view.actor, view.dataset, facts["patient_id"])
    weak = weak_points(facts[own], view.listed.not_scored[own], care.today(view), is_equation)
    return trust_section(is_equation, view.dataset.synthetic, local_check(why_unchecked(view)), weak)
