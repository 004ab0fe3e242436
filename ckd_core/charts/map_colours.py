"""What the colour of a point on the disease map stands for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from plotly.colors import qualitative

from ckd_core.charts.theme import BLUE, GREEN, GREY, LOWERS, ORANGE, RAISES, SKY, VERMILLION
from ckd_core.embeddings.embedding import Embedding
from ckd_core.statistics.arrays import IntArray

_CLUSTER_COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", SKY, VERMILLION, "#8C6BD6", "#A6A62E", "#2BB8B0", "#A9714B")


@dataclass(frozen=True, eq=False)
class CodeColouring:
    meaning: str
    """Completes "Colour is ..."."""
    shades: IntArray
    """For each code, its place in `colours`."""
    colours: tuple[str, ...]
    legend: tuple[str, ...] = ()
    notes: pd.Series | None = None
    """By cluster, a line for the tooltip."""


def by_cluster(embedding: Embedding, clusters: IntArray) -> CodeColouring:
    """There are more clusters than colours, so each takes the colour whose nearest use is furthest away."""
    places = embedding.codes[["x", "y"]].groupby(clusters).median().to_numpy()
    nearest_use = np.full((len(_CLUSTER_COLOURS), len(places)), np.inf)
    shades = np.zeros(len(places), dtype=np.int64)
    for position, place in enumerate(places):
        shade = shades[position] = nearest_use[:, position].argmax()
        nearest_use[shade] = np.minimum(nearest_use[shade], np.hypot(*(places - place).T))
    return CodeColouring("the cluster", shades[clusters - 1], _CLUSTER_COLOURS)


def by_chapter(embedding: Embedding) -> CodeColouring:
    chapters = embedding.codes.chapter.value_counts().index
    spare = [colour for colour in qualitative.Dark24 if colour != "#222A2A"]  # That one is lost on a dark page.
    colours = (*_CLUSTER_COLOURS, *spare)[: len(chapters)]
    shades = chapters.get_indexer(pd.Index(embedding.codes.chapter)).astype(np.int64)
    return CodeColouring("the ICD chapter", shades, colours, tuple(chapters))


def by_prevalence(embedding: Embedding) -> CodeColouring:
    shades = np.digitize(embedding.codes.records / embedding.records, [0.0001, 0.001, 0.01, 0.05])
    legend = ("Under 0.01%", "0.01% to 0.1%", "0.1% to 1%", "1% to 5%", "5% or more")
    return CodeColouring("the share of records with the code", shades, (GREY, SKY, BLUE, ORANGE, VERMILLION), legend)


def by_hazard_ratio(clusters: IntArray, ratios: pd.Series) -> CodeColouring:
    """`ratios` is indexed by cluster, and lacks or has NaN for one that is not estimable."""
    ratios = ratios.reindex(np.unique(clusters).tolist())
    ratio = ratios.loc[clusters].to_numpy(dtype=float)
    shades = np.where(np.isnan(ratio), 5, np.digitize(ratio, [0.5, 0.8, 1.25, 2]))
    legend = ("Under 0.5", "0.5 to 0.8", "0.8 to 1.25", "1.25 to 2", "2 or more", "Not estimable")
    colours = (BLUE, LOWERS, "#D9C98F", "#E58FB8", RAISES, GREY)
    notes = ratios.map(lambda each: "Hazard ratio " + ("not estimable" if pd.isna(each) else f"{each:.2f}"))
    return CodeColouring("its cluster's hazard ratio", shades, colours, legend, notes)
