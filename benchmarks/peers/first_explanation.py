"""explainerdashboard at its fastest setting, on the product's own trees and features."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from explainerdashboard import ClassifierExplainer
from xgboost import XGBClassifier

folder = Path(sys.argv[1])
values = pd.DataFrame(np.load(folder / "values.npy")).add_prefix("f")

began = time.perf_counter()
model = XGBClassifier()
model.load_model(folder / "trees.ubj")
explainer = ClassifierExplainer(model, values, model_output="logodds", shap="tree")
explainer.get_contrib_df(0)
seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds, "total": float(explainer.get_shap_row(0).abs().to_numpy().sum())}))
