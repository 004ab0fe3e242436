"""ACES: CKD within a year of the first record of diabetes."""

import json
import sys
import time
from datetime import date
from pathlib import Path

import polars as pl
from aces import config, predicates, query
from omegaconf import DictConfig, OmegaConf

folder = Path(sys.argv[1])
codes = json.loads((folder / "codes.json").read_text())
task = {
    "predicates": {name: {"code": {"any": codes[name]}} for name in ("diabetes", "ckd")}
    | {"death": {"code": "MEDS_DEATH"}},
    "trigger": "diabetes",
    "windows": {
        "earlier": {
            "start": None,
            "end": "trigger",
            "start_inclusive": True,
            "end_inclusive": False,
            "has": {"diabetes": "(None, 0)"},
        },
        "input": {
            "start": None,
            "end": "trigger",
            "start_inclusive": True,
            "end_inclusive": True,
            "has": {"ckd": "(None, 0)", "death": "(None, 0)"},
            "index_timestamp": "end",
        },
        "target": {
            "start": "trigger",
            "end": "start + 365d",
            "start_inclusive": False,
            "end_inclusive": True,
            "label": "ckd",
        },
    },
}
OmegaConf.save(OmegaConf.create(task), folder / "task.yaml")

began = time.perf_counter()
loaded = config.TaskExtractorConfig.load(folder / "task.yaml")
data = DictConfig({"path": str(folder / "meds.parquet"), "standard": "meds"})
found = query.query(loaded, predicates.get_predicates_df(loaded, data))
# Whoever starts on the last day cannot be followed.
found = found.filter(pl.col("index_timestamp") < date.fromisoformat(codes["through"]))
seconds = time.perf_counter() - began

theirs = {(person, bool(label)) for person, label in found.select("subject_id", "label").rows()}
ours = set(pl.read_csv(folder / "ours.csv").rows())
print(json.dumps({"seconds": seconds, "same": len(ours & theirs), "different": len(ours ^ theirs)}))
