from ckd_core.ingest.reader import Reader
from ckd_core.records.dataset import Shape

MEDS = Reader(Shape.RECORDS, lambda _: False, None)
