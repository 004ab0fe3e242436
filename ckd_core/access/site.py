"""What a site decides for all its users: its region, the use of race, and the dataset that sessions open on."""

from ckd_core.access.actors import Action, Actor, Permission
from ckd_core.access.datasets import contents, find_dataset, list_datasets
from ckd_core.clinical.kfre import EQUATIONS, REGIONS
from ckd_core.errors import Refused
from ckd_core.models.model import KFRE_HORIZONS
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Shape
from ckd_core.workspace import policies, services, settings
from ckd_core.workspace.shelf import Artefact

_REGION = "kfre-region"
_RACE_TERM = "onset-race-term"
# It holds the id of the dataset's first version, so that no later upload can inherit the place by taking its name.
_DEFAULT_DATASET = "default-dataset"


def checked_reason(reason: str) -> str:
    if not reason.strip():
        raise Refused("Give a reason. It is kept with the change.")
    return reason.strip()


def region(actor: Actor) -> str | None:
    chosen: str | None = settings.recall(actor.workspace.database, _REGION)
    return chosen if actor.may(Permission.SEE_UPLOADS) else None


def equation_of(chosen_region: str) -> str:
    """The name of the model that serves a region's datasets until someone puts another in service."""
    return f"kfre-4-{chosen_region}"


def check_region(chosen: str) -> None:
    if chosen not in REGIONS:
        raise Refused(f"'{chosen}' is not a KFRE region. Choose from: {', '.join(REGIONS)}.")


def set_region(actor: Actor, chosen: str, reason: str = "") -> None:
    """Each dataset that the old region's equation served moves to the new one's, and keeps its cutoffs."""
    actor.require(Permission.SET_POLICY)
    check_region(chosen)
    uploads = [each.name for each in list_datasets(actor) if not each.synthetic]
    with actor.recording(Action.SETTING, f"KFRE region: {chosen}. {reason.strip()}".removesuffix(". ")):
        if (before := region(actor)) and before != chosen:
            for name in uploads:
                if KIDNEY_FAILURE not in services.latest(actor.workspace.database, name):
                    _carry_cutoffs(actor, name, before, chosen, reason.strip())
        settings.remember(actor.workspace.database, _REGION, chosen)


def _carry_cutoffs(actor: Actor, dataset: str, before: str, after: str, reason: str) -> None:
    database, carried = actor.workspace.database, f"Carried over when the region changed from {REGIONS[before]}"
    reason = f"{carried}: {reason}" if reason else carried
    for horizon in KFRE_HORIZONS:
        old, new = (policies.Subject(dataset, equation_of(each), horizon.key) for each in (before, after))
        if published := policies.history(database, old):
            made = policies.append(
                database, new, published[0], len(policies.history(database, new)), reason, actor.name
            )
            detail = f"Policy {made.version} for {KIDNEY_FAILURE} {horizon.within}: {made.in_words}. {carried}"
            actor.record(Action.POLICY, detail, dataset)


def kept_on_another_region(actor: Actor) -> tuple[str, ...]:
    """The uploads for which someone has decided on a form of KFRE that is not the region's."""
    chosen, database = region(actor), actor.workspace.database
    uploads = (each.name for each in list_datasets(actor) if chosen and not each.synthetic)
    decided = {name: services.latest(database, name).get(KIDNEY_FAILURE) for name in uploads}
    forms = {name: EQUATIONS.get(decision.model or "") for name, decision in decided.items() if decision}
    return tuple(name for name, form in forms.items() if form and form.region != chosen)


def uses_race_term(actor: Actor) -> bool:
    """Whether `ckdpc-onset` reads race. It does not until someone decides so."""
    return bool(settings.recall(actor.workspace.database, _RACE_TERM))


def set_race_term(actor: Actor, on: bool, reason: str) -> None:
    actor.require(Permission.SET_POLICY)
    with actor.recording(
        Action.SETTING, f"Race term of ckdpc-onset: {'on' if on else 'off'}. {checked_reason(reason)}"
    ):
        settings.remember(actor.workspace.database, _RACE_TERM, on)


def default_dataset(actor: Actor) -> Artefact | None:
    """Its newest version. None if there is no default, it has been deleted, or the actor may not see it."""
    first = settings.recall(actor.workspace.database, _DEFAULT_DATASET)
    names = {each.name for each in actor.workspace.datasets.everything() if each.id == first}
    return next((each for each in list_datasets(actor) if each.name in names), None)


def opening_dataset(actor: Actor) -> Artefact | None:
    """The default, else the demo. With neither, the user must choose."""
    return default_dataset(actor) or next((each for each in list_datasets(actor) if each.synthetic), None)


def set_default_dataset(actor: Actor, name: str, reason: str) -> None:
    actor.require(Permission.SET_POLICY)
    if contents(actor, find_dataset(actor, name)).shape is Shape.DISCHARGES:
        raise Refused(f"'{name}' holds discharge diagnoses, which give no worklist. Choose a dataset of patients.")
    with actor.recording(Action.SETTING, f"Default dataset. {checked_reason(reason)}", name):
        settings.remember(actor.workspace.database, _DEFAULT_DATASET, actor.workspace.datasets.versions(name)[0].id)


def adopt_if_first(actor: Actor, imported: Artefact) -> None:
    """A site that has never had a default takes the first patients that an administrator brings in."""
    of_patients = contents(actor, imported).shape is not Shape.DISCHARGES
    if actor.may(Permission.SET_POLICY) and imported.version == 1 and of_patients:
        with actor.workspace.database.writing():
            if settings.recall(actor.workspace.database, _DEFAULT_DATASET) is None:
                settings.remember(actor.workspace.database, _DEFAULT_DATASET, imported.id)
                actor.record(Action.SETTING, "Default dataset. The first that an administrator imported", imported.name)
