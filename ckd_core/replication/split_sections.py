"""An experiment whose variants were each tested on one held-out share of their patients."""

from collections.abc import Iterator, Sequence

from ckd_core.evaluation.classification import Tested
from ckd_core.replication.experiment_sections import cautions, split_method
from ckd_core.replication.paper_measures import eight_subgroups_section, learners_section
from ckd_core.replication.results import CellResult
from ckd_core.reports.document import Section, Text
from ckd_core.statistics.metrics import auc
from ckd_core.studies.horizons import Horizon
from ckd_core.studies.study import Experiment


def split_sections(experiment: Experiment, results: Sequence[CellResult], exported: bool = False) -> Iterator[Section]:
    tested = {each.cell.label: each.tested for each in results if each.tested}
    notes = cautions(results, exported)
    if not tested:
        yield Section(experiment.title, notes)
        return
    # A retrospective arm's outcomes are all known by its own horizon, and so by any longer one.
    horizon = max(each.cell.study.horizons[-1] for each in results if each.tested)
    method = split_method(experiment)
    measures = learners_section(experiment.title, tested, horizon, exported).parts
    yield Section(experiment.title, (*_survival(experiment, tested, horizon), method, *notes, *measures))
    if experiment.subgroups:
        label, first = next(iter(tested.items()))
        yield eight_subgroups_section(f"{experiment.title}: subgroups, for {label}", first, horizon, exported)


def _survival(experiment: Experiment, tested: dict[str, Tested], horizon: Horizon) -> Iterator[Text]:
    """How much of a reference's discrimination, above the 0.5 of chance, each other variant keeps."""
    scores = {label: auc(each.risk, each.follow_up, horizon.days) for label, each in tested.items()}
    for reference in (label for label in experiment.compare_with if label in scores):
        for label in (label for label in scores if label != reference):
            both = f"“{reference}” has a C statistic of {scores[reference]:.3f}, and “{label}” {scores[label]:.3f}"
            if scores[reference] > 0.5:
                kept = max(scores[label] - 0.5, 0) / (scores[reference] - 0.5)
                yield Text(f"{both}: {kept:.0%} of its distance above chance.")
            else:
                yield Text(f"{both}. The first is no better than chance, so there is nothing to keep.")
