"""Learn a dataset's disease map, and open it."""

from functools import lru_cache

from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.learning import learn_embedding
from ckd_core.progress import Progress, silent
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.datasets import find_dataset, open_dataset
from ckd_core.workspace.shelf import Artefact


def disease_map(actor: Actor, dataset: str) -> Embedding | None:
    """The map of the dataset's newest version, if it has been built."""
    stored = find_dataset(actor, dataset)
    built = [each for each in actor.workspace.embeddings.versions(stored.name) if each.dataset_id == stored.id]
    return _load(built[-1]) if built else None


def build_disease_map(actor: Actor, dataset: str, progress: Progress = silent) -> Embedding:
    """The same data give the same map, so one that exists is returned as it is."""
    actor.require(Permission.TRAIN)
    if existing := disease_map(actor, dataset):
        return existing
    stored = find_dataset(actor, dataset)
    embedding = learn_embedding(open_dataset(actor, stored), progress=progress)
    return _load(actor.workspace.embeddings.add(stored.name, embedding.save, source=stored))


@lru_cache(maxsize=4)
def _load(stored: Artefact) -> Embedding:
    return Embedding.load(stored.folder)
