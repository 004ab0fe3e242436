"""What the colour of a point on the disease map stands for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ckd_core.charts.theme import BLUE, GREEN, GREY, ORANGE, SKY, VERMILLION
from ckd_core.embeddings.embedding import Embedding
from ckd_core.statistics.arrays import FloatArray, IntArray

BEHIND = -1
"""The shade of a code that is drawn grey, behind the others."""

_PINK = "#CC79A7"
_CLUSTER_COLOURS = (BLUE, ORANGE, GREEN, _PINK, SKY, VERMILLION)
# Of Okabe and Ito's colours, these pairs are the hardest to tell apart in small points, with or without colour
# blindness.
_ALIKE = ((ORANGE, VERMILLION), (BLUE, SKY), (GREEN, _PINK), (BLUE, GREEN), (SKY, _PINK))
_NEAR_CODES = 12
# Stars and diamonds are kept for the selected code and a patient's.
_SHAPES = ("circle", "square", "triangle-up", "x", "triangle-down")
# Without green, which one kind of colour blindness takes for blue.
_CHAPTER_COLOURS = (BLUE, ORANGE, _PINK, SKY, VERMILLION)


@dataclass(frozen=True, eq=False)
class CodeColouring:
    meaning: str
    """Completes "Colour shows ..."."""
    shades: IntArray
    """For each code, its place in `colours`, or `BEHIND`."""
    colours: tuple[str, ...]
    legend: tuple[str, ...] = ()
    notes: pd.Series | None = None
    """By cluster, a line for the tooltip."""
    shapes: tuple[str, ...] = ()
    """One for each colour, where colour alone would not tell them apart."""

    def shape(self, shade: int) -> str:
        return self.shapes[shade] if self.shapes and shade != BEHIND else "circle"


def by_cluster(embedding: Embedding, clusters: IntArray) -> CodeColouring:
    """There are more clusters than colours, so each, largest first, takes the colour least like its neighbours'."""
    count, meaning = int(clusters.max()), "the cluster"
    if count == 0:
        return CodeColouring(meaning, np.full(len(clusters), BEHIND), _CLUSTER_COLOURS)
    nearness = _nearness(embedding.codes[["x", "y"]].to_numpy()[clusters > 0], clusters[clusters > 0] - 1, count)
    likeness = np.eye(len(_CLUSTER_COLOURS))
    for one, other in (map(_CLUSTER_COLOURS.index, pair) for pair in _ALIKE):
        likeness[one, other] = likeness[other, one] = 0.1
    clashes, shades = np.zeros((count, len(_CLUSTER_COLOURS))), [BEHIND]
    for cluster in range(count):
        if cluster < len(_CLUSTER_COLOURS):  # No colour is used twice while one is unused.
            clashes[cluster, shades[1:]] = np.inf
        shades.append(int(clashes[cluster].argmin()))
        clashes += np.outer(nearness[cluster], likeness[shades[-1]])
    return CodeColouring(meaning, np.array(shades)[clusters], _CLUSTER_COLOURS)


def _nearness(places: FloatArray, clusters: IntArray, count: int) -> FloatArray:
    """For each two clusters, numbered from 0: how many of their codes lie side by side, and how close their centres."""
    places = places / np.maximum(np.ptp(places, axis=0), 1e-9)
    centres = pd.DataFrame(places).groupby(clusters).median().to_numpy()
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    nearness: FloatArray = 1 / (0.1 + (apart / 0.03) ** 2)
    _, near = KDTree(places).query(places, min(_NEAR_CODES, len(places)))
    touching = np.zeros((count, count))
    np.add.at(touching, (clusters[:, None], clusters[near]), 1)
    return nearness + np.sqrt(touching + touching.T)


def by_chapter(embedding: Embedding) -> CodeColouring:
    """No palette of twenty colours is safe for colour-blind readers, so five safe ones come round in new shapes."""
    chapters = embedding.codes.chapter.value_counts().index
    marks = [(colour, shape) for shape in _SHAPES for colour in _CHAPTER_COLOURS]
    colours, shapes = zip(*marks[: len(chapters)], strict=True)
    shades = chapters.get_indexer(pd.Index(embedding.codes.chapter)).astype(np.int64)
    return CodeColouring("the ICD chapter", shades, colours, tuple(chapters), shapes=shapes)


def by_prevalence(embedding: Embedding) -> CodeColouring:
    shades = np.digitize(embedding.codes.records / embedding.records, [0.0001, 0.001, 0.01, 0.05])
    legend = ("Under 0.01%", "0.01% to 0.1%", "0.1% to 1%", "1% to 5%", "5% or more")
    return CodeColouring("the share of records with the code", shades, (GREY, SKY, BLUE, ORANGE, VERMILLION), legend)


def by_hazard_ratio(clusters: IntArray, ratios: pd.Series, outcome: str) -> CodeColouring:
    """`ratios` is indexed by cluster, and lacks or has NaN for one that is not estimable."""
    ratios = ratios.reindex(np.unique(clusters[clusters > 0]).tolist())
    ratio = ratios.reindex(clusters).to_numpy(dtype=float)
    shades = np.select([clusters == 0, np.isnan(ratio)], [BEHIND, 5], np.digitize(ratio, [0.5, 0.8, 1.25, 2]))
    legend = ("Under 0.5", "0.5 to 0.8", "0.8 to 1.25", "1.25 to 2", "2 or more", "Not estimable")
    colours = (BLUE, SKY, "#C9C4B5", ORANGE, VERMILLION, GREY)
    shapes = ("triangle-down", "triangle-down", "circle", "triangle-up", "triangle-up", "x")
    notes = ratios.map(lambda each: "Hazard ratio " + ("not estimable" if pd.isna(each) else f"{each:.2f}"))
    return CodeColouring(f"its cluster's hazard ratio for {outcome}", shades, colours, legend, notes, shapes)
