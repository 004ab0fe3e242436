"""Read results out of a baseline table, in which any column may be absent and a result may be a bound."""

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import BoolArray, FloatArray


def numbers(patients: pd.DataFrame, column: str) -> FloatArray:
    if column not in patients:
        return np.full(len(patients), np.nan)
    return np.asarray(patients[column].to_numpy(dtype=float, na_value=np.nan))


def possible_range(patients: pd.DataFrame, column: str, typed_column: str) -> tuple[FloatArray, FloatArray]:
    """The least and the most that each result can be. The two are equal unless it was typed as a bound."""
    limit = numbers(patients, column)
    above = _typed_with(patients, typed_column, (">", "≥")) & ~np.isnan(limit)
    at_most = _typed_with(patients, typed_column, ("<=", "≤"))
    below = _typed_with(patients, typed_column, ("<",)) & ~at_most
    least = np.select([above, below | at_most], [np.nextafter(limit, np.inf), limit * 0], limit)
    most = np.select([above, below], [np.inf, np.nextafter(limit, -np.inf)], limit)
    return least, most


def _typed_with(patients: pd.DataFrame, typed_column: str, signs: tuple[str, ...]) -> BoolArray:
    if typed_column not in patients:
        return np.zeros(len(patients), dtype=bool)
    typed = patients[typed_column]
    matching = [text for text in typed.dropna().unique() if text.lstrip().startswith(signs)]
    return np.asarray(typed.isin(matching), dtype=bool)
