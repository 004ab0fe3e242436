from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage

from ckd_core.charts.clusters import dendrogram
from ckd_core.charts.disease_map import disease_map, k_curve
from ckd_core.charts.map_colours import by_chapter, by_hazard_ratio, by_prevalence
from ckd_core.charts.svg import map_svg
from ckd_core.embeddings.embedding import Embedding
from ckd_core.embeddings.tree import davies_bouldin_curve, grow_tree


def embedding_at(places, description="Condition"):
    """Four families of ten codes, each family around one of the places."""
    random = np.random.default_rng(0)
    family = np.arange(40) % 4
    vectors = np.eye(8)[family] + random.normal(0, 0.02, (40, 8))
    x, y = (np.array(places)[family] + random.normal(0, 0.01, (40, 2))).T
    codes = pd.DataFrame({"system": "UNKNOWN", "code": [f"C{row}" for row in range(40)], "x": x, "y": y})
    codes = codes.assign(description=description, chapter="Unclassified", records=range(45, 5, -1))
    tree = grow_tree(vectors, codes.records.to_numpy(), [])
    return Embedding(codes, vectors, 1200, 3, tree, davies_bouldin_curve(tree, vectors))


@pytest.fixture(scope="module")
def embedding():
    return embedding_at([(0, 0), (0, 9), (9, 0), (9, 9)])


def test_each_code_is_a_point_that_knows_its_row(embedding):
    figure = disease_map(embedding)
    (points,) = figure.data
    assert points.type == "scattergl"
    assert len(points.x) == 40
    assert "C7 Condition" in points.hovertext[7]
    common = (embedding.codes.records > 10).to_numpy()
    assert (np.diff(points.marker.size[common]) < 0).all()
    assert len(set(points.marker.size[~common])) == 1, "a size would give a small count away"
    assert len(set(points.marker.color)) == len(set(zip(points.marker.color, embedding.clusters(), strict=True))) == 4
    assert "40 codes in 4 clusters, from 1,200 records. Rare or lone codes left out: 3" in figure.layout.title.text


def test_the_selected_code_and_its_neighbours_stand_out_with_labels(embedding):
    figure = disease_map(embedding, selected=0, highlight=[4, 0, 8], patient=[5])
    everything, *marks = figure.data
    assert [(mark.marker.symbol, list(mark.x)) for mark in marks] == [
        ("circle", list(everything.x[[4, 8]])),
        ("diamond", list(everything.x[[5]])),
        ("star", list(everything.x[[0]])),
    ]
    assert {"<b>C0 Condition</b>", "C4 Condition", "C8 Condition"} <= {
        label.text for label in figure.layout.annotations
    }


def test_a_cluster_name_with_no_room_is_left_off(embedding):
    assert len(disease_map(embedding).layout.annotations) == 4
    assert len(disease_map(embedding_at([(0, 0), (0, 0), (9, 0), (9, 9)])).layout.annotations) == 3


def test_markup_in_a_code_stays_text():
    figure = disease_map(embedding_at([(0, 0), (0, 9), (9, 0), (9, 9)], "<i>x</i>"), selected=1)
    texts = [*figure.data[0].hovertext, *(label.text for label in figure.layout.annotations)]
    assert all("<i>" not in text and "&lt;i&gt;" in text for text in texts)


def test_the_curve_marks_the_suggested_and_the_shown_k(embedding):
    curve, suggested, shown = k_curve(embedding, 9).data
    assert (list(curve.x), list(suggested.x), list(shown.x)) == (list(range(2, 14)), [4], [9])


def test_each_colour_is_the_one_that_its_legend_says(embedding):
    def said(colouring):
        return np.array(colouring.legend)[colouring.shades]

    clusters = embedding.clusters()
    hazard = said(by_hazard_ratio(clusters, pd.Series({1: 2.5, 2: np.nan, 3: 0.6})))
    expected = {1: "2 or more", 2: "Not estimable", 3: "0.5 to 0.8", 4: "Not estimable"}
    assert list(hazard) == [expected[cluster] for cluster in clusters]
    assert list(said(by_prevalence(embedding))[[0, -1]]) == ["1% to 5%", "0.1% to 1%"]
    assert set(said(by_chapter(embedding))) == {"Unclassified"}


def test_the_svg_is_shapes_and_text_as_typed(embedding):
    names = pd.Series({1: "<b>$x^$ & y", 2: "b", 3: "c", 4: "d"})
    svg = ElementTree.fromstring(map_svg(disease_map(embedding, names=names, colouring=by_chapter(embedding))))
    assert not svg.findall(".//{*}image")
    assert len(svg.find(".//{*}g[@id='PathCollection_1']")) == 40
    assert {"<b>$x^$ & y", "Unclassified"} <= set(svg.itertext())


def test_a_dendrogram_joins_a_clusters_codes_where_scipy_does(embedding):
    figure = dendrogram(embedding, 4, 2)
    members = embedding.clusters(4) == 2
    assert {text.split()[0] for text in figure.layout.yaxis.ticktext} == set(embedding.codes.code[members])
    assert figure.data[0].x[1::5] == pytest.approx(linkage(embedding.vectors[members], "average", "cosine")[:, 2])
    assert len(dendrogram(embedding, 40, 7).layout.yaxis.ticktext) == 1
