from ckd_core.ingest.reader import Reader
from ckd_core.records.dataset import Shape

LONG_TABLE = Reader(Shape.RECORDS, lambda _: False, None)
