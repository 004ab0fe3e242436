"""The names that users give to datasets and models."""

from ckd_core.errors import Refused
from ckd_core.studies.files import PRESETS, load_study
from ckd_core.studies.study import Study

DEMO = "demo"
_LONGEST = 80


def checked_name(name: str, kind: str, synthetic: bool = False) -> str:
    name = " ".join(name.split())
    if not name or len(name) > _LONGEST or not name.isprintable():
        raise Refused(f"Give the {kind} a name of 1 to {_LONGEST} ordinary characters.")
    if name.casefold() == DEMO and not synthetic:
        raise Refused(f"The name '{DEMO}' is kept for the synthetic population. Choose another.")
    return name


def run_name(dataset: str, study: str) -> str:
    """A name to start from, for a study's models."""
    return f"{dataset}-{study}".replace("/", "-")[-_LONGEST:]


def offered_name(dataset: str, study: Study) -> str:
    """A preset's name is offered only for the preset's own question, features and learners."""
    preset = load_study(study.name, study.arm) if study.name in PRESETS else study
    if any(getattr(study, part) != getattr(preset, part) for part in ("population", "outcome", "features", "learners")):
        return run_name(dataset, "-".join(["edited", *study.outcome.name.split()]))
    return run_name(dataset, f"{study.name}-{study.arm}" if study.arm else study.name)
