from ckd_core.ingest.reader import Reader
from ckd_core.records.dataset import Shape

SYNTHEA = Reader(Shape.RECORDS, lambda _: False, None)
