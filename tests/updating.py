"""A dataset that is given one extract after another, from its first."""

from ckd_core.access.actors import owner
from ckd_core.workflows.data.importing import import_dataset, newest_version
from ckd_core.workflows.data.updates import update_dataset


def start_or_update(path, name="clinic", **options):
    if not newest_version(owner(), name):
        import_dataset(owner(), [path], name)
    return update_dataset(owner(), [path], name, **options)
