import duckdb
import numpy as np

from ckd_core.access.actors import guest, owner
from ckd_core.reports.document import as_json
from ckd_core.scoring import sources
from ckd_core.scoring.in_service import views_in_service
from ckd_core.scoring.populations import ScoredPatients
from ckd_core.workflows.data import readiness
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.quality import review_dataset
from ckd_core.workflows.data.site_codes import terms_unrecognised
from ckd_core.workflows.models import monitoring, performance
from ckd_core.workflows.models.performance import drivers_of
from ckd_core.workflows.population import planning
from ckd_core.workspace import cache


def first_screens(actor, dataset):
    view = views_in_service(actor, dataset)[0]
    review, drivers = review_dataset(actor, dataset), drivers_of(view)
    return (
        (review.quality, review.uses, terms_unrecognised(sources.origin_of(actor, dataset))),
        (planning.outlook(view), monitoring.monitor(view), as_json([performance.accuracy(view)])),
        (drivers.features, drivers.link, np.stack([drivers.values, drivers.contributions]).tobytes()),
    )


def test_pages_made_ready_show_what_they_would_have_worked_out_and_read_no_records(monkeypatch):
    monkeypatch.setattr(readiness, "LEAST_PATIENTS", 0)
    monkeypatch.setattr(sources, "LEAST_STORED_ROWS", 0)
    dataset = make_demo(owner(), 1500)
    already = len(owner().workspace.cache.everything())
    afresh = first_screens(guest(), dataset)
    assert len(owner().workspace.cache.everything()) == already
    cache._memory.clear()
    readiness.prepare_pages(owner(), dataset)
    cache._memory.clear()
    sources.source_of(owner(), dataset)
    monkeypatch.setattr(duckdb, "connect", None)
    monkeypatch.setattr(ScoredPatients, "frame", None)
    monkeypatch.setattr(ScoredPatients, "evidence", None)
    assert first_screens(owner(), dataset) == afresh
