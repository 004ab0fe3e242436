"""pandas: each code's days, and each test's last value, mean, slope and abnormal results, in the past year.

It reads only the columns and dates that it needs, and never loops over patients.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

folder = Path(sys.argv[1])
cohort, concepts = (pd.read_parquet(folder / f"{name}.parquet") for name in ("cohort", "concepts"))


def past_year(table: str, columns: list[str]) -> pd.DataFrame:
    first, last = pd.to_datetime([cohort["cutoff"].min() - 365, cohort["cutoff"].max()], unit="D").date
    rows = pd.read_parquet(
        folder / "dataset" / f"{table}.parquet",
        columns=["person", "date", *columns],
        filters=[("date", ">", first), ("date", "<=", last)],
        to_pandas_kwargs={"date_as_object": False},
    ).merge(cohort.reset_index(names="place"), on="person")
    rows["day"] = rows.pop("date").to_numpy().astype("datetime64[D]").astype(np.int32) - rows["cutoff"]
    return rows[rows["day"].between(-364, 0)]


began = time.perf_counter()
days = past_year("events", ["term"]).merge(concepts, on="term").groupby(["place", "concept"])["day"].nunique()
counts = sparse.csr_array((days.to_numpy(float), tuple(days.index.get_level_values(level) for level in (0, 1))))

results = past_year("measurements", ["measure", "value", "bound", "inpatient", "abnormal"])
results["measure"] = pd.factorize(results["measure"])[0]
keys, outpatient = ["place", "measure"], results[~results["inpatient"]].sort_values("day")
exact = outpatient[outpatient["bound"] == 0]
exact = exact.assign(squared=exact["day"] ** 2, product=exact["day"] * exact["value"]).groupby(keys)
means = exact[["day", "value", "squared", "product"]].mean()
slope = 365.25 * (means["product"] - means["day"] * means["value"]) / (means["squared"] - means["day"] ** 2)
summaries = outpatient.groupby(keys)["value"].agg(["last", "mean"])
summaries["slope"] = slope[exact["day"].max() - exact["day"].min() >= 90]
abnormal = results[results["abnormal"].eq(True)].groupby(keys).size().rename("abnormal")
summaries = summaries.join(abnormal, how="outer")
values = summaries.to_numpy(float)
rows, summary = np.nonzero(~np.isnan(values))
place, measure = (summaries.index.get_level_values(level)[rows] for level in keys)
labs = sparse.csr_array((values[rows, summary], (place, 4 * measure + summary)))
seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds, "entries": counts.nnz + labs.nnz, "total": counts.sum() + labs.sum()}))
